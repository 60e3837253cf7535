"""Python's data as the library's values, and back."""

import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import _native
from hansa._containers import Names, build, container_of, split
from hansa._iterables import (
    MOST_LISTED_ELEMENTS,
    LazySequence,
    PythonIterable,
    iterable_value,
    read,
)
from hansa._native import NULL, Pointer, create, ffi, items_of, lib, own
from hansa._types import (
    FederatedType,
    SequenceType,
    StructType,
    TensorType,
    Type,
    dtype_name,
    numpy_dtype,
)
from hansa.errors import DataError

# Below this, a copy costs less than a loan.
LENT_FROM_BYTES = 16 * 1024
# The kinds of NumPy's dtypes that each kind can be made from. "V" is bfloat16.
_SOURCES = {"b": "b", "i": "biu", "u": "biu", "f": "biufV", "V": "biufV", "c": "biufVc"}
# The arrays that the library reads in place, by address. A view of each stands for its loan.
_loans: "weakref.WeakValueDictionary[int, NDArray[Any]]" = weakref.WeakValueDictionary()


def as_numpy(thing: Any) -> NDArray[Any]:
    """PyTorch's tensors must first leave their device and their gradients."""
    if isinstance(thing, np.ndarray) and hasattr(thing, "mask") and np.any(thing.mask):
        raise DataError("an array cannot have masked elements; use .filled or .compressed")
    return np.asarray(thing.detach().cpu() if hasattr(thing, "detach") else thing)


def _address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _string_buffer(array: NDArray[Any]) -> Pointer:
    encoded = []
    for item in array.ravel().tolist():
        if not isinstance(item, str | bytes):
            raise DataError(f"expected text, but found {item!r}")
        encoded.append(item.encode("utf-8", "surrogateescape") if isinstance(item, str) else item)
    kept = [ffi.from_buffer(item) for item in encoded]
    strings = ffi.new("HansaString[]", [(item, len(item)) for item in kept])
    return ffi.gc(strings, lambda _: kept)


@lru_cache(maxsize=256)
def _shape_parts(name: str, shape: tuple[int, ...]) -> tuple[Pointer, Pointer]:
    return ffi.new("char[]", name.encode()), ffi.new("int64_t[]", shape)


def tensor_value(array: NDArray[Any], lend: bool, name: str = "") -> Pointer:
    """If it is lent, the array must not change while the library uses it.

    `name` is that of the dtype whose bits the array holds, if it is not the array's own.
    """
    name = name or dtype_name(array.dtype)
    release = state = NULL
    if name == "str":
        data = _string_buffer(array)
    else:
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        data = ffi.from_buffer(array)
        if lend and array.nbytes >= LENT_FROM_BYTES:
            loan = _loans.setdefault(_address(data), array.view())
            release, state = _native.end_loan, _native.lend((loan, array))
    dtype, sizes = _shape_parts(name, array.shape)
    return own(create(lib.hansa_value_tensor, (dtype, array.ndim, sizes), data, release, state))


def _as_array(thing: Any, type: TensorType) -> NDArray[Any]:
    if type._dtype_name == "str":
        return np.asarray(thing, object)
    try:
        array = as_numpy(thing)
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"expected {type}, but found rows of different lengths") from error
    wanted = type.dtype
    if array.dtype == wanted:
        return array
    if array.size > 0 and array.dtype.kind not in _SOURCES[wanted.kind]:
        found = repr(thing)[:60] if array.ndim == 0 else f"an array of {array.dtype}"
        raise DataError(f"expected {type}, but found {found}")
    converted = array.astype(wanted)
    if wanted.kind in "iu" and not np.array_equal(array, converted):
        raise DataError(f"{array[array != converted].flat[0]} does not fit into {wanted}")
    return converted


def _items(thing: Any, type: Type, what: str) -> Iterator[Any]:
    try:
        if not isinstance(thing, str | bytes | Mapping):
            items: Iterator[Any] = iter(thing)
            return items
    except TypeError:
        pass
    raise DataError(f"expected {what} for {type}, but found {thing.__class__.__name__}")


def fields_of(thing: Any, type: StructType) -> Sequence[Any]:
    """In the order of the type's fields."""
    what = "a dict, a tuple or a dataclass"
    names, items = split(thing) or ((), list(islice(_items(thing, type, what), len(type) + 1)))
    if not (any(names) and any(type.names)) or names == type.names:
        if len(items) == len(type):
            return items
        raise DataError(f"expected {len(type)} fields for {type}, but found {len(items)}")
    if len(names) != len(type) or set(names) != set(type.names):
        raise DataError(f"expected {type}, but found the fields {', '.join(map(str, names))}")
    return [items[names.index(name)] for name in type.names]


def _assemble(type: Type, items: list[Pointer]) -> Pointer:
    return own(create(lib.hansa_value_assemble, type._pointer, items, len(items)))


def _length(thing: Any) -> float:
    try:
        return len(thing)
    except (TypeError, OverflowError):
        return math.inf


def _listed(items: Iterator[Any], type: Type, lend: bool) -> Pointer:
    (part,) = type._parts
    values = [
        item._value
        if isinstance(item, Prepared) and item._type is part
        else to_value(item, part, lend)
        for item in items
    ]
    return _assemble(type, values)


def _sequence_value(thing: Any, type: SequenceType, lend: bool) -> Pointer:
    """What may be endless is read as the program runs. It may reuse its arrays, so none is lent."""
    if isinstance(thing, LazySequence) and thing._type == type:
        return thing._value
    items = _items(thing, type, "an iterable")
    if isinstance(thing, list | tuple | np.ndarray) or _length(thing) <= MOST_LISTED_ELEMENTS:
        return _listed(items, type, lend)
    return iterable_value(PythonIterable(thing, items, partial(to_value, type=type.element)))


