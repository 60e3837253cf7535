"""What a function is handed while it is traced."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

import hansa
from hansa._containers import Layout, Names, build
from hansa._native import Pointer, lib
from hansa._terms import Traceable, call, container_term, from_term, from_typed_term, to_term
from hansa._trace import Trace, active
from hansa._types import FederatedType, StructType, TensorType, Type, wrap_type
from hansa.errors import ProgramError


class CapturedError(BaseException):
    """A computation that was being traced by itself has used a value of the one around it."""


def arithmetic(name: str, *operands: Any) -> Any:
    """None would be an empty struct, over which arithmetic gives nothing."""
    if any(operand is None for operand in operands):
        raise ProgramError(
            f"{name} cannot take None, which in a shape is a size that is not known yet\n"
            "  hint: hansa.size(x, axis) gives that size, as an int32"
        )
    return hansa.operation(name)(*operands)


def _operator(name: str) -> Callable[..., Any]:
    return lambda *operands: arithmetic(name, *operands)


def _reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: arithmetic(name, other, self)


class Arithmetic:
    """Operators, which map over structs leaf by leaf."""

    __slots__ = ()
    # NumPy's operators then defer to ours.
    __array_ufunc__: Any = None

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("modulo"), _reflected("modulo")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __neg__, __abs__ = _operator("negate"), _operator("abs")
    # A list's own would join or repeat it.
    __iadd__, __imul__ = __add__, __mul__


def _field_of_dict(self: dict[str, Any], name: str) -> Any:
    if name not in self:
        raise AttributeError(f"there is no field {name!r}; there are {', '.join(self)}")
    return self[name]


@cache
def _traced_class(container: type) -> type:
    members: dict[str, Any] = {"_stands_for": container}
    if issubclass(container, dict):
        members["__getattr__"] = _field_of_dict
    # A dataclass keeps any operators of its own.
    is_builtin = issubclass(container, tuple | list | dict)
    bases = (Arithmetic, container) if is_builtin else (container, Arithmetic)
    return type(container.__name__, bases, members)


def traced_container(container: type, names: Names, items: Sequence[Any]) -> Any:
    """An instance of a subclass that has arithmetic."""
    if container is tuple and any(names):
        return _PartlyNamed(names, items)
    return build(_traced_class(container), names, items)


class _PartlyNamed(Arithmetic, Traceable):
    """A struct with names for only some fields, which no container of Python's can hold."""

    def __init__(self, names: Names, items: Sequence[Any]) -> None:
        self._names, self._items = names, items

    def __getitem__(self, key: int | str) -> Any:
        return self._items[self._names.index(key) if isinstance(key, str) else key]

    def __getattr__(self, name: str) -> Any:
        return _field_of_dict(
            {n: x for n, x in zip(self._names, self._items, strict=True) if n}, name
        )

    def _as_term(self, trace: Trace) -> tuple[Pointer, Layout | None]:
        return container_term(trace, tuple, self._names, self._items)


class Traced(Arithmetic, Traceable):
    def __init__(self, trace: Trace, term: Pointer, type: Type | None) -> None:
        self._trace, self._term, self._type = trace, term, type

    @property
    def type_signature(self) -> Any:
        """The value's type, or None for a generic function or a module of the language."""
        return self._type

    def _as_term(self, trace: Trace | None) -> tuple[Pointer, Layout | None]:
        if trace is self._trace:
            return self._term, None if self._type is None else self._type._layout
        while trace is not None:
            if (trace := trace.outer) is self._trace:
                raise CapturedError
        raise ProgramError(
            f"{self!r} belongs to another computation\n  hint: pass it in as an argument"
        )

    def __repr__(self) -> str:
        return f"<traced {'function or module' if self._type is None else self._type}>"

    def _refuse_to_be_known(self, *_: object, **__: object) -> NoReturn:
        raise ProgramError(
            f"{self!r} has no value until the computation runs\n"
            "  hint: choose with hansa.where or hansa.if_else, loop with hansa.sequence_reduce or "
            "hansa.while_loop, and run other code with hansa.external_function"
        )

    __bool__ = __int__ = __float__ = __index__ = __array__ = _refuse_to_be_known


