"""Sequences that are read only as far as they are needed, in both directions."""

import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from hansa import _native
from hansa._native import NULL, Pointer, check, create, ffi, items_of, lib, own
from hansa._types import Type
from hansa.errors import CancelledError, DataError

# A longer iterable counts as one that may never end, as it does where the library lists one.
MOST_LISTED_ELEMENTS = 1_000_000
# What is kept of an iterator's first elements, so that a program can read them again.
_MOST_KEPT_BYTES = 32 << 20
_BYTES_BESIDE_DATA = 300


class Source:
    """Python's side of an iterable value."""

    extent: int = lib.HANSA_UNKNOWN_EXTENT
    byte_count = 0

    def values(self) -> Iterator[Pointer]:
        """One pass, from the first element."""
        raise NotImplementedError


def _count_bytes(value: Pointer) -> int:
    if lib.hansa_value_kind(value) == lib.HANSA_TENSOR:
        return _BYTES_BESIDE_DATA + 8 * int(lib.hansa_value_count(value))
    items = [] if lib.hansa_value_source(value) else items_of(value)
    return _BYTES_BESIDE_DATA + sum(map(_count_bytes, items))


class PythonIterable(Source):
    """All readers share one pass, since an iterable may give its elements only once.

    Its first elements are kept. A reader that needs one which was not kept starts it again.
    """

    def __init__(self, iterable: Any, first: Iterator[Any], convert: Callable[[Any], Pointer]):
        self._iterable, self._first, self._convert = iterable, first, convert
        self._kept: list[Pointer] = []
        self._kept_bytes = self._read_count = 0
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def _advance(self) -> Pointer | None:
        # A generator that has raised would seem to have ended.
        if self._failure is not None:
            raise self._failure
        try:
            value = next(map(self._convert, self._first), None)
        except BaseException as failure:
            self._failure = failure
            raise
        if value is not None:
            self._read_count += 1
            if self._kept_bytes < _MOST_KEPT_BYTES:
                self._kept.append(value)
                self._kept_bytes += _count_bytes(value)
        return value

    def _again(self, index: int) -> Iterator[Pointer]:
        least = self._read_count
        if (items := iter(self._iterable)) is not self._first:
            for item in itertools.islice(items, index, None):
                yield self._convert(item)
                index += 1
        if index < least:
            raise DataError(
                "a long iterator is read twice, but gives its elements only once\n"
                "  hint: give a list, or an object whose __iter__ starts again"
            )

    def values(self) -> Iterator[Pointer]:
        for index in itertools.count():
            with self._lock:
                # One that starts late starts afresh, in case each pass has an order of its own.
                if len(self._kept) < self._read_count and (
                    index == 0 or len(self._kept) <= index < self._read_count
                ):
                    break
                value = self._kept[index] if index < len(self._kept) else self._advance()
            if value is None:
                return
            yield value
        yield from self._again(index)


def _open(state: Pointer, out: Pointer, error: Pointer) -> int:
    def start() -> None:
        out[0] = _native.lend(_native.lent(state).values())

    return _native.guard(start, error)


def _next(iterator: Pointer, out: Pointer, error: Pointer) -> int:
    def advance() -> None:
        value = next(_native.lent(iterator), None)
        out[0] = NULL if value is None else lib.hansa_value_retain(value)

    return _native.guard(advance, error)


_opener = _native.callback("HansaStatus(void *, void **, HansaError *)", _open)
_advancer = _native.callback("HansaStatus(void *, HansaValue **, HansaError *)", _next)


def iterable_value(source: Source) -> Pointer:
    iterable = ffi.new("HansaIterable *", {"extent": source.extent})
    iterable.struct_size, iterable.byte_count = ffi.sizeof(iterable[0]), source.byte_count
    iterable.open, iterable.next = _opener, _advancer
    iterable.close = iterable.release = _native.end_loan
    iterable.state = _native.lend(source)
    return own(create(lib.hansa_value_iterable, iterable))


def source_of(value: Pointer) -> Source | None:
    """What `iterable_value` was given, if that made the value."""
    iterable = lib.hansa_value_source(value)
    return _native.lent(iterable.state) if iterable and iterable.open == _opener else None


def read(value: Pointer) -> Iterator[Pointer]:
    """The elements of an iterable value. Inside a call that has been cancelled, it raises."""
    iterable = lib.hansa_value_source(value)
    iterator, out = create(iterable.open, iterable.state), ffi.new("HansaValue **")
    try:
        while not lib.hansa_is_cancelled(lib.hansa_cancellation()):
            check(iterable.next, iterator, out)
            if not out[0]:
                return
            yield own(out[0])
        raise CancelledError("the computation was cancelled")
    finally:
        if iterable.close:
            iterable.close(iterator)


class LazySequence:
    """A sequence that may never end. Each loop over it starts from its first element."""

    def __init__(self, value: Pointer, type: Type, unpack: Callable[[Pointer], Any]) -> None:
        self._value, self._type, self._unpack = value, type, unpack

    def __iter__(self) -> Iterator[Any]:
        return map(self._unpack, read(self._value))
