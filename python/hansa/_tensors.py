"""Tensor operations under NumPy's names. Dtypes never change by themselves."""

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from hansa._computation import Function, operation, run_now
from hansa._traced import Tensor, arithmetic
from hansa._types import dtype_name, numpy_dtype
from hansa.errors import ProgramError

Axes: TypeAlias = int | Sequence[int] | None

# What NumPy's own function of that name does with a traced tensor.
BY_NUMPY_NAME: dict[str, Function] = {}


def _numpy(function: Function, *other_names: str) -> Function:
    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        return run_now(function, arguments, keywords)

    BY_NUMPY_NAME.update(dict.fromkeys([function.__name__, *other_names], traced))
    return traced


def _renamed(function: Function, own: str, names: Sequence[str]) -> Any:
    function.__name__ = function.__qualname__ = names[0] if names else own
    function.__doc__ = f"The operation `{own}`, element by element."
    return _numpy(function, *names)


def _unary(own: str, *names: str) -> Callable[[Any], Any]:
    function: Callable[[Any], Any] = _renamed(lambda x: arithmetic(own, x), own, names)
    return function


def _binary(own: str, *names: str) -> Callable[[Any, Any], Any]:
    function: Callable[[Any, Any], Any] = _renamed(lambda x, y: arithmetic(own, x, y), own, names)
    return function


negative = _unary("negate", "negative")
abs = _unary("abs", "abs", "absolute")
sign = _unary("sign")
square = _unary("square")
sqrt = _unary("sqrt")
exp = _unary("exp")
log = _unary("log")
sin = _unary("sin")
cos = _unary("cos")
tanh = _unary("tanh")
floor = _unary("floor")
_rint = _unary("round", "rint")
isfinite = _unary("is_finite", "isfinite")
_invert = _unary("logical_not", "invert")
zeros_like = _unary("zeros_like")
zeros_like.__doc__ = "Zeros with the shape and dtype of a tensor, or of each one in a container."
ones_like = _unary("ones_like")
ones_like.__doc__ = "Ones with the shape and dtype of a tensor, or of each one in a container."
add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
divide = _binary("divide")
floor_divide = _binary("floor_divide")
mod = _binary("modulo", "mod", "remainder")
minimum = _binary("minimum")
maximum = _binary("maximum")
equal = _binary("equal")
not_equal = _binary("not_equal")
less = _binary("less")
less_equal = _binary("less_equal")
_and = _binary("logical_and", "bitwise_and")
_or = _binary("logical_or", "bitwise_or")
_xor = _binary("logical_xor", "bitwise_xor")


def _list(sizes: Axes) -> list[int]:
    return [] if sizes is None else [int(size) for size in np.ravel(sizes)]


def _sizes(shape: Any) -> list[int]:
    """A size that is not known is whatever is left, so that `x.shape[0]` can stand in a shape."""
    return [-1 if size is None else int(size) for size in np.ravel(shape)]


def _dtype(dtype: Any) -> np.dtype[Any]:
    return numpy_dtype(dtype_name(dtype))


def _rank(x: Any) -> int:
    return len(operation("shape")(x))


@_numpy
def asarray(x: Any, dtype: Any = None) -> Any:
    """A tensor from an array, or from numbers, which are int32 or float32 by default."""
    if isinstance(x, int | float | list):
        return operation("tensor")(*([x] if dtype is None else [x, _dtype(dtype)]))
    return astype(x, operation("dtype")(x) if dtype is None else dtype)


@_numpy
def astype(x: Any, dtype: Any) -> Any:
    """Converts to a dtype. Floats become integers by truncation, and saturate."""
    return operation("cast")(x, _dtype(dtype))


@_numpy
def zeros(shape: Any, dtype: Any = np.float32) -> Any:
    """A tensor of that shape, filled with zeros."""
    return operation("zeros")(_sizes(shape), _dtype(dtype))


@_numpy
def ones(shape: Any, dtype: Any = np.float32) -> Any:
    """A tensor of that shape, filled with ones."""
    return operation("ones")(_sizes(shape), _dtype(dtype))


@_numpy
def arange(count: int) -> Any:
    """The int32 vector 0, 1, ..., count - 1."""
    return operation("iota")(int(count))


