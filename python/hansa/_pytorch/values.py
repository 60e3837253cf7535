"""A traced tensor as PyTorch sees it, whose axes may be stored in another order.

Permuting then costs nothing, and an image stays channels last from one convolution to the next.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import sympy
import torch

from hansa._computation import Function, operation

# An int, or an expression in ROWS.
Size: TypeAlias = Any
ROWS = sympy.Symbol("rows", integer=True, positive=True)
# A prime number of rows, at which two different sizes are not equal by chance.
_PROBE = 1_000_003
_SCALAR_FUNCTIONS = {
    "Add": "add",
    "Mul": "multiply",
    "Pow": "power",
    "FloatPow": "power",
    "PowByNatural": "power",
    "IntTrueDiv": "divide",
    "FloatTrueDiv": "divide",
    "FloorDiv": "floor_divide",
    "Mod": "modulo",
    "PythonMod": "modulo",
    "Min": "minimum",
    "Max": "maximum",
    "OpaqueUnaryFn_sqrt": "sqrt",
    "OpaqueUnaryFn_log": "log",
}


class UnsupportedError(Exception):
    """The module does something that Hansa's kernels cannot."""


class _Operations:
    def __getattr__(self, name: str) -> Function:
        return operation(name)


op = _Operations()


@dataclass
class Frame:
    """What a rule may need besides its arguments."""

    # Any traced tensor whose first axis is the batch's rows.
    rows: Any
    # None makes each draw a constant, so that PyTorch can take the same ones.
    key: Any
    draws: int = 0
    # PyTorch's stand-in for the result of the operation that is being traced.
    result: Any = None


frame: ContextVar[Frame] = ContextVar("hansa_frame")


def dtype_of(dtype: Any) -> np.dtype[Any]:
    """Half precision is computed in float32."""
    if dtype in (torch.float16, torch.bfloat16):
        return np.dtype(np.float32)
    if dtype.is_complex:
        raise UnsupportedError("it uses complex numbers")
    return np.dtype(str(dtype).removeprefix("torch."))


def size_of(size: Any) -> Size:
    """Only the rows vary between batches, so every symbol of the export stands for them."""
    if not isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool):
        return size
    expression = size.node.expr
    if any(not str(symbol).startswith("s") for symbol in expression.free_symbols):
        raise UnsupportedError("a size or a Python number in it depends on the data")
    expression = expression.subs(dict.fromkeys(expression.free_symbols, ROWS))
    return _simplest(expression)


def _simplest(size: Size) -> Size:
    if not isinstance(size, sympy.Basic) or not size.is_number:
        return size
    return int(size) if size.is_Integer else float(size)


def shape_of(tensor: Any) -> tuple[Size, ...]:
    return tuple(map(size_of, tensor.shape))


def probe(size: Size) -> int:
    return size if isinstance(size, int) else int(size.subs(ROWS, _PROBE))


def _scalar(expression: Any) -> Any:
    if expression == ROWS:
        return op.cast(op.size(frame.get().rows, [0]), np.float64)
    if expression.is_number:
        return float(expression)
    first, *others = map(_scalar, expression.args)
    name = type(expression).__name__
    if name == "ToFloat":
        return first
    if name not in _SCALAR_FUNCTIONS:
        raise UnsupportedError(f"it computes {expression} from the number of rows")
    function = operation(_SCALAR_FUNCTIONS[name])
    for other in others:
        first = function(first, other)
    return first if others else function(first)


def _ruler(size: Size) -> Any:
    """A vector of that unknown length. Only its shape is read, so no plan computes it."""
    if not size.is_polynomial(ROWS):
        raise UnsupportedError(f"it makes an axis of size {size}")
    rows = op.cast(frame.get().rows, np.float32)
    unit = op.zeros_like(op.reduce_sum(rows, list(range(1, rows.ndim))) if rows.ndim > 1 else rows)
    ruler = None
    for (degree,), factor in sympy.Poly(size, ROWS).terms():
        part = op.zeros([abs(int(factor))])
        for _ in range(degree):
            part = op.reshape(op.insert_axes(part, [1]) + unit, [-1])
        if factor < 0 and degree > 0:
            raise UnsupportedError(f"it makes an axis of size {size}")
        if factor < 0:
            ruler = op.slice(ruler, 0, -int(factor))
        else:
            ruler = part if ruler is None else op.concatenate(ruler, part)
    return ruler


