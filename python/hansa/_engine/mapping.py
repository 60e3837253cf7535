"""torch.vmap for a flat list of tensors.

torch.vmap walks its arguments and results as trees, which takes longer than a small group's
kernels. These are the calls that it then makes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._C import _functorch

# The first call loads the rules for operations that are made of others.
torch.vmap(torch.neg)(torch.zeros(1))


def map_members(
    function: Callable[..., Sequence[Any]],
    tensors: Sequence[Any],
    are_stacked: Sequence[bool],
    gives_stacked: Sequence[bool] | None = None,
    may_draw: bool = True,
) -> list[Any]:
    """Some tensor is stacked. By default every result is, and each member draws its own numbers."""
    count = len(tensors[are_stacked.index(True)])
    level = _functorch._vmap_increment_nesting(count, "different" if may_draw else "error")
    try:
        pairs = zip(tensors, are_stacked, strict=True)
        results = function(
            *(
                _functorch._add_batch_dim(x, 0, level) if is_stacked else x
                for x, is_stacked in pairs
            )
        )
        return [
            _functorch._remove_batch_dim(x, level, count, 0)
            if gives_stacked is None or gives_stacked[at]
            else x
            for at, x in enumerate(results)
        ]
    finally:
        _functorch._vmap_decrement_nesting()


def are_mapped(*tensors: Any) -> bool:
    return all(map(_functorch.is_batchedtensor, tensors))


def _stack_of(x: Any) -> Any:
    stack, axis = _functorch.get_unwrapped(x), _functorch.maybe_get_bdim(x)
    return stack.movedim(axis, 0) if axis else stack


def on_stacks(function: Callable[..., Any], *tensors: Any) -> Any:
    """Calls it once on mapped tensors, each with the members as its first axis."""
    found = function(*map(_stack_of, tensors))
    return _functorch._add_batch_dim(found, 0, _functorch.maybe_get_level(tensors[0]))


def on_all_rows(function: Callable[[Any], Any], x: Any) -> Any:
    """Gives a function of the last axis the rows of all the members at once, as a matrix."""
    if are_mapped(x):
        return on_stacks(partial(on_all_rows, function), x)
    return function(x.reshape(-1, x.shape[-1])).reshape(x.shape)


def holds_for_all(condition: Any) -> bool:
    """Whether it is true throughout, for every member. On any device but a CPU, this would wait."""
    return bool((_stack_of(condition) if are_mapped(condition) else condition).all())