class Value(Traced):
    """A traced placed value, sequence, function or module.

    The fields of a placed struct can be read as attributes or by index.
    """

    def _fields(self) -> StructType | None:
        member = self._type.member if isinstance(self._type, FederatedType) else None
        return member if isinstance(member, StructType) else None

    def __getitem__(self, key: int | str) -> Any:
        trace, fields = self._trace, self._fields()
        term, _ = self._as_term(active.trace)
        trace.locate()
        term = trace.step(lib.hansa_term_index, term, to_term(trace, key))
        if fields is None:
            return from_term(trace, term)
        type = wrap_type(trace.step(lib.hansa_term_info, term).type, fields[key]._layout)
        return from_typed_term(trace, term, type)

    def __getattr__(self, name: str) -> Any:
        # The builder's failure would end the trace, and hasattr must not.
        if name.startswith("_") or not hansa.operation("has_field")(self, name):
            fields = self._fields()
            known = f"; it has {', '.join(filter(None, fields.names))}" if fields else ""
            raise AttributeError(f"{self!r} has no field {name!r}{known}")
        return self[name]

    def __iter__(self) -> Iterator[Any]:
        if (fields := self._fields()) is None:
            raise ProgramError(
                f"Python cannot loop over {self!r}\n"
                "  hint: use hansa.federated_map, hansa.sequence_map or hansa.sequence_reduce"
            )
        return (self[index] for index in range(len(fields)))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        term, layout = self._as_term(active.trace)
        self._trace.remember(layout)
        return call(self._trace, term, arguments, keywords)


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return getattr(hansa, name)(self, *arguments, **keywords)

    method.__doc__ = f"Calls `hansa.{name}` on this tensor."
    return method


def _numpy_function(function: Any) -> Any:
    found = hansa._tensors.BY_NUMPY_NAME.get(function.__name__)
    if found is None:
        raise ProgramError(
            f"np.{function.__name__} cannot be traced\n"
            "  hint: write it with Hansa's operations, or run it with hansa.external_function"
        )
    return found


class Tensor(Traced):
    """A traced tensor with no placement. NumPy's functions take it, if Hansa has their name too."""

    _type: TensorType

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
        return self._type.dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The size of each axis. None is one known only at run time, which `hansa.size` gives."""
        if self._type.shape is None:
            raise ProgramError("the rank of this tensor is not known; give it one with reshape")
        return self._type.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def T(self) -> Any:
        """This tensor with its axes reversed."""
        return hansa.transpose(self)

    @property
    def size(self) -> Any:
        """The number of elements: an int if the shape is known, and else an int32 tensor."""
        return hansa.size(self) if None in self.shape else math.prod(x or 0 for x in self.shape)

    def flatten(self) -> Any:
        """The elements as one vector."""
        return hansa.reshape(self, -1)

    def transpose(self, *axes: Any) -> Any:
        """Puts the axes in that order, or reverses them."""
        return hansa.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any) -> Any:
        """The same elements in another shape, given as one sequence or as several sizes."""
        return hansa.reshape(self, shape[0] if len(shape) == 1 else shape)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise ProgramError(f"{self!r} has no known length\n  hint: use hansa.size(x, 0)")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return hansa._tensors.index(self, key)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords:
            return NotImplemented
        return _numpy_function(ufunc)(*inputs)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return _numpy_function(function)(*arguments, **keywords)

    astype, clip, squeeze = _method("astype"), _method("clip"), _method("squeeze")
    sum, mean, var, std = _method("sum"), _method("mean"), _method("var"), _method("std")
    min, max, any, all = _method("min"), _method("max"), _method("any"), _method("all")
    argmin, argmax = _method("argmin"), _method("argmax")
    dot, round, ravel = _method("dot"), _method("round"), flatten

    __pow__ = _method("power")
    __matmul__, __rmatmul__ = _operator("matmul"), _reflected("matmul")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _operator("logical_xor"), _reflected("logical_xor")
    __invert__ = _operator("logical_not")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __gt__ = _operator("less"), _reflected("less")
    __le__, __ge__ = _operator("less_equal"), _reflected("less_equal")
