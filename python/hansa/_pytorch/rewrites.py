"""Stand-ins for some of PyTorch's functions, which export better and give the same."""

from typing import Any

import torch
from torch.nn import functional

_library = torch.library.Library("hansa", "FRAGMENT")
# Decomposed, it would keep the logarithm of every class's probability.
_library.define("cross_entropy(Tensor logits, Tensor classes) -> Tensor")
_library.impl(
    "cross_entropy",
    lambda logits, classes: functional.cross_entropy(logits, classes, reduction="none"),
    "CompositeExplicitAutograd",
)
torch.library.register_fake(
    "hansa::cross_entropy", lambda logits, classes: logits.new_empty(classes.shape)
)


def _cross_entropy(logits: Any, labels: Any, **options: Any) -> Any:
    has_more = any(options[name] is not None for name in ("weight", "size_average", "reduce"))
    if has_more or options["label_smoothing"] or labels.is_floating_point() or logits.ndim < 2:
        return functional.cross_entropy(logits, labels, **options)
    counts = labels != options["ignore_index"]
    losses = torch.where(counts, torch.ops.hansa.cross_entropy(logits, labels * counts), 0)
    if options["reduction"] == "none":
        return losses
    return losses.sum() if options["reduction"] == "sum" else losses.sum() / counts.sum()


def _embedding_bag(ids: Any, table: Any, **options: Any) -> Any:
    """Bags of one size need no offsets, which would make their sizes depend on the data."""
    if options["offsets"] is not None or options["max_norm"] or options["scale_grad_by_freq"]:
        return functional.embedding_bag(ids, table, **options)
    padding, weights = options["padding_idx"], options["per_sample_weights"]
    counts = (ids != (-1 if padding is None else padding % len(table)))[..., None]
    rows = functional.embedding(ids, table)
    if options["mode"] == "max":
        return rows.masked_fill(~counts, -torch.inf).max(1).values.masked_fill(~counts.any(1), 0)
    total = (rows * (counts if weights is None else counts * weights[..., None])).sum(1)
    return total / counts.sum(1).clamp(min=1) if options["mode"] == "mean" else total


REWRITES: dict[Any, Any] = {
    functional.cross_entropy: _cross_entropy,
    functional.embedding_bag: _embedding_bag,
}


def cumulative_batch_norm(layer: Any, x: Any) -> Any:
    """With momentum=None, PyTorch reads the count of batches as a Python number."""
    mean, variance = torch.zeros_like(layer.running_mean), torch.ones_like(layer.running_var)
    found = torch.nn.functional.batch_norm(
        x, mean, variance, layer.weight, layer.bias, True, 1.0, layer.eps
    )
    count = layer.num_batches_tracked.add_(1)
    layer.running_mean.add_((mean - layer.running_mean) / count)
    layer.running_var.add_((variance - layer.running_var) / count)
    return found
