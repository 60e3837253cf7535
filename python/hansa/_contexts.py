"""Execution contexts, which run the computations that are called outside a trace."""

import asyncio
import inspect
import json
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hansa import _native
from hansa._native import NULL, Pointer, create, ffi, lib, own, runtime
from hansa._progress import show_line
from hansa._trace import warn
from hansa._types import Placement
from hansa._values import from_value, to_value
from hansa.errors import UsageError

if TYPE_CHECKING:
    from hansa._computation import Computation

_Self = TypeVar("_Self", bound="Context")
# Python handles Ctrl-C only between waits.
_WAIT_SECONDS = 0.05

_installed: ContextVar[tuple["Context", ...]] = ContextVar("hansa_contexts", default=())


class _Messages:
    """What the library's threads have said, until the caller's thread shows it."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.printed: deque[str] = deque()

    def show_printed(self) -> None:
        with suppress(IndexError):  # another caller may take the last line first
            while self.printed:
                show_line(self.printed.popleft())


def _note_warning(state: Pointer, message: Pointer) -> None:
    ffi.from_handle(state).warnings.append(_native.decode(message))


def _note_print(state: Pointer, line: Pointer) -> None:
    ffi.from_handle(state).printed.append(_native.decode(line))


_warn = _native.callback("void(void *, const char *)", _note_warning)
_print = _native.callback("void(void *, const char *)", _note_print)


class Context:
    """Runs computations. Inside `with context:`, it runs this thread's or asyncio task's calls.

    docs/executors.md describes the options. A limit of 0 means no limit.
    """

    def __init__(
        self,
        *,
        stack: str = "compiled",
        default_num_clients: int = 0,
        num_clients: int = 0,
        max_fanout: int = 0,
        subrounds: int = 0,
        clients_per_thread: int = 0,
        max_concurrent_computation_calls: int = 0,
        max_attempts: int = 12,
        caching: bool = False,
        sizing: bool = False,
        cardinalities: Mapping[Placement, int | Sequence[int]] | None = None,
    ) -> None:
        counts = {
            "default_num_clients": default_num_clients,
            "num_clients": num_clients,
            "max_fanout": max_fanout,
            "subrounds": subrounds,
            "clients_per_thread": clients_per_thread,
            "max_concurrent_computation_calls": max_concurrent_computation_calls,
            "max_attempts": max_attempts,
        }
        for name, count in counts.items():
            if count < 0:
                raise UsageError(f"{name} cannot be {count}")
        self._messages = _Messages()
        self._caching = caching
        options = ffi.new("HansaContextOptions *", {**counts, "caching": caching, "sizing": sizing})
        options.struct_size, options.warn, options.print = ffi.sizeof(options[0]), _warn, _print
        options.stack, options.state = self._kept = (
            ffi.new("char[]", _native.encode(stack)),
            ffi.new_handle(self._messages),
        )
        sizes = [f"{at}={np.asarray(size).tolist()}" for at, size in (cardinalities or {}).items()]
        options.cardinalities = self._cardinalities = _native.texts(sizes)
        pointer = ffi.cast("HansaContext *", create(lib.hansa_context_create, runtime, options))
        self._pointer = ffi.gc(pointer, lib.hansa_context_destroy)

    def invoke(self, computation: "Computation", arguments: Sequence[Any]) -> Any:
        """Runs a computation, with one argument for each of its parameters."""
        raise NotImplementedError

    def sizes(self) -> Any:
        """With `sizing`, what has been broadcast and aggregated so far, and how many bits."""
        return json.loads(_native.take_text(create(lib.hansa_sizes, self._pointer, NULL)))

    def __enter__(self: _Self) -> _Self:
        _installed.set((*_installed.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _installed.set(_installed.get()[:-1])

    @contextmanager
    def _calling(
        self, computation: "Computation", arguments: Sequence[Any], lend: bool
    ) -> Iterator[Pointer]:
        parameter = computation.type_signature.parameter
        packed = arguments[0] if len(arguments) == 1 else tuple(arguments)
        argument = NULL if parameter is None else to_value(packed, parameter, lend)
        call = create(lib.hansa_call_start, self._pointer, computation._value, argument, NULL)
        try:
            yield call
        finally:
            lib.hansa_call_release(call)
            self._messages.show_printed()
            while self._messages.warnings:
                warn(self._messages.warnings.pop(0))


class SyncContext(Context):
    """A context that waits for each call, with the GIL released. Ctrl-C stops the call."""

    def invoke(self, computation: "Computation", arguments: Sequence[Any]) -> Any:
        return from_value(self._run(computation, arguments), computation.type_signature.result)

    def _run(self, computation: "Computation", arguments: Sequence[Any]) -> Pointer:
        # A cache, or a sequence that is mapped lazily, would read the arrays after the call.
        lends = not (self._caching or computation.type_signature.result._has_sequence)
        with self._calling(computation, arguments, lends) as call:
            while not lib.hansa_call_wait(call, _WAIT_SECONDS):
                self._messages.show_printed()
            return own(create(lib.hansa_call_result, call))


class AsyncContext(Context):
    """A context whose calls give awaitables and accept them. Calls overlap and can be cancelled."""

    async def invoke(self, computation: "Computation", arguments: Sequence[Any]) -> Any:
        ready = [await item if inspect.isawaitable(item) else item for item in arguments]
        return from_value(await self._run(computation, ready), computation.type_signature.result)

    async def _run(self, computation: "Computation", arguments: Sequence[Any]) -> Pointer:
        # Other tasks could change the arrays meanwhile.
        with self._calling(computation, arguments, lend=False) as call:
            began = time.monotonic()
            while not lib.hansa_call_wait(call, 0):
                self._messages.show_printed()
                # Looking less often as time goes by makes a call at most a tenth late.
                await asyncio.sleep(min((time.monotonic() - began) / 10, _WAIT_SECONDS))
            return own(create(lib.hansa_call_result, call))


_default: Context = SyncContext()


def set_default_context(context: Context) -> None:
    """Sets the context of all threads, wherever no `with` has chosen another."""
    global _default
    _default = context


def current_context() -> Context:
    return (_default, *_installed.get())[-1]
