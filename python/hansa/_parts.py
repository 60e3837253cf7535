"""Tasks, models, algorithms, optimizers and aggregators written in Python, as a job's modules."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from hansa import library
from hansa._computation import operation
from hansa._data import is_path
from hansa._job import Job
from hansa._terms import from_term, is_part, methods_of, to_term
from hansa._trace import active
from hansa._traced import Value
from hansa.errors import UsageError


def is_torch_module(thing: object) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module)


def pytorch_bridge() -> Any:
    """It is loaded only on demand, since it imports PyTorch."""
    return importlib.import_module("hansa._pytorch.training")


def _has(part: Any, *members: str) -> bool:
    return any(operation("has_field")(part, member) for member in members)


def _is_function(part: Any) -> bool:
    # A module of the language is a Value too, and has one of its kind's members.
    return isinstance(part, Value) and not _has(part, "create", "init", "wrap", "for_clients")


def _as_model(part: Any) -> Any:
    if _is_function(part):
        return {"create": part}
    return part if _has(part, "create") else {"create": lambda example, outputs: part}


def _as_aggregator(part: Any) -> Any:
    return library.aggregators.plain(part) if _is_function(part) else part


def _as_optimizer(part: Any) -> Any:
    return part if _has(part, "client", "server") else {"client": part, "server": part}


_SHAPERS: dict[str, Callable[[Any], Any]] = {
    "task": lambda part: part,
    "model": _as_model,
    "algorithm": lambda part: part,
    "client_optimizer": _as_optimizer,
    "server_optimizer": _as_optimizer,
    "aggregator": _as_aggregator,
}


def _make_module(keyword: str, part: Any) -> Any:
    assert active.trace is not None
    if keyword == "task" and not isinstance(part, Value) and is_part(part):
        # Other parts have only functions, so their attributes are their own business.
        values = [name for name in ("inputs", "labels", "defaults") if hasattr(part, name)]
        part = {**methods_of(part), **{name: getattr(part, name) for name in values}}
    return _SHAPERS[keyword](from_term(active.trace, to_term(active.trace, part)))


def attach_parts(job: Job, options: dict[str, Any]) -> None:
    """Replaces each part that is no name or path with the name that it is attached by."""
    for keyword in _SHAPERS:
        chosen = options.get(keyword)
        if chosen is None:
            continue
        names = list(chosen) if isinstance(chosen, list | tuple) else [chosen]
        for index, part in enumerate(names):
            if getattr(part, "__module__", "").startswith("torch.optim"):
                raise UsageError(
                    f"{keyword} cannot be one of PyTorch's; name one of Hansa's, such as "
                    f'{keyword}="adam", which `hansa show` lists with their settings'
                )
            if isinstance(part, type):
                raise UsageError(f"{keyword} is the class {part.__name__}; pass an instance of it")
            if not is_path(part):
                names[index] = f"<{keyword} {index + 1}>" if len(names) > 1 else f"<{keyword}>"
                job.attach_module(names[index], functools.partial(_make_module, keyword, part))
        options[keyword] = names