def _members_value(thing: Any, type: FederatedType, lend: bool) -> Pointer:
    items = _items(thing, type, "a list with each client's value")
    if _length(thing) == math.inf:
        raise DataError(
            f"expected a list with each client's value for {type}, but found "
            f"{thing.__class__.__name__}, which has no length\n"
            "  hint: make a list of it, or use hansa.LazyClients"
        )
    return _listed(items, type, lend)


def to_value(thing: Any, type: Type, lend: bool = False) -> Pointer:
    """The library checks the shapes."""
    if isinstance(thing, Prepared) and not getattr(type, "all_equal", False):
        return thing._as_value(type, lend)
    if isinstance(type, TensorType):
        return tensor_value(_as_array(thing, type), lend)
    if isinstance(type, StructType):
        fields = zip(fields_of(thing, type), type, strict=True)
        return _assemble(type, [to_value(item, part, lend) for item, part in fields])
    if isinstance(type, FederatedType) and type.all_equal:
        return _assemble(type, [to_value(thing, type.member, lend)])
    if isinstance(type, FederatedType):
        return _members_value(thing, type, lend)
    if isinstance(type, SequenceType):
        return _sequence_value(thing, type, lend)
    raise DataError(f"expected {type}, but found {thing.__class__.__name__}")


@dataclass(frozen=True)
class Unpacker:
    """Gives a value from `own` to Python. Arrays are views of it, and so are read-only."""

    # Makes a struct from its names and its items, in place of its type's container.
    pack: Callable[[Names, list[Any]], Any] | None = None
    gives_bytes: bool = False
    # An argument that comes straight back is still its caller's to change, after the call.
    copies_loans: bool = True

    def __call__(self, value: Pointer, type: Type) -> Any:
        if isinstance(type, TensorType):
            return self._array(value)
        if not isinstance(type, StructType | SequenceType | FederatedType):
            raise DataError(f"a value of type {type} cannot be given to Python")
        if isinstance(type, StructType):
            items = list(map(self, items_of(value), type))
            return (self.pack or partial(build, type.python_container))(type.names, items)
        unpack = partial(self, type=type._parts[0])
        if iterable := lib.hansa_value_source(value):
            is_finite = iterable.extent == lib.HANSA_FINITE
            return (
                list(map(unpack, read(value))) if is_finite else LazySequence(value, type, unpack)
            )
        items = list(map(unpack, items_of(value)))
        return items[0] if isinstance(type, FederatedType) and type.all_equal else items

    def _array(self, value: Pointer) -> Any:
        found = ffi.new("HansaShape *")
        data = lib.hansa_value_data(value, found)
        name, shape = _native.decode(found.dtype), ffi.unpack(found.dims, found.rank)
        if name == "str":
            return self._strings(ffi.cast("HansaString *", data), shape)
        dtype = numpy_dtype(name)
        holder = ffi.gc(ffi.cast("char *", data), lambda _: value)
        array = np.frombuffer(ffi.buffer(holder, math.prod(shape) * dtype.itemsize), dtype)
        if self.copies_loans and _address(data) in _loans:
            array = array.copy()
        array.flags.writeable = False
        return array.reshape(shape) if shape else array[0]

    def _strings(self, strings: Pointer, shape: list[int]) -> Any:
        array = np.empty(math.prod(shape), object)
        for index in range(array.size):
            item = ffi.buffer(strings[index].bytes, strings[index].length)[:]
            array[index] = item if self.gives_bytes else item.decode("utf-8", "surrogateescape")
        return array.reshape(shape)[()]


from_value = Unpacker()


def give(thing: Any, type: Type, out: Pointer) -> None:
    """Hands a callback's result over. It is copied, since the callback may reuse its arrays."""
    value = to_value(thing, type)
    out[0] = lib.hansa_value_retain(value)


def type_of(thing: Any) -> Type:
    """As in the language, a bare number is int32 or float32, and a list of them is a tensor."""
    if isinstance(declared := getattr(thing, "type_signature", None), Type):
        return declared
    is_numbers = isinstance(thing, list) and thing and holds_only_numbers(thing)
    if not is_numbers and (found := split(thing)) is not None:
        return StructType(build(container_of(thing), found[0], [type_of(x) for x in found[1]]))
    array = as_numpy(thing)
    if array.dtype.kind == "O" and not all(isinstance(x, str | bytes) for x in array.flat):
        raise DataError(f"{thing.__class__.__name__} has no type; give the function's types")
    if not hasattr(thing, "dtype") and array.dtype.kind in "if":
        is_small = np.all(np.abs(array) < 2**31)
        bare = "float32" if array.dtype.kind == "f" else "int32" if is_small else "int64"
        return TensorType(bare, array.shape)
    return TensorType(array.dtype, array.shape)


def holds_only_numbers(thing: object) -> bool:
    if isinstance(thing, list):
        return all(map(holds_only_numbers, thing))
    return isinstance(thing, int | float)


class Prepared:
    """Something that makes its own value. It may keep one, with the type that it was made for."""

    _type: Type | None = None
    _value: Pointer = NULL

    def _as_value(self, type: Type, lend: bool) -> Pointer:
        raise NotImplementedError


class Made(Prepared):
    """A value that is ready, in a place where Python's data is expected."""

    def __init__(self, value: Pointer) -> None:
        self._value = value

    def _as_value(self, _type: Type, _lend: bool) -> Pointer:
        return self._value
