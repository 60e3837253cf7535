"""Watches and steers the operations that PyTorch itself runs for Hansa."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from hansa._pytorch.rules.random import FIXED_NORMAL, FIXED_UNIFORM

HALVES = (torch.float16, torch.bfloat16)
_MOST_WIDENED_BYTES = 2**22


def _widened(x: Any) -> Any:
    return x.float() if x.dtype in HALVES else x


def _is_large_product(function: Any, arguments: Sequence[Any]) -> bool:
    if function is not torch.ops.aten.mm.default or arguments[1].dtype not in HALVES:
        return False
    return bool(arguments[1].nbytes > _MOST_WIDENED_BYTES)


def _product_in_parts(left: Any, right: Any) -> Any:
    """A language model's last layer would take more memory in float32 than all its activations."""
    left = left.float()
    result = left.new_empty(len(left), right.shape[1])
    step = max(_MOST_WIDENED_BYTES // (4 * len(right)), 16)
    for at in range(0, right.shape[1], step):
        result[:, at : at + step] = left @ right[:, at : at + step].float()
    return result


def release_memory() -> None:
    """The C library keeps what PyTorch has freed, in pieces that a training cannot use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _address(x: Any) -> int:
    return int(x.untyped_storage().data_ptr()) if x.layout == torch.strided else 0


def _fix_draw(function: Any, arguments: Sequence[Any], options: Any, result: Any) -> None:
    """Overwrites a draw with the constant that rules/random.py gives in its place."""
    names = [each.name for each in function._schema.arguments]
    given = dict(zip(names, arguments, strict=False)) | options
    name = function.overloadpacket.__name__.removesuffix("_like").rstrip("_")
    if name == "bernoulli":
        result.fill_(1)
    elif name == "native_dropout" and given["train"] is not False and given["p"] < 1:
        result[0].copy_(given["input"] / (1 - given["p"]))
        result[1].fill_(True)
    elif name in ("rand", "uniform"):
        least, most = given.get("from", 0), given.get("to", 1)
        result.fill_(least + FIXED_UNIFORM * (most - least))
    elif name in ("randn", "normal"):
        result.copy_(torch.as_tensor(given.get("mean", 0) + FIXED_NORMAL * given.get("std", 1)))


class EagerMode(TorchDispatchMode):  # type: ignore[misc]
    """It computes half precision in float32, a tensor at a time, so no base is copied whole."""

    def __init__(self, shared: Sequence[Any], fixes_draws: bool) -> None:
        super().__init__()
        self._shared: dict[int, list[Any]] = {}
        for x in shared:
            self._shared.setdefault(_address(x), []).append(x.detach())
        self._saved: dict[int, list[Any]] = {}
        self._fixes_draws = fixes_draws
        self.log: list[str] = []
        self.byte_count = 0

    def has_written(self, tensor: Any) -> bool:
        return _address(tensor) in self._saved

    @contextmanager
    def undoing_writes(self) -> Iterator[None]:
        """The shared tensors are the user's own memory."""
        try:
            yield
        finally:
            for address, saved in self._saved.items():
                for x, old in zip(self._shared[address], saved, strict=True):
                    x.copy_(old)

    def _save(self, written: Any) -> None:
        for address in (_address(x) for x in tree_leaves(written) if isinstance(x, torch.Tensor)):
            if address in self._shared and address not in self._saved:
                self._saved[address] = [x.clone() for x in self._shared[address]]

    def __torch_dispatch__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = dict(options or {})
        if options.get("dtype") in HALVES:
            options["dtype"] = torch.float32
        if function._schema.is_mutable:
            self._save([arguments[:1], options.get("out")])
        is_lookup = function is torch.ops.aten.embedding.default
        is_large = _is_large_product(function, arguments)
        if not (function.is_view or is_lookup or is_large):
            kept = int(function._schema.is_mutable)
            arguments = (
                *arguments[:kept],
                *tree_map_only(torch.Tensor, _widened, arguments[kept:]),
            )
        result = (_product_in_parts if is_large else function)(*arguments, **options)
        if self._fixes_draws:
            made = () if function.is_view or function._schema.is_mutable else tree_leaves(result)
            self.byte_count += sum(4 * x.numel() for x in made if isinstance(x, torch.Tensor))
            self.log.append(
                f"{function} {tree_map_only(torch.Tensor, torch.Tensor.size, (arguments, options))}"
            )
            if torch.Tag.nondeterministic_seeded in function.tags:
                _fix_draw(function, arguments, options, result)
        return _widened(result) if is_lookup else result
