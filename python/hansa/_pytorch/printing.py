"""`hansa.print` for a PyTorch tensor, which in an imported module prints inside each client."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from hansa._native import NULL, Pointer, check, encode, lib
from hansa._values import as_numpy, tensor_value

_PRINT = "print "
_collected: ContextVar[dict[str, Any] | None] = ContextVar("hansa_prints", default=None)


@contextmanager
def collecting_prints() -> Iterator[dict[str, Any]]:
    """Each becomes a result of the module, so that no export drops it."""
    prints: dict[str, Any] = {}
    token = _collected.set(prints)
    try:
        yield prints
    finally:
        _collected.reset(token)


def print_tensor(tensor: Any, label: str) -> Any:
    if (prints := _collected.get()) is None:
        print(f"{label} = {tensor}" if label else tensor)
    else:
        prints[f"{_PRINT}{len(prints)} {label}"] = tensor.detach().clone()
    return tensor


def label_of(result: str) -> str | None:
    """The label, if a result of that name is to be printed."""
    return result.split(" ", 2)[2] if result.startswith(_PRINT) else None


def show_prints(results: Mapping[str, Any], stage: Pointer = NULL, client: int = 0) -> None:
    for name, x in results.items():
        if (label := label_of(name)) is not None:
            array = as_numpy(x.float() if x.is_floating_point() and x.itemsize < 4 else x)
            check(lib.hansa_stage_print, stage, client, encode(label), tensor_value(array, False))