@_numpy
def power(x: Any, y: Any) -> Any:
    """x to the power y. Integers take only whole powers that are known when tracing."""
    if not (isinstance(x, Tensor) and x.dtype.kind in "iu" and isinstance(y, int) and y >= 0):
        return arithmetic("power", x, y)
    half = power(square(x), y // 2) if y > 1 else ones_like(x)
    return multiply(half, x) if y % 2 else half


@_numpy
def logical_not(x: Any) -> Any:
    """True where x is false or zero."""
    return _invert(astype(x, bool))


@_numpy
def logical_and(x: Any, y: Any) -> Any:
    """True where both x and y are true or nonzero."""
    return _and(astype(x, bool), astype(y, bool))


@_numpy
def logical_or(x: Any, y: Any) -> Any:
    """True where x or y is true or nonzero."""
    return _or(astype(x, bool), astype(y, bool))


@_numpy
def logical_xor(x: Any, y: Any) -> Any:
    """True where exactly one of x and y is true or nonzero."""
    return _xor(astype(x, bool), astype(y, bool))


@_numpy
def round(x: Any, decimals: int = 0) -> Any:
    """Rounds to that many decimals. A half goes to the even neighbour."""
    return divide(_rint(multiply(x, 10.0**decimals)), 10.0**decimals) if decimals else _rint(x)


@_numpy
def greater(x: Any, y: Any) -> Any:
    """Whether x is above y, element by element."""
    return less(y, x)


@_numpy
def greater_equal(x: Any, y: Any) -> Any:
    """Whether x is at least y, element by element."""
    return less_equal(y, x)


@_numpy
def isnan(x: Any) -> Any:
    """Whether x is NaN, element by element."""
    return not_equal(x, x)


@_numpy
def ceil(x: Any) -> Any:
    """Rounds up, element by element."""
    return negative(floor(negative(x)))


@_numpy
def where(condition: Any, x: Any, y: Any) -> Any:
    """x where the condition holds, and y elsewhere."""
    return arithmetic("select", condition, x, y)


@_numpy
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """Limits each element to lie between min and max. A bound of None is no limit."""
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@_numpy
def matmul(x: Any, y: Any) -> Any:
    """The product of matrices, vectors, or batches of matrices."""
    return operation("matmul")(x, y)


@_numpy
def dot(x: Any, y: Any) -> Any:
    """The product of vectors or matrices. Use `matmul` for higher ranks."""
    if not {_rank(x), _rank(y)} <= {1, 2}:
        raise ProgramError("dot takes vectors and matrices\n  hint: use * or matmul")
    return matmul(x, y)


@_numpy
def size(x: Any, axis: Axes = None) -> Any:
    """The number of elements along those axes or in all, as an int32 tensor."""
    return operation("size")(x, _list(axis))


def _reduce(name: str, x: Any, axis: Axes, keepdims: bool) -> Any:
    return x if axis in ((), []) else operation(name)(x, _list(axis), keepdims)


def _widened(x: Any, kinds: str, dtype: Any) -> Any:
    is_narrow = (
        isinstance(x, Tensor | np.ndarray) and x.dtype.kind in kinds and x.dtype.itemsize < 4
    )
    return astype(x, dtype) if is_narrow else x


@_numpy
def sum(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The sum along those axes, or along all. Bools and narrow integers are added as int32."""
    return _reduce("reduce_sum", _widened(x, "biu", np.int32), axis, keepdims)


@_numpy
def mean(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The mean along those axes, or along all. It takes floats, or bools as float32."""
    return _reduce("reduce_mean", _widened(x, "b", np.float32), axis, keepdims)


@_numpy
def var(x: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    """The variance along those axes, or along all. The divisor is the count minus ddof."""
    squares = square(subtract(x, mean(x, axis, keepdims=True)))
    count = astype(subtract(size(x, axis), ddof), squares.dtype)
    return divide(sum(squares, axis, keepdims=keepdims), count)


@_numpy
def std(x: Any, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    """The standard deviation, which is the square root of `var`."""
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


@_numpy
def min(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The least element along those axes, or along all."""
    return _reduce("reduce_min", x, axis, keepdims)


@_numpy
def max(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The greatest element along those axes, or along all."""
    return _reduce("reduce_max", x, axis, keepdims)


@_numpy
def any(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """Whether any element is true or nonzero, along those axes or along all."""
    return greater(sum(astype(x, bool), axis, keepdims=keepdims), 0)


@_numpy
def all(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """Whether every element is true or nonzero, along those axes or along all."""
    return logical_not(any(logical_not(astype(x, bool)), axis, keepdims=keepdims))


@_numpy
def argmax(x: Any, axis: int | None = None) -> Any:
    """The position of the first greatest element along an axis, or in the flattened tensor."""
    return operation("argmax")(reshape(x, -1), 0) if axis is None else operation("argmax")(x, axis)


@_numpy
def argmin(x: Any, axis: int | None = None) -> Any:
    """The position of the first least element along an axis, or in the flattened tensor."""
    is_least = logical_or(equal(x, min(x, axis, keepdims=True)), isnan(x))
    return argmax(astype(is_least, np.float32), axis)


@_numpy
def norm(x: Any, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """The Euclidean norm along those axes, or of all the numbers in a tensor or a container."""
    if axis is None and not keepdims:
        return operation("norm")(x)
    return sqrt(sum(square(x), axis, keepdims=keepdims))


@_numpy
def sort(x: Any, axis: int | None = -1) -> Any:
    """Sorts floats upward along an axis, with NaN last. An axis of None flattens x first."""
    return sort(reshape(x, -1)) if axis is None else operation("sort")(x, axis)


@_numpy
def reshape(x: Any, shape: Any) -> Any:
    """The same elements in another shape. One size may be -1, for whatever is left."""
    sizes, given = _sizes(shape), list(np.ravel(shape))
    if None in given and -1 in given and (own := list(operation("shape")(x))).count(-1) == 1:
        # The unknown size stands on both sides, so the other one can be worked out.
        sizes[given.index(-1)] = -math.prod(own) // builtins.max(math.prod(sizes), 1)
    return operation("reshape")(x, sizes)


@_numpy
def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    """Puts the axes in that order, or reverses them."""
    return operation("transpose")(*([x] if axes is None else [x, _list(axes)]))


@_numpy
def expand_dims(x: Any, axis: int | Sequence[int]) -> Any:
    """Adds axes of size 1 at those positions of the result."""
    return operation("insert_axes")(x, _list(axis))


@_numpy
def squeeze(x: Any, axis: Axes = None) -> Any:
    """Removes those axes, which must have size 1, or every axis of size 1."""
    sizes = operation("shape")(x)
    ones = [at for at, size in enumerate(sizes) if size == 1]
    axes = ones if axis is None else [range(len(sizes))[at] for at in _list(axis)]
    if not set(axes) <= set(ones):
        raise ProgramError(f"only axes of size 1 can be squeezed out, and the shape is {sizes}")
    return reshape(x, [size for at, size in enumerate(sizes) if at not in axes])


@_numpy
def broadcast_to(x: Any, shape: Any) -> Any:
    """Repeats x until it has that shape."""
    return operation("broadcast_like")(x, zeros(shape, operation("dtype")(x)))


@_numpy
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    """Joins tensors along an existing axis. An axis of None flattens them first."""
    if axis is None:
        arrays, axis = [reshape(x, -1) for x in arrays], 0
    return functools.reduce(lambda x, y: operation("concatenate")(x, y, axis), arrays)


@_numpy
def stack(arrays: Any, axis: int = 0) -> Any:
    """Joins a list of tensors along a new axis, or a sequence along a new first axis."""
    if not isinstance(arrays, list | tuple | Tensor) and axis == 0:
        return operation("stack")(arrays)
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


@_numpy
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    """Picks positions along an axis, or from the flattened x. Negative ones count from the end."""
    x, axis = (reshape(x, -1), 0) if axis is None else (x, axis)
    if not isinstance(indices, int) or indices < 0:
        indices = asarray(indices)
        if indices.dtype.kind not in "iu":
            raise ProgramError(
                f"indices are integers, not {indices.dtype}\n  hint: apply a mask with hansa.where"
            )
        indices = indices if indices.dtype.kind != "i" else astype(indices, np.int64)
        count = astype(size(x, axis), indices.dtype)
        indices = where(less(indices, 0), add(indices, count), indices)
    return operation("gather")(x, indices, axis)


def _slice(x: Tensor, key: slice, axis: int) -> Any:
    if key == slice(None):
        return x
    if key.step in (None, 1):
        bounds = [key.start or 0] if key.stop is None else [key.start or 0, key.stop]
        return operation("slice")(x, axis, *map(int, bounds))
    if (count := x.shape[axis]) is None:
        raise ProgramError("a slice with a step needs an axis whose size is known")
    return operation("gather")(x, np.arange(count, dtype=np.int32)[key], axis)


def _check_picks(keys: Sequence[Any]) -> None:
    """NumPy pairs up several arrays of indices, and moves their axis if they stand apart."""
    picks = [at for at, key in enumerate(keys) if not isinstance(key, slice | None)]
    arrays = [at for at in picks if operation("shape")(keys[at])]
    if len(arrays) > 1 or (arrays and picks[-1] - picks[0] >= len(picks)):
        raise ProgramError(
            "an index may hold one array, with any integers next to it\n"
            "  hint: index one axis at a time, or multiply by hansa.one_hot and add up"
        )


def index(x: Tensor, key: Any) -> Any:
    keys = list(key) if isinstance(key, tuple) else [key]
    used = builtins.sum(each is not None and each is not ... for each in keys)
    if used > x.ndim:
        raise IndexError(f"{x!r} has {x.ndim} axes, but the index has {used}")
    for at in [at for at, each in enumerate(keys) if each is ...][:1]:
        keys[at : at + 1] = [slice(None)] * (x.ndim - used)
    _check_picks(keys)
    axis = 0
    for each in keys:
        rest = x.ndim - axis - (each is not None)
        if each is None:
            x = expand_dims(x, axis)
        else:
            x = _slice(x, each, axis) if isinstance(each, slice) else take(x, each, axis)
        axis = x.ndim - rest
    return x
