"""hansa.h through cffi, and how failures cross it in each direction."""

import ctypes
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import cffi

from hansa import errors

Pointer: TypeAlias = Any

_FOLDER = Path(__file__).parent / "native"
_NOT_DECLARATIONS = re.compile(r"#ifdef __cplusplus.*?#endif|^#[^\n]*|HANSA_API ", re.M | re.S)

ffi: Any = cffi.FFI()
for _header in ("hansa.h", "hansa_engine.h"):
    ffi.cdef(_NOT_DECLARATIONS.sub("", (_FOLDER / _header).read_text("utf-8")))
# Given a path, cffi would unload the library at exit, while its threads still run.
ffi.cdef("void *dlopen(const char *, int); char *dlerror(void);")
_loader = ffi.dlopen(None)


def load(name: str, scope: int = ffi.RTLD_LOCAL) -> Any:
    if not (library := _loader.dlopen(bytes(_FOLDER / name), ffi.RTLD_NOW | scope)):
        raise ImportError(ffi.string(_loader.dlerror()).decode())
    return ffi.dlopen(library)


lib: Any = load("libhansa.so")
NULL: Pointer = ffi.NULL

_ERRORS: dict[int, type[Exception]] = {
    lib.HANSA_NO_MEMORY: MemoryError,
    lib.HANSA_USAGE_ERROR: errors.UsageError,
    lib.HANSA_PROGRAM_ERROR: errors.ProgramError,
    lib.HANSA_DATA_ERROR: errors.DataError,
    lib.HANSA_RUN_ERROR: errors.RunError,
    lib.HANSA_SYSTEM_ERROR: errors.SystemRefusedError,
    lib.HANSA_LIMIT_ERROR: errors.LimitError,
    lib.HANSA_CANCELLED: errors.CancelledError,
    lib.HANSA_UNAVAILABLE: errors.UnavailableError,
}

# Exceptions on their way through the library, which carries only a message with their number.
_in_flight: dict[int, BaseException] = {}
_numbers = itertools.count()
_MARK = re.compile(r"Python exception (\d+)")
# Several clients may fail at once, and only one failure comes back.
_MOST_IN_FLIGHT = 64

_allocate_unset = ffi.new_allocator(should_clear_after_alloc=False)
_ERROR = ffi.typeof("HansaError *")
_VALUE = ffi.typeof("HansaValue *")
_SLOT = ffi.typeof("void *[1]")


def encode(text: str) -> bytes:
    if "\0" in text:
        raise errors.UsageError(f"{text!r} has a NUL character, which a name cannot hold")
    return text.encode("utf-8", "surrogateescape")


def decode(pointer: Pointer) -> str:
    text: bytes = ffi.string(pointer)
    return text.decode("utf-8", "surrogateescape")


def texts(items: Sequence[str | None]) -> Pointer:
    """An array of C strings that ends with NULL."""
    kept = [NULL if item is None else ffi.new("char[]", encode(item)) for item in items]
    return ffi.gc(ffi.new("char *[]", [*kept, NULL]), lambda _: kept)


def _exception(status: int, message: str) -> BaseException:
    message = message.removeprefix("error: ")
    mark = _MARK.search(message)
    original = _in_flight.pop(int(mark[1]), None) if mark else None
    if original is None:
        return _ERRORS.get(status, errors.HansaError)(message)
    if (notes := message.partition("\n")[2]) and hasattr(original, "add_note"):
        original.add_note(notes)
    return original


def check(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function whose last parameter is a HansaError."""
    error = _allocate_unset(_ERROR)
    if status := function(*arguments, error):
        raise _exception(status, ffi.string(error.message).decode("utf-8", "replace"))


def create(function: Callable[..., int], *arguments: object) -> Pointer:
    """The same for one that gives a pointer through `out`."""
    out = ffi.new(_SLOT)
    check(function, *arguments, ffi.cast("void *", out))
    return out[0]


def own(value: Pointer) -> Pointer:
    """A pointer that releases the value when it is collected."""
    return ffi.gc(ffi.cast(_VALUE, value), lib.hansa_value_release)


def items_of(value: Pointer) -> list[Pointer]:
    """The fields, the members or the elements of a value that is no iterable."""
    count = lib.hansa_value_count(value)
    return [own(create(lib.hansa_value_item, value, index)) for index in range(count)]


def take_text(pointer: Pointer) -> str:
    text = decode(ffi.cast("char *", pointer))
    lib.hansa_free(pointer)
    return text


def status_of(error: errors.HansaError) -> int:
    kinds = (status for status, kind in _ERRORS.items() if isinstance(error, kind))
    return next(kinds, int(lib.HANSA_RUN_ERROR))


def send_back(exception: BaseException, error: Pointer) -> int:
    """Gives a callback's status. `check` then raises this very exception."""
    number = next(_numbers)
    _in_flight[number] = exception
    _in_flight.pop(number - _MOST_IN_FLIGHT, None)
    error.message = f"Python exception {number}".encode()
    passing = isinstance(exception, errors.UnavailableError)
    return int(lib.HANSA_UNAVAILABLE if passing else lib.HANSA_RUN_ERROR)


class ToldError(Exception):
    """Wraps an error of a callback whose caller is another process, which needs its text."""


def guard(action: Callable[[], object], error: Pointer) -> int:
    """Runs a callback's work, and gives its status. `check` raises what it raised."""
    try:
        action()
    except ToldError as told:
        error.message = str(told).encode("utf-8", "replace")[: ffi.sizeof(error.message) - 1]
        return status_of(told.args[0])
    except BaseException as exception:
        return send_back(exception, error)
    return int(lib.HANSA_OK)


_lent: dict[int, Any] = {}


def lend(thing: object) -> Pointer:
    """A callback's state, which keeps the thing alive until the library calls `end_loan`."""
    number = next(_numbers)
    _lent[number] = thing
    return ffi.cast("void *", number)


def lent(state: Pointer) -> Any:
    return _lent[int(ffi.cast("uintptr_t", state))]


def _end_loan(state: Pointer, lent: dict[int, Any] = _lent, cast: Any = ffi.cast) -> None:
    # The defaults outlive the module's globals, as values do when the interpreter exits.
    del lent[int(cast("uintptr_t", state))]


def callback(kind: Any, function: Callable[..., Any]) -> Pointer:
    """A C function that is never freed, since a value may call it as the interpreter exits."""
    pointer = ffi.callback(kind, function)
    # An exception that escapes even `guard`, as RecursionError can, must not pass for success.
    if ffi.typeof(pointer).result is ffi.typeof("HansaStatus"):
        pointer = ffi.callback(kind, function, error=lib.HANSA_RUN_ERROR)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pointer))
    return pointer


end_loan = callback("HansaRelease", _end_loan)
# It lasts as long as the process, so that it outlives all that is made with it.
runtime = create(lib.hansa_runtime_create, 0)
