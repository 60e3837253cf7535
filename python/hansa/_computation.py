"""Computations, and the decorators that trace Python functions into them."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias, overload

import numpy as np

import hansa
from hansa import _native
from hansa._containers import Layout, split
from hansa._contexts import current_context
from hansa._native import NULL, Pointer, create, ffi, lib, own, runtime, texts
from hansa._terms import (
    Traceable,
    call,
    convert,
    from_term,
    from_typed_term,
    parameter_term,
    positional_parameters,
)
from hansa._trace import Trace, active, hide_own_frames, spell_settings
from hansa._traced import CapturedError, Traced, Value
from hansa._types import FunctionType, StructType, Type, TypeSpec, to_type, wrap_type
from hansa._values import Prepared, type_of
from hansa.errors import ProgramError

Settings: TypeAlias = Mapping[str, object] | None
Function: TypeAlias = Callable[..., Any]


class Computation(Traceable, Prepared):
    """A typed program. Calling it runs it in the current context or, in a trace, records a call."""

    def __init__(
        self, value: Pointer, layout: Layout | None = None, parameters: Sequence[str] | None = None
    ) -> None:
        self._value, self._parameters = value, parameters
        # The types of its parameter and its result.
        self.type_signature: FunctionType = wrap_type(lib.hansa_value_signature(value), layout)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        ordered = self._bind(arguments, keywords)
        if (trace := active.trace) is None:
            return current_context().invoke(self, ordered)
        term, layout = self._as_term(trace)
        trace.locate()
        result = trace.call(term, [convert(trace, item)[0] for item in ordered])
        trace.remember(layout)
        return from_term(trace, result)

    def _bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        parameter = self.type_signature.parameter
        if not keywords and len(arguments) == (parameter is not None):
            return arguments
        fields = parameter.names if isinstance(parameter, StructType) else ()
        names = self._parameters or fields
        rest = names[len(arguments) :]
        if len(arguments) + len(keywords) != len(names) or set(rest) != set(keywords) or not names:
            given = ", ".join([*["_"] * len(arguments), *(f"{name}=_" for name in keywords)])
            raise ProgramError(f"a computation of type {self.type_signature} cannot take ({given})")
        ordered = [*arguments, *(keywords[str(name)] for name in rest)]
        return ordered if self._parameters or len(ordered) > 1 else [tuple(ordered)]

    def serialize(self) -> bytes:
        """Gives the bytes of federated_language's Computation message, for `hansa.deserialize`."""
        out, length = ffi.new("char **"), ffi.new("size_t *")
        arguments = runtime, self._value, NULL, lib.HANSA_PROTOBUF, out, length
        _native.check(lib.hansa_value_encode, *arguments)
        try:
            return bytes(ffi.buffer(out[0], length[0]))
        finally:
            lib.hansa_free(out[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .pb file, for `hansa.load` and for `hansa run`, `check` and `compile`.

        Any parameters of NAME.pb go beside it, in NAME.parameters.safetensors.
        """
        _native.check(lib.hansa_program_save, runtime, self._value, _native.encode(os.fspath(path)))

    def __repr__(self) -> str:
        return f"<hansa.Computation {self.type_signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.serialize(), self.type_signature._layout, self._parameters)

    def _as_term(self, trace: Trace) -> tuple[Pointer, Layout | None]:
        return trace.step(lib.hansa_term_value, self._value), self.type_signature._layout

    def _as_value(self, type: Type, lend: bool) -> Pointer:
        return self._value


def _restore(data: bytes, layout: Layout | None, parameters: Sequence[str] | None) -> Computation:
    return Computation(hansa.deserialize(data)._value, layout, parameters)


def load(
    path: str | os.PathLike[str], function: str | None = None, settings: Settings = None
) -> Computation:
    """Reads a computation from a .hansa file, a .pb file or a form's folder.

    `function` names the entry point, if there are several.
    """
    name = NULL if function is None else _native.encode(function)
    arguments = _native.encode(os.fspath(path)), name, texts(spell_settings(settings))
    return Computation(own(create(lib.hansa_program_load, runtime, *arguments)))


class Signature:
    """How a function's parameters make up one type."""

    def __init__(self, function: Function, specs: Sequence[TypeSpec]) -> None:
        names, required = positional_parameters(function)
        types = [to_type(spec) for spec in specs]
        self.type = types[0] if len(types) == 1 else None
        count = len(types)
        if isinstance(self.type, StructType) and required > 1:
            count = len(self.type)
        if not required <= count <= len(names):
            raise ProgramError(
                f"{_name_of(function)} has {required} parameter(s), but is given {count} type(s)"
            )
        self.names = names[:count]
        if len(types) > 1:
            self.type = StructType(dict(zip(self.names, types, strict=True)))

    def unpack(self, argument: Any) -> Sequence[Any]:
        if len(self.names) < 2:
            return [argument][: len(self.names)]
        return (split(argument) or ((), list(argument)))[1]


def _name_of(function: Function) -> str:
    return getattr(function, "__name__", "the function")


def _check_is_local(function: Function, type: Type | None, what: str) -> None:
    if type is not None and type._is_placed:
        raise ProgramError(
            f"{_name_of(function)} is local, so its {what} cannot have a placement, as {type} has\n"
            "  hint: use hansa.federated_computation, or give it to hansa.federated_map"
        )


def _refuse_function_parameter(function: Function, found: object) -> NoReturn:
    raise ProgramError(
        f"{_name_of(function)} is local, so it cannot take a function, as in {found}\n"
        "  hint: use hansa.federated_computation, or a Python function with no decorator"
    )


def _check_local_parameter(function: Function, type: Type | None) -> None:
    _check_is_local(function, type, "parameter")
    if type is not None and type._has_function:
        _refuse_function_parameter(function, type)


def _check_local_arguments(function: Function, thing: Any) -> None:
    if isinstance(thing, Traced) and thing._type is not None:
        _check_local_parameter(function, thing._type)
    elif (found := split(thing)) is not None:
        for item in found[1]:
            _check_local_arguments(function, item)
    elif callable(thing) and not isinstance(thing, type):
        _refuse_function_parameter(function, repr(thing))


def _trace_lambda(
    trace: Trace, function: Function, signature: Signature, is_local: bool
) -> tuple[Pointer, FunctionType]:
    parameter = signature.type
    if is_local:
        _check_local_parameter(function, parameter)
    term = trace.step(lib.hansa_term_open, NULL if parameter is None else parameter._pointer)
    result = NULL
    try:
        with trace.running():
            argument = None if parameter is None else from_typed_term(trace, term, parameter)
            result, layout = convert(trace, function(*signature.unpack(argument)))
    finally:
        closed = lib.hansa_term_close(trace.builder, result)
    # A list of numbers has become a tensor, so the layout is matched with the type again.
    trace.remember(layout)
    found = trace.dress(trace.step(lib.hansa_term_info, closed).type)
    if is_local:
        _check_is_local(function, found.result, "result")
    return closed, FunctionType(parameter, found.result)


def _trace_alone(
    function: Function, signature: Signature, is_local: bool, settings: Settings
) -> Computation:
    trace = Trace.open(settings)
    try:
        trace.remember(None if signature.type is None else signature.type._layout)
        term, type = _trace_lambda(trace, function, signature, is_local)
        return Computation(trace.finish(term), type._layout, signature.names)
    except Exception as exception:
        hide_own_frames(exception)
        raise
    finally:
        trace.kept.clear()


def _trace(
    function: Function, specs: Sequence[TypeSpec], is_local: bool, settings: Settings
) -> Any:
    signature = Signature(function, specs)
    try:
        computation = _trace_alone(function, signature, is_local, settings)
    except CapturedError:
        if (outer := active.trace) is None or settings:
            raise ProgramError("a computation with settings cannot use outer values") from None
        return Value(outer, *_trace_lambda(outer, function, signature, is_local))
    return functools.update_wrapper(computation, function, updated=())


def _generic(function: Function, is_local: bool, settings: Settings) -> Function:
    @functools.lru_cache(maxsize=64)
    def specialise(types: tuple[Type, ...], _layouts: object) -> Any:
        return _trace(function, types, is_local, settings)

    @functools.wraps(function)
    def generic(*arguments: Any, **keywords: Any) -> Any:
        if active.trace is not None and not settings:
            if is_local:
                _check_local_arguments(function, [arguments, keywords])
            return function(*arguments, **keywords)
        bound = inspect.signature(function).bind(*arguments, **keywords)
        if bound.kwargs:
            raise ProgramError(f"give {', '.join(bound.kwargs)} and those before it by position")
        types = tuple(map(type_of, bound.args))
        return specialise(types, tuple(type._layout for type in types))(*bound.args)

    return generic


def _decorate(arguments: Sequence[Any], is_local: bool, settings: Settings) -> Any:
    if not arguments or isinstance(arguments[0], type) or not callable(arguments[0]):
        return lambda function: _decorate([function, *arguments], is_local, settings)
    function, *specs = arguments
    if not specs and positional_parameters(function)[1] > 0:
        return _generic(function, is_local, settings)
    return _trace(function, specs, is_local, settings)


class _Tracer(Protocol):
    """How a type checker should see the two decorators."""

    @overload
    def __call__(
        self,
        *types: Type | str | type | np.dtype[Any] | Mapping[str, Any] | Sequence[Any],
        settings: Settings = None,
    ) -> Callable[[Function], Computation]: ...
    @overload
    def __call__(
        self, function: Function, /, *types: Any, settings: Settings = None
    ) -> Computation: ...
    @overload
    def __call__(self, *types: Any, settings: Settings = None) -> Any: ...


def _tracer(function: Function) -> _Tracer:
    return function


@_tracer
def federated_computation(*types: Any, settings: Settings = None) -> Any:
    """Traces a function into a Computation, given a type for each parameter.

    It is a decorator, or takes the function first. With no types, the function is traced for those
    of each call. `settings` change those of the library's modules, as --set does.
    """
    return _decorate(types, False, settings)


@_tracer
def local_computation(*types: Any, settings: Settings = None) -> Any:
    """Like `federated_computation`, for a function that runs in one place.

    It has no placements, and takes no function.
    """
    return _decorate(types, True, settings)


def run_now(function: Function, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls a function that needs a trace. Outside one, it is run on the arguments as constants."""
    if active.trace is not None:
        return function(*arguments, **keywords)
    return _trace(lambda: function(*arguments, **keywords), (), False, None)()


def operation(name: str) -> Function:
    """Any operation or built-in function of the language, with the language's own parameters."""

    def record(*arguments: Any, **keywords: Any) -> Any:
        assert active.trace is not None
        return call(active.trace, active.trace.named(name), arguments, keywords)

    return lambda *arguments, **keywords: run_now(record, arguments, keywords)


def parameter(array: Any, name: str = "array") -> Any:
    """Makes an array a frozen constant of the computation or the model that is being traced.

    It is read in place, and is saved and sent apart from the program. So the array must not change
    while the program exists.
    """
    if (trace := active.trace) is None:
        raise ProgramError(
            "a parameter exists only inside a computation or a model\n"
            "  hint: call hansa.parameter in the function that uses the array"
        )
    trace.locate()
    return from_term(trace, parameter_term(trace, array, name))
