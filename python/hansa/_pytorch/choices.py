"""What a user has asked for, or given, besides the module."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from hansa._pytorch.objective import LABEL_NAMES, Objective, parameters_of
from hansa.errors import UsageError

_USUAL_BATCH_SIZE = 32


@dataclass
class Choices:
    objective: Objective
    batch_size: int
    # Whether Hansa chooses the task, and may so replace its loss.
    chooses_task: bool
    # Weights that are not trained, although they have requires_grad.
    frozen: Collection[str] = ()
    # Whether x came from Python, and so is in PyTorch's layout.
    is_own_layout: bool = True
    # Whether x held integers, if that is known.
    has_integers: bool | None = None
    is_language_model: bool = False
    # Whether the module is given a row at a time, in training too.
    takes_one_row: bool = False
    # Whether the user's loss will see each row on its own, as privacy for examples requires.
    needs_rows_apart: bool = False
    # Whether the clients run at sites or workers.
    is_remote: bool = False
    engine: str | None = None


def _of_batch(function: Any) -> Any:
    """One of PyTorch's own losses takes the label, and not the batch."""
    if not isinstance(function, torch.nn.modules.loss._Loss):
        return function

    def apply(outputs: Any, batch: Any) -> Any:
        y = batch[next((name for name in LABEL_NAMES if name in batch), "y")]
        if getattr(outputs, "ndim", 0) == y.ndim + 1 and outputs.shape[-1] == 1:
            y = y.unsqueeze(-1).to(outputs.dtype)
        return function(outputs, y)

    return apply


def _check_functions(loss: Any, metrics: Any) -> None:
    if loss is not None and (not callable(loss) or isinstance(loss, type)):
        raise UsageError("loss is a function of (outputs, batch) that gives each example's loss")
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise UsageError('metrics is a dict of functions of (outputs, batch), such as {"error": f}')
    for name in metrics:
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII) or name in ("loss", "examples"):
            raise UsageError(
                f"a metric cannot be called {name!r}\n"
                "  hint: use letters, digits and _, and a name other than loss and examples"
            )


def take_choices(module: Any, options: dict[str, Any]) -> Choices:
    """Takes the loss and the metrics from the options."""
    loss, metrics = options.pop("loss", None), options.pop("metrics", None) or {}
    _check_functions(loss, metrics)
    objective = Objective(
        loss=_of_batch(loss),
        metrics={name: _of_batch(metric) for name, metric in metrics.items()},
        options={"use_cache": False} if "use_cache" in parameters_of(module) else {},
    )
    size = str(options.get("batch_size"))
    batch_size = int(size) if size.isdecimal() and int(size) > 0 else _USUAL_BATCH_SIZE
    choices = Choices(objective, batch_size, chooses_task=options.get("task") is None)
    choices.needs_rows_apart = loss is not None and options.get("privacy_unit") == "example"
    choices.is_remote = any(options.get(x) is not None for x in ("hub", "workers"))
    choices.engine = options.get("engine")
    return choices
