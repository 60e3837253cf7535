"""What Hansa's dtypes need beyond the arithmetic of their holders, and `cast`."""

from typing import Any

import torch

from hansa._engine.table import Call, Kernel, holder_of, tensor_operation

SIGN_BIT = -(2**63)
# Of the dtypes whose holder is wider than they are.
MASKS = {"uint16": 2**16 - 1, "uint32": 2**32 - 1}


def unchanged(x: Any) -> Any:
    return x


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_unsigned(dtype: str) -> bool:
    return dtype.startswith("uint")


def limits_of(dtype: str) -> tuple[int, int]:
    """The least and the greatest of an integer dtype, as its holder has them."""
    if dtype == "uint64":
        return 0, -1
    limits = torch.iinfo(getattr(torch, dtype))
    return limits.min, limits.max


def wrapping(dtype: str, kernel: Kernel) -> Kernel:
    """Makes a kernel's result wrap where the dtype does."""
    if (mask := MASKS.get(dtype)) is None:
        return kernel
    return lambda *operands: kernel(*operands) & mask


def comparing(dtype: str, kernel: Kernel) -> Kernel:
    """Gives a kernel operands in the dtype's order. A uint64 has it once its top bit is flipped."""
    if dtype != "uint64":
        return kernel
    return lambda *operands: kernel(*(x ^ SIGN_BIT for x in operands))


def choosing(dtype: str, kernel: Kernel) -> Kernel:
    """Like `comparing`, for a kernel whose result is made of its operands' elements."""
    compare = comparing(dtype, kernel)
    return compare if dtype != "uint64" else lambda *operands: compare(*operands) ^ SIGN_BIT


unsigned_at_most = comparing("uint64", torch.le)


def _unsigned_half(x: Any) -> Any:
    return (x >> 1) & ~SIGN_BIT


def unsigned_quotient(x: Any, y: Any) -> Any:
    """Of two uint64. Where y is 0, it is any number."""
    # Half of x is not negative, and twice its quotient falls short by at most 1.
    estimate = torch.where(y < 0, 0, _unsigned_half(x) // y.clamp(min=1) * 2)
    return estimate + unsigned_at_most(y, x - estimate * y)


def unsigned_remainder(x: Any, y: Any) -> Any:
    return x - unsigned_quotient(x, y) * y


def _saturating(target: str) -> Kernel:
    lowest, highest = limits_of(target)
    # Unlike the greatest integer, the next one is exact as a float.
    beyond = float(torch.iinfo(getattr(torch, target)).max + 1)

    def saturate(x: Any) -> Any:
        x = x.real if x.is_complex() else x
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        inside = torch.where(x < beyond, x, 0).clamp(min=float(lowest))
        if target == "uint64":
            inside = torch.where(inside < beyond / 2, inside, inside - beyond)
        return torch.where(x >= beyond, highest, inside.to(holder_of(target)))

    return saturate


def _from_uint64(holder: Any) -> Kernel:
    wide = torch.promote_types(holder, torch.float32)

    def convert(x: Any) -> Any:
        # The half keeps the lowest bit, so that it rounds as the whole would.
        large = (_unsigned_half(x) | (x & 1)).to(wide) * 2
        return torch.where(x < 0, large, x.to(wide)).to(holder)

    return convert


def conversion(source: str, target: str) -> Kernel:
    holder = holder_of(target)
    if source == target:
        return unchanged
    if target == "bool":
        return lambda x: x != 0
    if is_integer(target) and not is_integer(source) and source != "bool":
        return _saturating(target)
    if source == "uint64" and not is_integer(target):
        return _from_uint64(holder)
    if holder_of(source).is_complex and not holder.is_complex:
        return lambda x: x.real.to(holder)
    return wrapping(target, lambda x: x.to(holder))


@tensor_operation("cast")
def _cast(call: Call) -> Kernel:
    return conversion(call.operands[0].dtype, call.result.dtype)
