"""Python code as opaque leaves of a program."""

import contextlib
import functools
import threading
import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from hansa import _native
from hansa._computation import Computation, Function, Signature
from hansa._containers import Layout
from hansa._native import NULL, Pointer, create, ffi, lib, own, runtime
from hansa._terms import Traceable
from hansa._trace import Trace
from hansa._types import FunctionType, Type, TypeSpec, to_type, wrap_type
from hansa._values import Unpacker, give
from hansa.errors import ProgramError

if TYPE_CHECKING:
    from hansa._job import Job

# Runs on a value, or on NULL if there is no parameter, and writes a value to the second.
Runner: TypeAlias = Callable[[Pointer, Pointer], None]
# Gives the runner for a leaf's name, payload and type, or None if it does not know the name.
Resolver: TypeAlias = Callable[[str, bytes, Type], Runner | None]

_NAME = "hansa.python"
_unpack = Unpacker(copies_loans=False)
# By payload, so that a program that is serialised and read again in this process still runs.
_runners: "weakref.WeakValueDictionary[bytes, Runner]" = weakref.WeakValueDictionary()


def _run_external(state: Pointer, argument: Pointer, out: Pointer, error: Pointer) -> int:
    value = own(lib.hansa_value_retain(argument)) if argument else NULL
    return _native.guard(lambda: _native.lent(state)(value, out), error)


_run = _native.callback(
    "HansaStatus(void *, HansaValue *, HansaValue **, HansaError *)", _run_external
)


def _attach(external: Pointer, runner: Runner) -> None:
    external.run, external.release, external.state = _run, _native.end_loan, _native.lend(runner)


def _resolve_external(state: Pointer, external: Pointer, type: Pointer, error: Pointer) -> int:
    def resolve() -> None:
        name = _native.decode(external.name)
        payload = ffi.buffer(external.payload.bytes, external.payload.length)[:]
        if (runner := ffi.from_handle(state)(name, payload, wrap_type(type))) is not None:
            _attach(external, runner)

    return _native.guard(resolve, error)


_resolve = _native.callback("HansaResolver", _resolve_external)


def decode_program(data: bytes, resolver: Resolver) -> Computation:
    def resolve(name: str, payload: bytes, type: Type) -> Runner | None:
        return _runners.get(payload) if name == _NAME else resolver(name, payload, type)

    arguments = ffi.from_buffer(data), len(data), _resolve, ffi.new_handle(resolve)
    return Computation(own(create(lib.hansa_program_decode, runtime, *arguments)))


def attach_resolver(job: "Job", resolver: Resolver) -> None:
    """For a worker. Its callers never reach this process's own external functions."""
    job.check(lib.hansa_job_attach_resolver, runtime, _resolve, job.keep(resolver))


def deserialize(data: Any) -> Computation:
    """The reverse of `Computation.serialize`, from bytes or from a protobuf message.

    An external function runs only in its own process.
    """
    data = data.SerializeToString() if hasattr(data, "SerializeToString") else data
    return decode_program(data, lambda *_: None)


class External(Traceable):
    """A Python function as a leaf. A saved program knows it by its name alone."""

    def __init__(
        self,
        name: str,
        function: Function,
        types: Sequence[TypeSpec],
        result: TypeSpec,
        *,
        pure: bool = False,
        concurrent: bool = True,
    ) -> None:
        self.signature = signature = Signature(function, types)
        self.type = type = FunctionType(signature.type, to_type(result))
        lock = contextlib.nullcontext() if concurrent else threading.RLock()

        def runner(value: Pointer, out: Pointer) -> None:
            argument = None if signature.type is None else _unpack(value, signature.type)
            with lock:
                give(function(*signature.unpack(argument)), type.result, out)

        self._payload, self._runner, self._is_pure = name.encode(), runner, pure
        _runners[self._payload] = runner

    def _as_term(self, trace: Trace) -> tuple[Pointer, Layout | None]:
        kept = ffi.new("char[]", _NAME.encode()), ffi.from_buffer(self._payload)
        external = ffi.new("HansaExternal *", {"name": kept[0], "payload": (kept[1], len(kept[1]))})
        external.struct_size, external.pure = ffi.sizeof(external[0]), self._is_pure
        _attach(external, self._runner)
        return trace.step(lib.hansa_term_external, external, self.type._pointer), self.type._layout

    def computation(self) -> Computation:
        trace, parameter = Trace.open(), self.type.parameter
        function, layout = self._as_term(trace)
        argument = trace.step(
            lib.hansa_term_open, NULL if parameter is None else parameter._pointer
        )
        result = trace.call(function, [] if parameter is None else [argument])
        value = trace.finish(trace.step(lib.hansa_term_close, result))
        return Computation(value, layout, self.signature.names)


def external_function(
    *types: TypeSpec, result: TypeSpec, pure: bool = False, concurrent: bool = False
) -> Callable[[Function], Computation]:
    """A decorator that lets a program call any Python code, such as PyTorch's or JAX's.

    The function is given read-only NumPy arrays, and may give back any library's arrays. It
    is called for one client at a time unless it is `concurrent`. If it is `pure`, it may be cached.
    """

    def decorate(function: Function) -> Computation:
        name = f"{getattr(function, '__name__', '')} {uuid.uuid4()}"
        external = External(name, function, types, result, pure=pure, concurrent=concurrent)
        if external.type._is_placed:
            raise ProgramError(
                "an external function runs in one place, so it cannot have the type "
                f"{external.type}\n  hint: give it to hansa.federated_map"
            )
        computation = external.computation()
        functools.update_wrapper(computation, function, updated=())
        return computation

    return decorate
