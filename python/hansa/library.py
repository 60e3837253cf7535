"""The modules that `hansa show` lists, such as `hansa.library.layers`, for use in traces.

Outside a trace, a member or a call is only written down, and is worked out in each trace that uses
it. So `hansa.library.layers.dense(10)` can be made anywhere.
"""

import os
from collections.abc import Callable
from typing import Any

from hansa._containers import Layout
from hansa._native import NULL, Pointer, encode, lib
from hansa._terms import Traceable, convert, from_term
from hansa._trace import Trace, active

__all__ = ["load"]


class _Deferred(Traceable):
    def __init__(self, name: str, evaluate: Callable[[Trace], Any]) -> None:
        self._name, self._evaluate = name, evaluate

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _when_traced(f"{self._name}.{name}", lambda at: getattr(self._evaluate(at), name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        name = f"{self._name}(...)"
        return _when_traced(name, lambda at: self._evaluate(at)(*arguments, **keywords))

    def __repr__(self) -> str:
        return f"<{self._name}, which has a value only inside a computation>"

    def _as_term(self, trace: Trace) -> tuple[Pointer, Layout | None]:
        with trace.running():
            return convert(trace, self._evaluate(trace))


def _when_traced(name: str, evaluate: Callable[[Trace], Any]) -> Any:
    return _Deferred(name, evaluate) if active.trace is None else evaluate(active.trace)


def load(name: str | os.PathLike[str], source: str | None = None) -> Any:
    """A module of the library, a .hansa or .onnx file, or with `source` a module of that text."""
    arguments = encode(os.fspath(name)), NULL if source is None else encode(source)
    return _Deferred(
        os.fspath(name),
        lambda trace: from_term(trace, trace.step(lib.hansa_term_module, *arguments)),
    )


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return load(name)
