"""The engine as a job is lent it. PyTorch is imported only if the job opens it."""

import gc
import importlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from hansa import _native
from hansa._native import Pointer, ffi, lib
from hansa.errors import HansaError, SystemRefusedError


class LentEngine:
    def __init__(self, ask_caller: Callable[[Any], Any] = lambda errand: errand()) -> None:
        """`ask_caller` does the work on the user's own thread, or gives None after Ctrl-C.

        A second thread would get a second team of OpenMP's, and both would then wake slowly.
        """
        self._ask_caller = ask_caller
        # Set once a module turns out to be one that only this engine can run.
        self.is_needed = False
        # External functions that work on the device, by payload: see operations/host.py.
        self.functions: dict[bytes, Any] = {}
        # Set once it is open.
        self.device: Any = None
        self._name = ffi.NULL
        # A tree of executors runs several stages at once, which one device would not speed up.
        self._lock = threading.Lock()
        self._handle = ffi.new_handle(self)
        self._pointer = ffi.new("HansaEngine *", [*_CALLBACKS, self._handle])

    def lend_to(self, job: Pointer) -> None:
        lib.hansa_job_lend_engine(job, self._pointer)

    def close(self) -> None:
        """Frees the device's memory."""
        for function in self.functions.values():
            function.close()
        is_scarce = self.device is not None and not self.device.is_host
        self.device, self.functions, self._ask_caller = None, {}, lambda _: None
        if is_scarce:
            # Plans refer to themselves, and a GPU that is short of memory starts no collection.
            gc.collect()

    def _open(self, name: Pointer, is_narrow: bool, thread_count: int, out: Pointer) -> None:
        try:
            importlib.import_module("torch")
        except ImportError as error:
            raise SystemRefusedError(
                f"the PyTorch engine needs PyTorch, which cannot be imported: {error}\n"
                "  hint: install it with `pip install torch`, or use the native engine"
            ) from error
        device = importlib.import_module("hansa._engine.device").Device
        self.device = device(_native.decode(name) if name else "cpu", is_narrow, thread_count)
        out[0] = self._name = ffi.new("char[]", str(self.device.target).encode())

    def _run(self, stage: Pointer, compiled: Pointer, shared: Pointer, client_count: int) -> None:
        with self.device.running():
            if not compiled[0]:
                runner = importlib.import_module("hansa._engine.runner").Runner
                compiled[0] = _native.lend(runner(stage, self.device, self.functions))
            _native.lent(compiled[0]).run(shared, client_count)


def _is_needed(state: Pointer) -> bool:
    return bool(ffi.from_handle(state).is_needed)


def _serve(work: Callable[..., None], state: Pointer, *arguments: Any) -> int:
    engine, (*given, error) = ffi.from_handle(state), arguments

    def errand() -> int:
        try:
            work(engine, *given)
        except HansaError as failure:
            # It stays text, since a command line or a coordinator may be the reader.
            error.message = str(failure).encode("utf-8", "replace")[: len(error.message) - 1]
            return _native.status_of(failure)
        except Exception as exception:
            return _native.send_back(exception, error)
        return int(lib.HANSA_OK)

    with engine._lock:
        status: int | None = engine._ask_caller(errand)
    if status is None:
        error.message = b"the computation was cancelled"
    return int(lib.HANSA_CANCELLED) if status is None else status


_TYPES = {name: field.type for name, field in ffi.typeof("HansaEngine").fields}
_CALLBACKS = (
    _native.callback(_TYPES["is_needed"], _is_needed),
    _native.callback(_TYPES["open"], partial(_serve, LentEngine._open)),
    _native.callback(_TYPES["run"], partial(_serve, LentEngine._run)),
    _native.end_loan,
)
