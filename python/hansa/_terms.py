"""Python objects as the terms of a trace, and back."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import hansa
from hansa import _native
from hansa._containers import Layout, Names, container_of, split
from hansa._native import NULL, Pointer, decode, encode, ffi, lib, texts
from hansa._trace import Trace
from hansa._types import Placement, StructType, TensorType, Type, dtype_name, numpy_dtype
from hansa._values import LENT_FROM_BYTES, as_numpy, tensor_value
from hansa.errors import ProgramError

# An object with one of these methods is a model, a layer, an optimizer or the like.
_MARKS_OF_A_PART = ("init", "create", "wrap")
# How many arguments a function of *arguments can be given by the library.
_MOST_EXTRA_ARGUMENTS = 16
_LONG_LIST = 1000


class Traceable:
    """Something that makes its own term."""

    def _as_term(self, trace: Trace) -> tuple[Pointer, Layout | None]:
        raise NotImplementedError


class _LongTexts(list[str]):
    """A list such as a task's classes. Unless it is changed, it goes back as the same term."""

    def __init__(self, trace: Trace, term: Pointer, texts: list[str]) -> None:
        super().__init__(texts)
        self._trace, self._term, self._texts = trace, term, texts

    def term_in(self, trace: Trace) -> Pointer | None:
        return self._term if trace is self._trace and self == self._texts else None


def _emit(state: Pointer, builder: Pointer, terms: Pointer) -> Pointer:
    trace, function, parameters = ffi.from_handle(state)
    try:
        given = [(each, terms[index]) for index, each in enumerate(parameters)]
        count = next((index for index, (_, term) in enumerate(given) if not term), len(given))
        with trace.running():
            arguments = [from_term(trace, term) for _, term in given[:count]]
            keywords = {name: from_term(trace, term) for name, term in given[count:] if term}
            return to_term(trace, function(*arguments, **keywords))
    except BaseException as exception:
        trace.failure = exception
        return NULL


_emitter = _native.callback("HansaEmitter", _emit)


def positional_parameters(function: Callable[..., Any]) -> tuple[list[str], int]:
    """Their names, and how many have no default."""
    if isinstance(function, np.ufunc):
        return [f"x{index}" for index in range(function.nin)], function.nin
    names, required = [], 0
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_POSITIONAL:
            names += [f"{each.name}{index}" for index in range(_MOST_EXTRA_ARGUMENTS)]
        elif each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            names.append(each.name)
            required += each.default is each.empty
    return names, required


def _function_term(trace: Trace, function: Callable[..., Any]) -> Pointer:
    names, required = positional_parameters(function)
    state = ffi.new_handle((trace, function, names))
    trace.kept.append(state)
    arguments = texts(names), len(names), len(names) - required, _emitter, state
    return trace.step(lib.hansa_term_function, *arguments)


def is_part(thing: object) -> bool:
    return any(inspect.isroutine(getattr(thing, name, None)) for name in _MARKS_OF_A_PART)


def methods_of(thing: object) -> Mapping[str, Any]:
    found = {name: inspect.getattr_static(thing, name, None) for name in dir(thing)}
    return {
        name: getattr(thing, name)
        for name, member in found.items()
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, Traceable))
    }


def container_term(
    trace: Trace, container: type, names: Names, items: Sequence[Any]
) -> tuple[Pointer, Layout]:
    converted = [convert(trace, item) for item in items]
    terms = [term for term, _ in converted]
    layout = Layout(container, names, tuple(child for _, child in converted))
    if issubclass(container, list):
        return trace.step(lib.hansa_term_list, terms, len(terms)), layout
    return trace.struct(terms, names), layout


def parameter_term(trace: Trace, thing: Any, name: str) -> Pointer:
    if trace.lent is not None and (isinstance(thing, np.ndarray) or hasattr(thing, "detach")):
        trace.lent[id(thing)] = thing
    value = tensor_value(as_numpy(thing), lend=True)
    return trace.step(lib.hansa_term_parameter, encode(name), value)


def _array_term(trace: Trace, thing: Any) -> Pointer:
    array = as_numpy(thing)
    if trace.lent is not None and array.nbytes >= LENT_FROM_BYTES and array.dtype.kind in "biufV":
        return parameter_term(trace, thing, "array")
    return trace.step(lib.hansa_term_value, tensor_value(array, lend=False))


