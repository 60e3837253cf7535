"""Softmax and its cross-entropy, over the last axis."""

from functools import partial
from typing import Any

import torch

from hansa._engine.operations.calls import all_below, clamped, is_short_on_cpu
from hansa._engine.table import Call, Kernel, tensor_operation


def _class_count(call: Call) -> int:
    count: int = call.operands[0].sizes[-1]
    return count


def _check_labels(call: Call) -> Kernel:
    count = _class_count(call)
    return lambda _logits, labels, *_: all_below(labels, count)


def _softmax_in_steps(logits: Any) -> Any:
    weights = (logits - logits.amax(-1, True)).exp()
    return weights / weights.sum(-1, True)


def _log_softmax_in_steps(logits: Any) -> Any:
    shifted = logits - logits.amax(-1, True)
    return shifted - shifted.exp().sum(-1, True).log()


@tensor_operation("softmax")
def _softmax(call: Call) -> Kernel:
    is_short = is_short_on_cpu(call, _class_count(call))
    return _softmax_in_steps if is_short else partial(torch.softmax, dim=-1)


@tensor_operation("softmax_cross_entropy", check=_check_labels)
def _cross_entropy(call: Call) -> Kernel:
    count = _class_count(call)
    is_short = is_short_on_cpu(call, count)
    log_softmax = _log_softmax_in_steps if is_short else partial(torch.log_softmax, dim=-1)

    def losses(logits: Any, labels: Any) -> Any:
        return -log_softmax(logits).gather(-1, clamped(labels, count).unsqueeze(-1)).squeeze(-1)

    return losses


@tensor_operation("softmax_cross_entropy_gradient", check=_check_labels)
def _cross_entropy_gradient(call: Call) -> Kernel:
    classes = torch.arange(_class_count(call), dtype=torch.int32, device=call.device)
    softmax = _softmax(call)

    def gradient(logits: Any, labels: Any, cotangent: Any) -> Any:
        is_label = labels.unsqueeze(-1) == classes
        return (softmax(logits) - is_label.to(logits.dtype)) * cotangent.unsqueeze(-1)

    return gradient