def like(shape: Sequence[Size]) -> Any:
    """Zeros of that shape, for an operation that reads only their sizes."""
    zeros = op.zeros([size if isinstance(size, int) else 1 for size in shape])
    for axis, size in enumerate(shape):
        if not isinstance(size, int):
            zeros += op.reshape(_ruler(size), [-1] + [1] * (len(shape) - 1 - axis))
    return zeros


def reshape(data: Any, shape: Sequence[Size]) -> Any:
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    if data.shape == tuple(None if size < 0 else size for size in sizes) and sizes.count(-1) < 2:
        return data
    is_settled = sizes.count(-1) == 0 or (sizes.count(-1) == 1 and 0 not in sizes)
    return op.reshape(data, sizes) if is_settled else op.reshape_like(data, like(shape))


def literal(array: Any) -> Any:
    """The language would take one bool for a choice that is made when compiling."""
    if array.dtype == bool and array.ndim == 0:
        return op.reshape(array[None], [])
    return op.cast(array, array.dtype)


def _match_axes(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The runs of axes that a reshape turns into one another. Those of size 1 are in none."""
    left = [axis for axis, size in enumerate(old) if size != 1]
    right = [axis for axis, size in enumerate(new) if size != 1]
    runs = []
    while left:
        run = [left.pop(0)], [right.pop(0)]
        while gap := math.prod(old[a] for a in run[0]) - math.prod(new[a] for a in run[1]):
            run[gap > 0].append((right if gap > 0 else left).pop(0))
        runs.append(run)
    return runs


class Value:
    """Axis k of `data` is the axis `axes[k]` of the tensor, which has that `shape`."""

    def __init__(
        self, data: Any, shape: Sequence[Size] | None = None, axes: Sequence[int] | None = None
    ) -> None:
        self.data = data
        self.shape = tuple(map(_simplest, data.shape if shape is None else shape))
        self.axes = tuple(range(len(self.shape)) if axes is None else axes)
        # What rules have made from it, which others may use again.
        self.made: dict[object, Any] = {}

    @classmethod
    def of(cls, thing: Any, dtype: Any) -> "Value":
        """A value, a number or a size, as a value of that dtype."""
        if isinstance(thing, Value):
            return thing.to(dtype)
        if isinstance(thing, sympy.Basic):
            return cls(op.cast(_scalar(thing), dtype))
        return cls(literal(np.asarray(thing).astype(dtype)))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.data.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def plain(self) -> Any:
        return self.laid(range(self.ndim))

    def laid(self, axes: Sequence[int]) -> Any:
        """The data, with its axes in that order."""
        if (order := tuple(axes)) == self.axes:
            return self.data
        if order not in self.made:
            self.made[order] = op.transpose(self.data, [self.axes.index(axis) for axis in order])
        return self.made[order]

    def with_last(self, axis: int) -> "Value":
        """The same tensor, stored so that this axis is the last."""
        order = [*(each for each in self.axes if each != axis % self.ndim), axis % self.ndim]
        return Value(self.laid(order), self.shape, order)

    def place(self, axis: int) -> int:
        """Where the axis is in the data."""
        return self.axes.index(axis % self.ndim)

    def holding(self, data: Any, axis: int = 0, size: Size = None) -> "Value":
        """Other data in the same layout, perhaps with another size along one axis."""
        shape = list(self.shape)
        if size is not None:
            shape[axis] = size
        return Value(data, shape, self.axes)

    def to(self, dtype: Any) -> "Value":
        return self if self.dtype == dtype else self.holding(op.cast(self.data, dtype))

    def permute(self, order: Sequence[int]) -> "Value":
        order = [axis % self.ndim for axis in order]
        return Value(self.data, [self.shape[a] for a in order], [order.index(a) for a in self.axes])

    def view(self, shape: Sequence[Size]) -> "Value":
        """It moves no data if each run of axes that it joins is stored together."""
        old, new = [probe(size) for size in self.shape], [probe(size) for size in shape]
        if old == new:
            return self
        stored = [axis for axis in self.axes if old[axis] != 1]
        if stored == sorted(stored):
            return Value(reshape(self.data, shape), shape)
        runs = [] if 0 in old else _match_axes(old, new)
        runs.sort(key=lambda run: stored.index(run[0][0]))
        if [axis for run in runs for axis in run[0]] != stored:
            return Value(reshape(self.plain, shape), shape)
        axes = [axis for run in runs for axis in run[1]]
        for axis in (axis for axis, size in enumerate(new) if size == 1):
            axes.insert(axes.index(axis - 1) + 1 if axis > 0 else 0, axis)
        return Value(reshape(self.data, [shape[axis] for axis in axes]), shape, axes)

    def padded(self, rank: int) -> "Value":
        return self.view((1,) * (rank - self.ndim) + self.shape)

    def expand(self, shape: Sequence[Size]) -> "Value":
        x = self.padded(len(shape))
        if x.shape == tuple(shape):
            return x
        return Value(op.broadcast_like(x.data, like([shape[a] for a in x.axes])), shape, x.axes)

    def count(self, axes: Sequence[int]) -> Size:
        return _simplest(math.prod(self.shape[axis] for axis in axes))

    def reduce(self, name: str, axes: Sequence[int], keep: bool = True) -> "Value":
        if not axes or not self.shape:
            return self
        axes = [axis % self.ndim for axis in axes]
        data = operation(name)(self.data, sorted(map(self.place, axes)), True)
        kept = Value(data, [1 if a in axes else n for a, n in enumerate(self.shape)], self.axes)
        return kept if keep else kept.view([n for a, n in enumerate(self.shape) if a not in axes])

    def mean(self, axes: Sequence[int], keep: bool = True) -> "Value":
        total = self.reduce("reduce_sum", axes, keep)
        return each("divide", total, self.count(axes if self.shape else ()))

    def __add__(self, other: Any) -> "Value":
        return each("add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return each("subtract", self, other)

    def __rsub__(self, other: Any) -> "Value":
        return each("subtract", other, self)

    def __mul__(self, other: Any) -> "Value":
        return each("multiply", self, other)

    def __truediv__(self, other: Any) -> "Value":
        return each("divide", self, other)

    def __rtruediv__(self, other: Any) -> "Value":
        return each("divide", other, self)

    def __neg__(self) -> "Value":
        return each("negate", self)

    def __lt__(self, other: Any) -> "Value":
        return each("less", self, other)

    def __le__(self, other: Any) -> "Value":
        return each("less_equal", self, other)

    def __gt__(self, other: Any) -> "Value":
        return each("less", other, self)

    def __ge__(self, other: Any) -> "Value":
        return each("less_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


def each(name: str, *operands: Any) -> Value:
    """An operation on each element, with broadcasting, in the layout of its largest operand."""
    values = [x for x in operands if isinstance(x, Value)]
    rank = max(x.ndim for x in values)
    lead = max(values, key=lambda x: probe(x.count(range(x.ndim)))).padded(rank)
    shape = list(lead.shape)
    for x in values:
        for back, size in enumerate(reversed(x.shape), 1):
            shape[-back] = shape[-back] if size == 1 else size

    def data_of(x: Any) -> Any:
        if isinstance(x, sympy.Basic):
            x = Value.of(x, values[-1].dtype)
        if not isinstance(x, Value):
            return x
        return x.padded(rank).laid(lead.axes) if x.shape else x.data

    return Value(operation(name)(*map(data_of, operands)), shape, lead.axes)


def where(condition: Value, x: Any, y: Any) -> Value:
    return each("select", condition, x, y)