def _constant_term(trace: Trace, thing: Any) -> Pointer:
    if isinstance(thing, bool):
        return trace.step(lib.hansa_term_bool, thing)
    if isinstance(thing, int):
        if not -(2**63) <= thing < 2**63:
            raise ProgramError(f"{thing} is too large for an int64; write it as a float")
        return trace.step(lib.hansa_term_integer, thing)
    if isinstance(thing, float):
        return trace.step(lib.hansa_term_float, thing)
    if isinstance(thing, str):
        return trace.step(lib.hansa_term_text, encode(thing))
    if isinstance(thing, Placement):
        return trace.call(trace.named("placement"), [_constant_term(trace, thing.name)])
    if isinstance(thing, np.dtype | type):
        return trace.named(dtype_name(thing))
    if isinstance(thing, bytes) or hasattr(thing, "__array__"):
        return _array_term(trace, thing)
    if callable(thing):
        return _function_term(trace, thing)
    raise ProgramError(
        f"a computation cannot hold {type(thing).__name__}\n"
        "  hint: use numbers, arrays, and dicts, tuples or dataclasses of those"
    )


def convert(trace: Trace, thing: Any) -> tuple[Pointer, Layout | None]:
    if isinstance(thing, Traceable):
        return thing._as_term(trace)
    if isinstance(thing, _LongTexts) and (term := thing.term_in(trace)) is not None:
        return term, None
    if thing is None or (not isinstance(thing, dict) and is_part(thing)):
        thing = () if thing is None else methods_of(thing)
    if (found := split(thing)) is not None:
        return container_term(trace, container_of(thing), *found)
    return _constant_term(trace, thing), None


def to_term(trace: Trace, thing: Any) -> Pointer:
    term, layout = convert(trace, thing)
    trace.remember(layout)
    return term


def from_typed_term(trace: Trace, term: Pointer, type: Type) -> Any:
    if not isinstance(type, StructType):
        return (hansa.Tensor if isinstance(type, TensorType) else hansa.Value)(trace, term, type)
    items = [
        from_typed_term(trace, trace.step(lib.hansa_term_index, term, to_term(trace, index)), part)
        for index, part in enumerate(type)
    ]
    return hansa._traced.traced_container(type.python_container, type.names, items)


def _from_items(trace: Trace, term: Pointer, info: Pointer) -> Any:
    if term in trace.long_texts:
        return _LongTexts(trace, term, trace.long_texts[term])
    items = [from_term(trace, info.items[index]) for index in range(info.count)]
    is_long = info.kind == lib.HANSA_TERM_LIST and info.count > _LONG_LIST
    if is_long and all(isinstance(item, str) for item in items):
        return _LongTexts(trace, term, trace.long_texts.setdefault(term, items))
    pointers = ffi.unpack(info.names, info.count) if info.names else [NULL] * info.count
    names = tuple(decode(name) if name else None for name in pointers)
    if info.kind == lib.HANSA_TERM_LIST:
        # Sizes stay a plain list, which + joins.
        if all(isinstance(item, int | float) for item in items):
            return items
        return hansa._traced.traced_container(list, names, items)
    layout = trace.recall(names, [layout_of(item) for item in items])
    return hansa._traced.traced_container(layout.container, names, items)


def layout_of(thing: Any) -> Layout | None:
    if isinstance(thing, hansa._traced.Traced):
        return None if thing._type is None else thing._type._layout
    found = None if isinstance(thing, _LongTexts) else split(thing)
    return found and Layout(container_of(thing), found[0], tuple(map(layout_of, found[1])))


def from_term(trace: Trace, term: Pointer) -> Any:
    info = trace.step(lib.hansa_term_info, term)
    match info.kind:
        case lib.HANSA_TERM_INTEGER:
            return info.integer
        case lib.HANSA_TERM_FLOAT:
            return info.real
        case lib.HANSA_TERM_BOOL:
            return bool(info.integer)
        case lib.HANSA_TERM_TEXT:
            return decode(info.text)
        case lib.HANSA_TERM_DTYPE:
            return numpy_dtype(decode(info.text))
        case lib.HANSA_TERM_PLACEMENT:
            return Placement(decode(info.text))
        case lib.HANSA_TERM_STRUCT | lib.HANSA_TERM_LIST:
            return _from_items(trace, term, info)
        case lib.HANSA_TERM_VALUE:
            return from_typed_term(trace, term, trace.dress(info.type))
    return hansa.Value(trace, term, None)


def call(
    trace: Trace, function: Pointer, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    trace.locate()
    terms = [to_term(trace, item) for item in (*arguments, *keywords.values())]
    names = (None,) * len(arguments) + tuple(keywords)
    return from_term(trace, trace.call(function, terms, names if keywords else ()))
