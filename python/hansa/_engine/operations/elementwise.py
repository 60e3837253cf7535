"""Arithmetic, comparisons and logic, element by element."""

from functools import partial
from typing import Any

import torch

from hansa._engine.mapping import holds_for_all
from hansa._engine.operations.dtypes import (
    choosing,
    comparing,
    is_integer,
    is_unsigned,
    unchanged,
    unsigned_quotient,
    unsigned_remainder,
    wrapping,
)
from hansa._engine.table import Call, Kernel, tensor_operation


def _power(x: Any, y: Any) -> Any:
    # PyTorch makes 1 of both 1 ** NaN and NaN ** 0.
    return torch.where(x.isnan() | y.isnan(), torch.nan, torch.pow(x, y))


def _relu_gate(gate: Any, x: Any) -> Any:
    # Many times faster than torch.where on a CPU, but by itself it would open for a gate of NaN.
    return torch.ops.aten.threshold_backward.default(x, gate.nan_to_num(0), 0)


FOR_ANY_DTYPE: dict[str, Kernel] = {
    "relu": torch.relu,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "sin": torch.sin,
    "cos": torch.cos,
    "log1p": torch.log1p,
    "expm1": torch.expm1,
    "erf": torch.erf,
    "erfc": torch.erfc,
    "log_gamma": torch.lgamma,
    "digamma": torch.digamma,
    "floor": torch.floor,
    "round": torch.round,
    "is_finite": torch.isfinite,
    "logical_not": torch.logical_not,
    "divide": torch.div,
    "power": _power,
    "atan2": torch.atan2,
    "relu_gate": _relu_gate,
    "equal": torch.eq,
    "not_equal": torch.ne,
    "logical_and": torch.bitwise_and,
    "logical_or": torch.bitwise_or,
    "logical_xor": torch.bitwise_xor,
}

# Each with what adapts it to the dtype of its operands.
ADAPTED = {
    "negate": (wrapping, torch.neg),
    "add": (wrapping, torch.add),
    "subtract": (wrapping, torch.sub),
    "multiply": (wrapping, torch.mul),
    "minimum": (choosing, torch.minimum),
    "maximum": (choosing, torch.maximum),
    "less": (comparing, torch.lt),
    "less_equal": (comparing, torch.le),
}


def _prepare(name: str, call: Call) -> Kernel:
    if name in FOR_ANY_DTYPE:
        return FOR_ANY_DTYPE[name]
    adapt, kernel = ADAPTED[name]
    return adapt(call.operands[0].dtype, kernel)


for _name in [*FOR_ANY_DTYPE, *ADAPTED]:
    tensor_operation(_name)(partial(_prepare, _name))


@tensor_operation("select")
def _select(call: Call) -> Kernel:
    condition, chosen, _ = call.operands
    # A guard, such as that of an update that is not finite. A CPU's torch.where is not vectorised.
    if torch.device(call.device).type == "cpu" and not condition.sizes and chosen == call.result:
        return lambda holds, x, y: x if holds_for_all(holds) else torch.where(holds, x, y)
    return torch.where  # type: ignore[no-any-return]


@tensor_operation("abs")
def _abs(call: Call) -> Kernel:
    return unchanged if is_unsigned(call.result.dtype) else torch.abs


@tensor_operation("sign")
def _sign(call: Call) -> Kernel:
    if is_unsigned(call.result.dtype):
        return lambda x: (x != 0).to(x.dtype)
    # PyTorch's sign of NaN is 0.
    return lambda x: torch.where(x.isnan(), x, x.sign())


def _would_trap(dtype: str, divisor: Any) -> Any:
    """A processor refuses to divide by 0, and to divide the least integer by -1."""
    return divisor == 0 if is_unsigned(dtype) else (divisor == 0) | (divisor == -1)


@tensor_operation("floor_divide")
def _floor_divide(call: Call) -> Kernel:
    dtype = call.result.dtype
    divide = unsigned_quotient if dtype == "uint64" else torch.floor_divide

    def divide_integers(x: Any, y: Any) -> Any:
        traps = _would_trap(dtype, y)
        return torch.where(traps, x * y, divide(x, torch.where(traps, 1, y)))

    return divide_integers if is_integer(dtype) else divide


@tensor_operation("modulo")
def _modulo(call: Call) -> Kernel:
    dtype = call.result.dtype
    if not is_integer(dtype):
        return lambda x, y: torch.remainder(x, y).copysign(y)
    remainder = unsigned_remainder if dtype == "uint64" else torch.remainder
    return lambda x, y: remainder(x, torch.where(_would_trap(dtype, y), 1, y))
