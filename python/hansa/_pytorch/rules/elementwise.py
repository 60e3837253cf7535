"""Arithmetic, comparisons and activations. At a kink, each gradient is the one PyTorch takes."""

import math
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import sympy
import torch

from hansa._pytorch.rules.table import RULES, result_dtype, rule
from hansa._pytorch.values import Value, each, where


def _unary(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x.to(result_dtype()))


def _whole(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def exp(x: Value) -> Value:
    return each("exp", x)


def log(x: Value) -> Value:
    return each("log", x)


def sqrt(x: Value) -> Value:
    return each("sqrt", x)


def _truncated(x: Value) -> Value:
    return each("sign", x) * each("floor", each("abs", x))


def _asinh(x: Value) -> Value:
    sign = where(x < 0, -1, Value.of(1, x.dtype))
    return sign * log(sign * x + sqrt(x * x + 1))


_SAME_NAMES = "abs sign exp expm1 log log1p sqrt sin cos tanh sigmoid erf erfc digamma"
_UNARY: dict[str, Callable[[Value], Value]] = {
    **{name: partial(each, name) for name in _SAME_NAMES.split()},
    "neg": lambda x: -x,
    "lgamma": partial(each, "log_gamma"),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "exp2": lambda x: exp(x * math.log(2)),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "tan": lambda x: each("sin", x) / each("cos", x),
    "sinh": lambda x: (each("expm1", x) - each("expm1", -x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "asin": lambda x: each("atan2", x, sqrt(1 - x * x)),
    "acos": lambda x: each("atan2", sqrt(1 - x * x), x),
    "atan": lambda x: each("atan2", x, 1),
    "asinh": _asinh,
    "acosh": lambda x: log(x + sqrt(x * x - 1)),
    "atanh": lambda x: (each("log1p", x) - each("log1p", -x)) / 2,
    "floor": _whole(partial(each, "floor")),
    "ceil": _whole(lambda x: -each("floor", -x)),
    "round.default": _whole(partial(each, "round")),
    "trunc": _whole(_truncated),
    "logical_not": partial(each, "logical_not"),
    "bitwise_not": lambda x: each("logical_not", x) if x.dtype.kind == "b" else -1 - x,
}
RULES.update({name: _unary(function) for name, function in _UNARY.items()})

# ---- Two operands ----


def _in_result_dtype(function: Callable[..., Value]) -> Callable[..., Value]:
    """PyTorch adds and multiplies bools too."""

    def apply(x: Any, y: Any, **options: Any) -> Value:
        dtype = result_dtype()
        working = np.dtype(np.int32) if dtype.kind == "b" else dtype
        return function(Value.of(x, working), Value.of(y, working), **options).to(dtype)

    return apply


def _divide(x: Value, y: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return each("floor_divide", x, y)
    sign = each("sign", x) * each("sign", y)
    return sign * each("floor_divide", each("abs", x), each("abs", y))


def _scaled(y: Value, alpha: Any) -> Value:
    return y if alpha == 1 else y * alpha


_BINARY: dict[str, Callable[..., Value]] = {
    "add": lambda x, y, alpha=1: x + _scaled(y, alpha),
    "sub": lambda x, y, alpha=1: x - _scaled(y, alpha),
    "div": _divide,
    "remainder": partial(each, "modulo"),
    "fmod": lambda x, y: x - y * _divide(x, y, "trunc"),
    **{name: partial(each, name) for name in ("minimum", "maximum", "atan2", "floor_divide")},
    **{f"bitwise_{name}": partial(each, f"logical_{name}") for name in ("and", "or", "xor")},
}
RULES.update({name: _in_result_dtype(function) for name, function in _BINARY.items()})


@rule("mul")
def _multiply(x: Any, y: Any) -> Value:
    # An adapter's scale is often 1, and the product before it can then take in the sum after.
    if isinstance(y, int | float) and y == 1:
        return Value.of(x, result_dtype())
    return _in_result_dtype(partial(each, "multiply"))(x, y)


def _logical(name: str, x: Value, y: Value) -> Value:
    return each(name, x.to(np.dtype(bool)), y.to(np.dtype(bool)))


RULES.update(
    {name: partial(_logical, name) for name in ("logical_and", "logical_or", "logical_xor")}
)


def _compare(name: str, is_swapped: bool, x: Value, y: Any) -> Value:
    if isinstance(y, Value):
        floats = [each.dtype for each in (x, y) if each.dtype.kind == "f"]
        dtype = np.result_type(*floats or [x.dtype, y.dtype])
    elif x.dtype.kind == "f":
        dtype = x.dtype
    else:
        is_whole = isinstance(y, int) or (isinstance(y, sympy.Basic) and y.is_integer)
        dtype = np.dtype(np.int64 if is_whole else np.float32)
    dtype = np.dtype(np.int32) if dtype.kind == "b" else dtype
    operands = [Value.of(x, dtype), Value.of(y, dtype)]
    return each(name, *(reversed(operands) if is_swapped else operands))


for _name, _own in {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"}.items():
    RULES[_name] = partial(_compare, _own, False)
RULES.update(gt=partial(_compare, "less", True), ge=partial(_compare, "less_equal", True))
RULES["isnan"] = lambda x: each("not_equal", x, x)
RULES["isinf"] = lambda x: each("equal", each("abs", x.to(np.float64)), math.inf)


@rule("pow")
def power(x: Any, y: Any) -> Value:
    x = Value.of(x, result_dtype())
    if isinstance(y, int | float) and y in (1, 2, 3):
        factors: list[Value] = [x] * int(y)
        return reduce(partial(each, "multiply"), factors)
    if isinstance(y, float) and abs(y) == 0.5:
        return sqrt(x) if y > 0 else 1 / sqrt(x)
    if x.dtype.kind == "f":
        return each("power", x, Value.of(y, x.dtype))
    return each("round", each("power", x.to(np.float64), Value.of(y, np.float64))).to(x.dtype)


@rule("where.self")
def _where(condition: Any, x: Any, y: Any) -> Value:
    dtype = result_dtype()
    return where(Value.of(condition, np.dtype(bool)), Value.of(x, dtype), Value.of(y, dtype))


@cache
def _slope_at_bound(is_tensor: bool) -> float:
    """Releases of PyTorch differ in this."""
    x = torch.ones((), requires_grad=True)
    with torch.enable_grad():
        return float(torch.autograd.grad(x.clamp(min=x.detach() if is_tensor else 1), x)[0])


@rule("clamp")
def _clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    x = x.to(result_dtype())
    for bound, shared in (min, "maximum"), (max, "minimum"):
        if bound is None:
            continue
        slope, bound = _slope_at_bound(isinstance(bound, Value)), Value.of(bound, x.dtype)
        if slope == 0.5 or x.dtype.kind != "f":
            x = each(shared, x, bound)
        else:
            pair = (x, bound) if shared == "maximum" else (bound, x)
            x = where(each("less" if slope else "less_equal", *pair), bound, x)
    return x


# ---- Activations ----


@rule("relu")
def _relu(x: Value) -> Value:
    return each("relu", x) if x.dtype.kind == "f" else each("maximum", x, 0)


@rule("hardtanh")
def _hardtanh(x: Value, least: float = -1, most: float = 1) -> Value:
    return where(x <= least, least, where(x >= most, most, x))


@rule("hardsigmoid")
def _hardsigmoid(x: Value) -> Value:
    hard: Value = _hardtanh(x + 3, 0, 6)
    return hard / 6


@rule("leaky_relu")
def _leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return where(x > 0, x, x * slope)


@rule("elu")
def _elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    # The side that is not chosen must stay finite, or its gradient of zero would become NaN.
    below = exp(_scaled(where(x > 0, 0, x), input_scale)) - 1
    return _scaled(where(x > 0, x, _scaled(below, alpha)), scale)


@rule("softplus")
def _softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    is_linear = (scaled := _scaled(x, beta)) > threshold
    return where(is_linear, x, each("log1p", exp(where(is_linear, 0, scaled))) / beta)


@rule("gelu")
def _gelu(x: Value, approximate: str = "none") -> Value:
    if approximate == "none":
        return x * (each("erf", x * math.sqrt(0.5)) * 0.5 + 0.5)
    return x * each("sigmoid", x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))


RULES["celu"] = lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha)
RULES["hardswish"] = lambda x: x * _hardsigmoid(x)
RULES["silu"] = lambda x: x * each("sigmoid", x)
RULES["mish"] = lambda x: x * each("tanh", _softplus(x))
