"""Softmax and its cross-entropy, over the last axis."""

from functools import partial
from typing import Any

import torch

from hansa._engine.mapping import on_all_rows
from hansa._engine.operations.calls import all_below, clamped, is_short_on_cpu
from hansa._engine.table import Call, Kernel, TwoSteps, tensor_operation


def _class_count(call: Call) -> int:
    count: int = call.operands[0].sizes[-1]
    return count


def _check_labels(call: Call) -> Kernel:
    count = _class_count(call)
    return lambda _logits, labels, *_: all_below(labels, count)


def _over_classes(call: Call, function: Any) -> Kernel:
    """With few classes, PyTorch fills its vectors only if they are the first axis."""
    if 0 in call.operands[0].sizes or not is_short_on_cpu(call, _class_count(call)):
        return partial(function, dim=-1)
    return partial(on_all_rows, lambda rows: function(rows.T, 0).T)


@tensor_operation("softmax")
def _softmax(call: Call) -> Kernel:
    return _over_classes(call, torch.softmax)


def _from_logarithms(call: Call, finish: Kernel) -> Kernel:
    count, log_softmax = _class_count(call), _over_classes(call, torch.log_softmax)

    def start(logits: Any, labels: Any) -> Any:
        return log_softmax(logits), clamped(labels, count).unsqueeze(-1)

    return TwoSteps("log_softmax", 2, start, finish)


@tensor_operation("softmax_cross_entropy", check=_check_labels)
def _cross_entropy(call: Call) -> Kernel:
    return _from_logarithms(call, lambda found, *_: -found[0].gather(-1, found[1]).squeeze(-1))


@tensor_operation("softmax_cross_entropy_gradient", check=_check_labels)
def _cross_entropy_gradient(call: Call) -> Kernel:
    classes = torch.arange(_class_count(call), device=call.device)

    def gradient(found: Any, logits: Any, _: Any, cotangent: Any) -> Any:
        return (found[0].exp() - (found[1] == classes).to(logits.dtype)) * cotangent.unsqueeze(-1)

    return _from_logarithms(call, gradient)
