"""A builder while Python code drives it, and the containers that have gone into it."""

import inspect
import linecache
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any, TypeAlias, cast

from hansa._containers import Layout, Names, usual_container
from hansa._native import NULL, Pointer, check, create, encode, ffi, lib, own, runtime, texts
from hansa._types import FunctionType, StructType, Type, wrap_type
from hansa.errors import HansaError, HansaWarning

_PACKAGE = f"{Path(__file__).parent}/"


# Arrays and PyTorch's tensors, by id, for as long as their owner keeps them.
Lent: TypeAlias = "weakref.WeakValueDictionary[int, Any]"


class _Active(threading.local):
    trace: "Trace | None" = None


active = _Active()


def _users_frame() -> tuple[FrameType | None, int]:
    """The innermost frame outside this package, and how far up it is."""
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(text: str) -> None:
    warnings.warn(text, HansaWarning, stacklevel=_users_frame()[1])


def hide_own_frames(exception: BaseException) -> BaseException:
    """A trace nests deeply, so a user's mistake is shown among the user's frames only."""
    entries, entry = [], exception.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    kept = [x for x in entries if not x.tb_frame.f_code.co_filename.startswith(_PACKAGE)]
    if not kept or not (kept[-1] is entries[-1] or isinstance(exception, HansaError)):
        return exception
    shortened = None
    for each in reversed(kept):
        shortened = TracebackType(shortened, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return exception.with_traceback(shortened)


def spell(value: object) -> str:
    """As a flag or a setting is typed."""
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return ",".join(map(spell, cast(Iterable[object], value))) if is_list else str(value)


def spell_settings(settings: Mapping[str, object] | None) -> list[str]:
    return [
        f"{name}={str(value).lower() if isinstance(value, bool) else spell(value)}"
        for name, value in (settings or {}).items()
    ]


class Trace:
    def __init__(self, builder: Pointer, outer: "Trace | None" = None) -> None:
        self.builder = builder
        # The trace that was running when this one began, whose values it may be handed.
        self.outer = outer
        # What a callback raised, which the builder knows only as a failure.
        self.failure: BaseException | None = None
        # The states of callbacks, which must outlive the builder's use of them.
        self.kept: list[object] = []
        # In a job, the arrays that parameters read in place. A job lends every large one, since it
        # ends before its caller can change them. A computation lives on, so it copies them.
        self.lent: Lent | None = None
        # While a model is imported, its layer and that layer's line stand for the running code.
        self.place: tuple[str, str] | None = None
        # Long lists of texts, by their terms, so that each is read only once.
        self.long_texts: dict[Pointer, list[str]] = {}
        self._layouts: dict[object, Layout] = {}
        self._sources: set[str] = set()

    @classmethod
    def open(cls, settings: Mapping[str, object] | None = None) -> "Trace":
        builder = create(lib.hansa_builder_create, runtime, texts(spell_settings(settings)))
        return cls(ffi.gc(builder, lib.hansa_builder_destroy), active.trace)

    @contextmanager
    def running(self) -> Iterator[None]:
        earlier, active.trace = active.trace, self
        try:
            yield
        finally:
            active.trace = earlier

    def step(self, function: Callable[..., Pointer], *arguments: object) -> Pointer:
        term = function(self.builder, *arguments)
        if not term:
            if self.failure is not None:
                raise self.failure
            check(lib.hansa_builder_status, self.builder)
        return term

    def named(self, name: str) -> Pointer:
        return self.step(lib.hansa_term_named, encode(name))

    def struct(self, items: Sequence[Pointer], names: Names) -> Pointer:
        return self.step(lib.hansa_term_struct, items, texts(names), len(items))

    def call(self, function: Pointer, items: Sequence[Pointer], names: Names = ()) -> Pointer:
        pointer_names = texts(names) if names else NULL
        return self.step(lib.hansa_term_call, function, items, pointer_names, len(items))

    def finish(self, function: Pointer) -> Pointer:
        return own(create(lib.hansa_builder_finish, self.builder, function))

    def locate(self) -> None:
        """Points errors at the line of the user's code that is running."""
        if self.place is not None:
            lib.hansa_builder_at(self.builder, *map(encode, self.place), 1)
            return
        frame, _ = _users_frame()
        # A job's own thread has no code of the user's on it.
        if frame is None or frame.f_code.co_filename == threading.__file__:
            return
        name = frame.f_code.co_filename
        text = "" if name in self._sources else "".join(linecache.getlines(name))
        self._sources.add(name)
        lib.hansa_builder_at(self.builder, encode(name), encode(text), frame.f_lineno)

    def remember(self, layout: Layout | None) -> None:
        """The library keeps no containers, so a struct gets the latest one with the same names."""
        if layout is not None:
            for child in layout.children:
                self.remember(child)
            if layout.container is not FunctionType:
                self._layouts[layout.skeleton] = layout

    def recall(self, names: Names, children: Sequence[Layout | None]) -> Layout:
        usual = Layout(usual_container(names), names, tuple(children))
        return self._layouts.get(usual.skeleton, usual)

    def dress(self, pointer: Pointer) -> Any:
        """The type, with the containers that its structs are known by."""
        return wrap_type(pointer, self._layout_for(wrap_type(pointer)))

    def _layout_for(self, type: Type) -> Layout | None:
        children = [self._layout_for(part) for part in type._parts]
        if isinstance(type, StructType):
            return self.recall(type.names, children)
        if isinstance(type, FunctionType):
            return Layout(FunctionType, (), tuple(children))
        return children[0] if children else None
