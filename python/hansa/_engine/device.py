"""One of PyTorch's devices: which it is, how much may be done on it at once, and what it holds."""

import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from hansa.errors import SystemRefusedError, UsageError

HOST = torch.device("cpu")
# A CPU gains nothing from a group that outgrows its caches. A fixed size also fixes the bits.
_HOST_BUDGET = 16 * 2**20
_BUDGET_IF_UNKNOWN = 2**30
# A group's memory is an estimate, so it aims at this share of what is free. So do stored rows.
_SHARE_OF_FREE = 1 / 3


@dataclass
class Constant:
    """It keeps the host's tensor, whose address names it."""

    original: Any
    tensor: Any


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def is_out_of_memory(error: BaseException) -> bool:
    """Only some devices raise a class of its own for that."""
    said = str(error) if isinstance(error, RuntimeError) else ""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in said for words in ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    )


@contextmanager
def default_modes() -> Iterator[None]:
    """Sets aside whatever the user has switched on around the call."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device() != HOST:
            stack.enter_context(HOST)
        yield


def _find(name: str) -> Any:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(
            f"PyTorch has no device {name!r}\n  hint: name one as it does, such as cpu or cuda:0"
        ) from None
    if device.type == "cuda" and device.index is None:
        rank = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
        return torch.device("cuda", rank % max(torch.cuda.device_count(), 1))
    return HOST if device.type == "cpu" else device


class Device:
    def __init__(self, name: str, is_narrow: bool = False, thread_count: int = 0) -> None:
        self.target, self.is_narrow, self._thread_count = _find(name), is_narrow, thread_count
        self.is_host = self.target == HOST
        # The bytes that a group of clients may take. Running out of memory lowers the limit.
        self.budget = 0
        self._limit = float("inf")
        self._constants: weakref.WeakValueDictionary[Any, Constant] = weakref.WeakValueDictionary()
        # Columns of stored rows, by table and column: see columns.py.
        self.columns: dict[tuple[int, int], Any] = {}
        # Whatever else keeps memory only for speed's sake. Each has `clear` and `byte_count`.
        self.caches: weakref.WeakSet[Any] = weakref.WeakSet()
        # Whether such things may be kept.
        self.has_room = not self.is_host
        self._check_present()
        # glibc gives the system back any block larger than the largest that it has yet freed, up
        # to 32 MB. Each step's tensors would then be faulted in anew, which takes half the time.
        torch.empty(31 * 2**20, dtype=torch.uint8)

    def _check_present(self) -> None:
        try:
            with self.running():
                torch.zeros(1, device=self.target).cpu()
        except Exception as error:
            cause = first_line(error)
            raise SystemRefusedError(
                f"PyTorch {torch.__version__} cannot use the device {str(self.target)!r}: "
                f"{cause[:300]}\n  hint: check the driver and PyTorch's build, or use the CPU"
            ) from error

    def cached_bytes(self) -> int:
        return sum(cache.byte_count for cache in self.caches)

    def spare_bytes(self) -> int:
        """What one more use may take."""
        if self.is_host:
            return _HOST_BUDGET
        if self.target.type != "cuda":
            return _BUDGET_IF_UNKNOWN
        cuda, target = torch.cuda, self.target
        cached = cuda.memory_reserved(target) - cuda.memory_allocated(target) - self.cached_bytes()
        return int(_SHARE_OF_FREE * (cuda.mem_get_info(target)[0] + cached))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds the engine's work, on whichever thread does it."""
        with ExitStack() as stack:
            stack.enter_context(default_modes())
            if self._thread_count not in (0, threads := torch.get_num_threads()):
                stack.callback(torch.set_num_threads, threads)
                torch.set_num_threads(self._thread_count)
            if self.target.type == "cuda":
                stack.enter_context(torch.cuda.device(self.target))
            self.budget = int(min(self.spare_bytes(), self._limit))
            yield

    def lower_budget(self, byte_count: int) -> None:
        self.budget = self._limit = byte_count
        for cache in self.caches:
            cache.clear()

    def keep_nothing(self) -> bool:
        """Gives whether that is news. Rows then come from the host as they are used."""
        had_room, self.columns, self.has_room = self.has_room, {}, False
        self.lower_budget(0)
        return had_room

    def put(self, tensor: Any) -> Any:
        return tensor if self.is_host else tensor.to(self.target, non_blocking=True)

    def constant(self, tensor: Any, twin: Any = None) -> Constant:
        """A frozen weight is copied once, for all that hold on to the result.

        A twin has the same values, and spares that copy if it is here already.
        """
        key = tensor.data_ptr(), tensor.shape, tensor.dtype
        if (found := self._constants.get(key)) is None:
            is_here = twin is not None and (twin.device, twin.dtype) == (self.target, tensor.dtype)
            found = self._constants[key] = Constant(tensor, twin if is_here else self.put(tensor))
        return found
