"""Types. The library owns them; these add the Python containers that structs come back in."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np

from hansa._containers import Layout, Names, container_of, split, usual_container
from hansa._native import NULL, Pointer, create, decode, encode, ffi, lib, runtime, take_text, texts
from hansa.errors import ProgramError

# A Type, a dtype, (dtype, shape), the notation as text, or a container of those.
TypeSpec: TypeAlias = Any

_PYTHON_DTYPES: dict[object, str] = {float: "float32", int: "int32"}


class Placement:
    """Where a value is: at the clients, at the server, or at a placement that you name in capitals.

    `Placement("DEVICES", inside=hospitals)` is the same as `Placement("HOSPITALS.DEVICES")`.
    """

    CLIENTS: ClassVar["Placement"]
    SERVER: ClassVar["Placement"]
    # Each name has one object, so placements compare by identity.
    _known: ClassVar[dict[str, "Placement"]] = {}
    _name: str

    def __new__(cls, name: str, inside: "Placement | None" = None) -> "Placement":
        made = super().__new__(cls)
        made._name = str(name) if inside is None else f"{inside}.{name}"
        return cls._known.setdefault(made._name, made)

    @property
    def name(self) -> str:
        """The name as types have it, such as "CLIENTS" or "HOSPITALS.DEVICES"."""
        return self._name

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"hansa.Placement({self._name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Placement, (self._name,)


CLIENTS = Placement.CLIENTS = Placement("CLIENTS")
SERVER = Placement.SERVER = Placement("SERVER")


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, type) and dtype in _PYTHON_DTYPES:
        return _PYTHON_DTYPES[dtype]
    return _name_of(np.dtype(dtype))


@lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works a name out afresh each time, which takes as long as a small call."""
    return "str" if dtype.kind in "OSTU" else dtype.name


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        raise ProgramError(f"NumPy has no {name}; import ml_dtypes to add it") from None


def _parse(text: str) -> Pointer:
    return create(lib.hansa_type_parse, runtime, encode(text))


def _assemble(like: str, parts: Sequence["Type"], names: Names = ()) -> Pointer:
    pointers = [part._pointer for part in parts]
    pointer_names = texts(names) if names else NULL
    arguments = ffi.new("HansaType *[]", pointers), pointer_names, len(parts)
    return create(lib.hansa_type_assemble, runtime, _parse(like), *arguments)


class Type:
    """The base class of types. `str` gives TFF's notation.

    Two types may be equal although their values come back in different Python containers.
    """

    _pointer: Pointer
    # Of the struct that this is or holds. A function's has its result's and its parameter's.
    _layout: Layout | None = None

    def is_assignable_from(self, source: TypeSpec) -> bool:
        """Whether a value of the type `source` may be used where this type is expected."""
        return bool(lib.hansa_type_accepts(self._pointer, to_type(source)._pointer))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and bool(self._pointer == other._pointer)

    def __hash__(self) -> int:
        return hash(self._pointer)

    def __str__(self) -> str:
        return take_text(create(lib.hansa_type_print, self._pointer))

    def __repr__(self) -> str:
        return f"hansa.to_type({str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (str(self), self._layout)

    @cached_property
    def _named_parts(self) -> list[tuple[str | None, "Type"]]:
        found: list[tuple[str | None, Type]] = []
        name = ffi.new("char **")
        holds_one = isinstance(self, SequenceType | FederatedType)
        while part := lib.hansa_type_part(self._pointer, len(found), name):
            layout = self._layout
            if layout is not None and not holds_one:
                layout = layout.children[len(found)]
            found.append((decode(name[0]) if name[0] else None, wrap_type(part, layout)))
        return found

    @cached_property
    def _parts(self) -> list["Type"]:
        return [part for _, part in self._named_parts]

    @cached_property
    def _is_placed(self) -> bool:
        return isinstance(self, FederatedType) or any(part._is_placed for part in self._parts)

    @cached_property
    def _has_sequence(self) -> bool:
        return isinstance(self, SequenceType) or any(part._has_sequence for part in self._parts)

    @cached_property
    def _has_function(self) -> bool:
        return isinstance(self, FunctionType) or any(part._has_function for part in self._parts)


class TensorType(Type):
    """The type of a tensor. In a shape, None is a size that is known only at run time."""

    def __init__(self, dtype: Any, shape: Iterable[int | None] | None = ()) -> None:
        sizes = ["?" if size is None else str(int(size)) for size in shape or ()]
        name, suffix = dtype_name(dtype), f"[{','.join(sizes)}]" if sizes else ""
        self._pointer = _parse(f"'{name}'(shape=None)" if shape is None else name + suffix)

    @cached_property
    def _dtype_name(self) -> str:
        return decode(lib.hansa_type_shape(self._pointer).dtype)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
        return numpy_dtype(self._dtype_name)

    @cached_property
    def shape(self) -> tuple[int | None, ...] | None:
        """The size of each axis, or None if even the rank is unknown."""
        found = lib.hansa_type_shape(self._pointer)
        sizes = [found.dims[axis] for axis in range(found.rank)]
        return tuple(size if size >= 0 else None for size in sizes) if found.rank >= 0 else None


def _is_named(item: object) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[0], str | None)


