"""The operation that checks or reduces one input of a secure sum."""

from enum import IntEnum
from typing import Any

import torch

from hansa._engine.operations.calls import integer_of
from hansa._engine.operations.dtypes import (
    conversion,
    is_unsigned,
    unsigned_at_most,
    unsigned_remainder,
)
from hansa._engine.table import Call, Kernel, tensor_operation

MAX_BITWIDTH = 62


class Rule(IntEnum):
    MAX_INPUT = 0
    BITWIDTH = 1
    MODULUS = 2


def _is_negative(dtype: str, x: Any) -> Any:
    return (x < 0) & (not is_unsigned(dtype))


def _check_input(call: Call) -> Kernel:
    rule, dtype, bound_dtype = integer_of(call, 2), call.result.dtype, call.operands[1].dtype

    def check(x: Any, bound: Any) -> Any:
        x, bound = x.long(), bound.long().reshape(())
        fits = ~_is_negative(bound_dtype, bound)
        if rule == Rule.MODULUS:
            return fits & (bound != 0)
        if rule == Rule.BITWIDTH:
            fits = (bound >= 0) & (bound <= MAX_BITWIDTH)
            bound = (torch.ones_like(bound) << bound.clamp(0, MAX_BITWIDTH)) - 1
        return fits & (unsigned_at_most(x, bound) & ~_is_negative(dtype, x)).all()

    return check


@tensor_operation("secure_input", check=_check_input)
def _secure_input(call: Call) -> Kernel:
    if integer_of(call, 2) != Rule.MODULUS:
        return lambda x, _bound: x
    dtype = call.result.dtype
    narrow = conversion("uint64", dtype)

    def reduce(x: Any, modulus: Any) -> Any:
        x, modulus = x.long(), modulus.long().reshape(())
        is_negative = _is_negative(dtype, x)
        rest = unsigned_remainder(torch.where(is_negative, ~x, x), modulus)
        return narrow(torch.where(is_negative, modulus - 1 - rest, rest))

    return reduce
