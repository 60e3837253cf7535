"""CUDA graphs, which launch a plan's kernels as one where each is too small to hide its launch.

A replay runs the same kernels, so no result depends on when a graph is made. That is not so of
torch.compile, which also takes many seconds for each shape.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import torch

from hansa._engine.device import Device

Function: TypeAlias = Callable[..., Sequence[Any]]

_FEWEST_KERNELS, _CALLS_BEFORE_CAPTURE = 8, 3
# Each graph keeps its working memory. Past these sizes, the kernels take longer than their launch.
_MOST_GRAPHS, _MOST_INPUT_BYTES = 4, 16 * 2**20
_SHARE_OF_BUDGET = 1 / 4


def can_capture(device: Any) -> bool:
    return bool(device.type == "cuda")


@cache
def _stream(device: Any) -> Any:
    """PyTorch's default is one stream, on whichever device has captured first."""
    return torch.cuda.Stream(device)


def capture(
    function: Function, inputs: Sequence[Any], device: Any
) -> tuple[Callable[[], None], Sequence[Any], int]:
    """Gives what runs it again on those tensors, the tensors that this fills, and its memory."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=_stream(device), capture_error_mode="thread_local"):
        before = torch.cuda.memory_reserved(device)
        outputs = function(*inputs)
    return graph.replay, outputs, torch.cuda.memory_reserved(device) - before


class Replayed:
    """A function of tensors that changes none of them, and whose course their shapes decide."""

    def __init__(self, function: Function, device: Device) -> None:
        self._function, self._device = function, device
        self._calls: Counter[Any] = Counter()
        self._graphs: dict[Any, tuple[Sequence[Any], Callable[[], None], Sequence[Any]]] = {}
        self.byte_count = 0
        device.caches.add(self)

    @staticmethod
    def if_worthwhile(function: Function, device: Device, kernel_count: int) -> Function:
        is_worthwhile = can_capture(device.target) and kernel_count >= _FEWEST_KERNELS
        return Replayed(function, device) if is_worthwhile else function

    def clear(self) -> None:
        self._calls.clear()
        self._graphs.clear()
        self.byte_count = 0

    def _try_capture(self, key: Any, tensors: Sequence[Any]) -> None:
        if len(self._graphs) == _MOST_GRAPHS or sum(x.nbytes for x in tensors) > _MOST_INPUT_BYTES:
            return
        if self._device.cached_bytes() > _SHARE_OF_BUDGET * self._device.budget:
            return
        inputs = [x.clone() for x in tensors]
        # A kernel that cannot be captured, such as a solver's, goes on being launched as usual.
        try:
            replay, outputs, byte_count = capture(self._function, inputs, self._device.target)
        except RuntimeError:
            return
        self._graphs[key] = inputs, replay, outputs
        self.byte_count += byte_count

    def __call__(self, *tensors: Any) -> Sequence[Any]:
        key = tuple(x.shape for x in tensors)
        self._calls[key] += 1
        if self._calls[key] == 1 + _CALLS_BEFORE_CAPTURE and self._device.has_room:
            self._try_capture(key, tensors)
        if key not in self._graphs:
            return self._function(*tensors)
        inputs, replay, outputs = self._graphs[key]
        for kept, given in zip(inputs, tensors, strict=True):
            kept.copy_(given)
        replay()
        return [x.clone() for x in outputs]