class StructType(Type):
    """The type of a struct, made from a container of types or from (name, type) pairs.

    Values of this type come back in the same class of container.
    """

    def __init__(self, fields: Any) -> None:
        if (found := split(fields)) is None:
            raise ProgramError(f"a struct is made from a container of types, not {fields!r}")
        names, specs = found
        container = container_of(fields)
        if not any(names) and any(map(_is_named, specs)):
            names = tuple(spec[0] if _is_named(spec) else None for spec in specs)
            specs = [spec[1] if _is_named(spec) else spec for spec in specs]
            container = usual_container(names)
        parts = [to_type(spec) for spec in specs]
        self._pointer = _assemble("<>", parts, names)
        self._layout = Layout(container, names, tuple(part._layout for part in parts))

    @cached_property
    def names(self) -> Names:
        """The name of each field, or None for a field without one."""
        return tuple(name for name, _ in self._named_parts)

    @cached_property
    def python_container(self) -> type:
        """The class that values of this type come back in, such as dict or tuple."""
        return self._layout.container if self._layout else usual_container(self.names)

    def __getitem__(self, key: int | str) -> Type:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(f"{self} has no field {key!r}")
        return self._parts[self.names.index(key) if isinstance(key, str) else key]

    def __iter__(self) -> Iterator[Type]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


class SequenceType(Type):
    """The type of a sequence of any length, such as a client's batches."""

    def __init__(self, element: TypeSpec) -> None:
        part = to_type(element)
        self._pointer, self._layout = _assemble("bool*", [part]), part._layout

    @property
    def element(self) -> Type:
        """The type of each element."""
        return self._parts[0]


class FederatedType(Type):
    """The type of a placed value. By default, each client has its own and the server has one."""

    def __init__(
        self, member: TypeSpec, placement: Placement, all_equal: bool | None = None
    ) -> None:
        part, name = to_type(member), str(placement)
        equal = name == "SERVER" if all_equal is None else all_equal
        self._pointer = _assemble(f"bool@{name}" if equal else f"{{bool}}@{name}", [part])
        self._layout = part._layout

    @property
    def member(self) -> Type:
        """The type of the value that one client, or the server, holds."""
        return self._named_parts[0][1]

    @cached_property
    def _parts(self) -> list[Type]:
        """The type of a value's items. Those of {T}@A.B are values of {T}@B."""
        _, _, rest = self.placement.name.partition(".")
        is_nested = rest and not self.all_equal
        return [FederatedType(self.member, Placement(rest)) if is_nested else self.member]

    @property
    def placement(self) -> Placement:
        """Where the value is."""
        return Placement(decode(lib.hansa_type_placement(self._pointer, NULL)))

    @cached_property
    def all_equal(self) -> bool:
        """Whether the value is known to be the same everywhere that it is placed."""
        found = ffi.new("bool *")
        lib.hansa_type_placement(self._pointer, found)
        return bool(found[0])


class FunctionType(Type):
    """The type of a function. Give None as the parameter of a function that takes none."""

    def __init__(self, parameter: TypeSpec | None, result: TypeSpec) -> None:
        parts = [to_type(spec) for spec in ([result] if parameter is None else [result, parameter])]
        self._pointer = _assemble("( -> bool)", parts)
        self._layout = Layout(FunctionType, (), tuple(part._layout for part in parts))

    @property
    def result(self) -> Type:
        """The type of what the function gives."""
        return self._parts[0]

    @property
    def parameter(self) -> Type | None:
        """The type of what the function takes, or None. Several parameters make one struct."""
        return self._parts[1] if len(self._parts) > 1 else None


_CLASSES: dict[int, type[Type]] = {
    lib.HANSA_TENSOR: TensorType,
    lib.HANSA_STRUCT: StructType,
    lib.HANSA_SEQUENCE: SequenceType,
    lib.HANSA_FUNCTION: FunctionType,
    lib.HANSA_FEDERATED: FederatedType,
}


def wrap_type(pointer: Pointer, layout: Layout | None = None) -> Any:
    made = object.__new__(_CLASSES.get(lib.hansa_type_kind(pointer), Type))
    made._pointer, made._layout = pointer, layout
    return made


def _restore(text: str, layout: Layout | None) -> Any:
    return wrap_type(_parse(text), layout)


def _is_shape(item: object) -> bool:
    return isinstance(item, list | tuple) and all(
        isinstance(size, int | np.integer | None) for size in item
    )


def to_type(spec: TypeSpec) -> Type:
    """A type from a dtype, `(dtype, shape)`, the notation as text, or a container of those."""
    if isinstance(spec, Type):
        return spec
    if isinstance(spec, str):
        parsed: Type = wrap_type(_parse(spec))
        return parsed
    if isinstance(spec, np.dtype) or (
        isinstance(spec, type) and issubclass(spec, np.generic | int | float | str)
    ):
        return TensorType(spec)
    is_pair = type(spec) is tuple and len(spec) == 2
    if is_pair and isinstance(spec[0], np.dtype | type) and _is_shape(spec[1]):
        return TensorType(*spec)
    if split(spec) is None:
        raise ProgramError(
            f"{spec!r} is not a type\n"
            '  hint: write np.float32, (np.float32, [None, 3]), "{int32}@CLIENTS" or a dict of them'
        )
    return StructType(spec)
