"""What many operations need of a call: its integers, a constant result, and safe indices."""

from collections.abc import Sequence
from typing import Any

import torch

from hansa._engine.table import Call, Kernel, holder_of


def integer_of(call: Call, parameter: int, default: int = 0) -> int:
    given: tuple[int, ...] = call.operands[parameter]
    return given[0] if given else default


def axis_of(call: Call, parameter: int, rank: int, default: int = 0) -> int:
    """Counted from the front."""
    return integer_of(call, parameter, default) % rank


def axes_of(given: Sequence[int], rank: int) -> list[int]:
    """Counted from the front. If none is given, it is all of them."""
    return [axis % rank for axis in given or range(rank)]


def filled(call: Call, value: float = 0) -> Kernel:
    """A kernel that gives that value throughout the result, whatever its operands."""
    element = torch.full((), value, dtype=holder_of(call.result.dtype), device=call.device)
    result = element.expand(call.result.sizes)
    return lambda *_: result


def narrowing(call: Call, product: Kernel) -> Kernel:
    """Makes a product of two float32 tensors in bfloat16, if the call allows it."""
    if not call.is_narrow or call.result.dtype != "float32":
        return product
    return lambda x, y: product(x.bfloat16(), y.bfloat16()).float()


def is_short_on_cpu(call: Call, length: int) -> bool:
    """Whether rows of that length fill no vector, which makes some of PyTorch's kernels slow."""
    return length < 16 and torch.device(call.device).type == "cpu"


def all_below(indices: Any, count: int) -> Any:
    """Whether each is from 0 to count - 1."""
    return ((indices >= 0) & (indices < count)).all()


def clamped(indices: Any, count: int) -> Any:
    """As int64 from 0 to count - 1, since one index out of range ends a CUDA context."""
    return indices.long().clamp(0, count - 1)
