"""Chooses the task that says which of the data's columns are a module's inputs and labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa import library
from hansa._pytorch.choices import Choices
from hansa._pytorch.fitting import Fitting, Request
from hansa._pytorch.objective import LABEL_NAMES, parameters_of
from hansa._trace import warn
from hansa.errors import DataError, UsageError

# Float32 holds every integer below this.
_EXACT_INTEGERS = 2**24
_DTYPES = {"f": np.float32, "b": np.bool_, "i": np.int64, "u": np.int64}


def _no_loss(data: Any) -> Any:
    """The module's own takes its place."""
    return {"outputs": 1, "loss": lambda outputs, y: outputs}


def task_of(
    inputs: Mapping[str, Any], labels: Mapping[str, Any], choices: Choices, create: Any = _no_loss
) -> dict[str, Any]:
    """Such examples may be large, and a loss may compare them, so a test takes no more at once."""
    rows = 1 if choices.takes_one_row else choices.batch_size
    task = {"inputs": inputs, "create": create, "test_rows": rows}
    return task | ({"labels": labels} if labels else {})


def listed(names: Any) -> list[str]:
    if isinstance(names, str):
        return names.split(",")
    return [] if names is None else [str(name) for name in names]


def _encoding(array: NDArray[Any]) -> Any:
    return np.int32 if array.dtype == np.int32 else _DTYPES.get(array.dtype.kind, "class")


def _suits_features(x: NDArray[Any]) -> bool:
    """Features are float32."""
    if x.dtype.kind not in "iu" or x.size == 0:
        return True
    return max(int(x.max()), -int(x.min())) < _EXACT_INTEGERS


def _warn_of_lost_digits(arrays: Mapping[str, NDArray[Any]]) -> None:
    for name, x in arrays.items():
        if x.dtype == np.float64 and x.size > 0 and max(x.max(), -x.min()) > _EXACT_INTEGERS:
            warn(
                f"{name} has numbers over {_EXACT_INTEGERS:,}, which float32 rounds by 1 or more; "
                "subtract an origin first, or give them as integers"
            )


def _sort_columns(
    arrays: Mapping[str, NDArray[Any]], parameters: Sequence[str], named: Sequence[str]
) -> tuple[list[str], list[str], list[str]]:
    """Gives the inputs, the labels, and the other columns of numbers."""
    if missing := [name for name in named if name not in arrays]:
        raise DataError(f"there is no column {missing[0]!r}; there are {', '.join(arrays)}")
    labels = [name for name in named or LABEL_NAMES if name in arrays]
    rest = [name for name in arrays if name not in labels]
    inputs = [name for name in parameters if name in rest] or (["x"] if "x" in rest else rest)
    others = [name for name in rest if name not in inputs and arrays[name].dtype.kind in _DTYPES]
    if not inputs:
        raise DataError(f"the columns {', '.join(arrays)} are all labels, so none is an input")
    return (inputs, others, []) if not labels and len(others) == 1 else (inputs, labels, others)


def _usual_task(module: Any, inputs: Mapping[str, Any], y: NDArray[Any], choices: Choices) -> str:
    """Whole numbers may be classes or counts, which the number of the module's outputs settles."""
    if y.dtype.kind not in "iuf" or len(np.unique(y)) == 2:
        return "classification"
    is_features = len(inputs) == 1 and _suits_features(*inputs.values())
    rows = {n: x[:2].astype(np.float32 if is_features else _encoding(x)) for n, x in inputs.items()}
    _, output = Fitting(Request(rows, list(rows)), choices).find_input(module)
    return "classification" if output.shape[1:].numel() > 1 else "regression"


def _loss_for_places(module: Any, name: str, y: NDArray[Any]) -> Any:
    """For a label of several numbers. None leaves it to the cross-entropy at each place."""
    if name in parameters_of(module) and hasattr(module, "config"):
        # A language model of Transformers shifts its labels itself.
        return lambda outputs, batch: outputs["loss"]
    if y.dtype.kind in "iu":
        return None
    if np.isin(y, (0, 1)).all():
        raise UsageError(
            f"{name} has several numbers for each example, and all are 0 or 1\n"
            "  hint: for one-hot classes, give y.argmax(1); for several labels, "
            'task="multi-label"; and for a mask, a loss= of your own'
        )
    return lambda outputs, batch: (outputs.reshape(batch[name].shape) - batch[name]).square()


def task_for_arrays(
    module: Any, given: Mapping[str, NDArray[Any]], named: Sequence[str], choices: Choices
) -> Any:
    """Gives a task, or the name of one, or None to leave it to the label."""
    objective = choices.objective
    arrays = {n: x for n, x in given.items() if n != "client" and not n.startswith("test_")}
    inputs, labels, others = _sort_columns(arrays, list(parameters_of(module)), named)
    _warn_of_lost_digits({name: arrays[name] for name in inputs + labels + others})
    choices.has_integers = arrays[inputs[0]].dtype.kind in "iu"
    encodings = {name: _encoding(arrays[name]) for name in inputs}
    if len(inputs) == 1 and _suits_features(arrays[inputs[0]]):
        encodings[inputs[0]] = "features"
    if objective.loss is not None:
        return task_of(encodings, {n: _encoding(arrays[n]) for n in labels + others}, choices)
    if len(labels) != 1:
        raise UsageError(
            f"the module's inputs are {', '.join(inputs)}, and it needs one label besides\n"
            "  hint: name that column y, or give label=, or a loss= that takes the whole batch"
        )
    label, y = labels[0], arrays[labels[0]]
    more = {name: _encoding(arrays[name]) for name in others if objective.metrics}
    if y.size > len(y):
        objective.loss = _loss_for_places(module, label, y)
        return task_of(encodings, {label: _encoding(y), **more}, choices)
    name = _usual_task(module, {name: arrays[name] for name in inputs}, y, choices)
    if encodings.get("x") == "features" and label == "y" and not more:
        return name if y.dtype.kind in "iu" else None
    usual = library.load(name)
    return task_of(encodings, {label: usual.labels.y, **more}, choices, usual.create)
