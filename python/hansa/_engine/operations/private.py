"""Differential privacy. The device clips and adds in float64, and every draw is the library's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from hansa._engine.listing import Step
from hansa._engine.operations.sequences import common_rows, totals_by_owner
from hansa._engine.scope import Scope
from hansa._engine.table import holder_of, operation
from hansa._engine.values import Even, Members, Places, Sequences, even_parts, merge, take_all

# It covers the rounding of a norm, as in src/ops/core/private.c.
_MARGIN = 1 + 1e-7


def _clipped(scope: Scope, leaves: Sequence[Even], count: int) -> Iterator[Any]:
    """Each leaf as float64[count, elements]. A member that is not finite gives zeros."""
    put = scope.stage.device.put
    rows = [put(x.stacked(count)).reshape(count, math.prod(x.sizes)) for x in leaves]
    if not rows:
        return
    squares = sum(torch.linalg.vector_norm(x, dim=1, dtype=torch.float64) ** 2 for x in rows)
    norms = torch.sqrt(squares)[:, None]
    scales = 1 / (norms * _MARGIN).clamp(min=1)
    for x in rows:
        yield torch.where(norms.isfinite(), x * scales, 0)


def _draws(scope: Scope, step: Step, key: Even, parameter: Even, lengths: Places) -> Any:
    """That many numbers for each member, end to end."""
    stage, drawn = scope.stage, np.empty(lengths.sum())
    keys, parameters = (stage.on_host(x, scope.count) for x in (key, parameter))
    for each in zip(keys, parameters, np.split(drawn, np.cumsum(lengths)[:-1]), strict=True):
        stage.draw(step, *each)
    return drawn


@operation("private_clip")
def _clip(scope: Scope, _: Step, leaves: list[Even]) -> list[Any]:
    clipped = zip(_clipped(scope, leaves, scope.count), leaves, strict=True)
    whole = [Even(x.reshape(scope.count, *leaf.sizes), True) for x, leaf in clipped]
    return take_all(whole, Members(np.arange(scope.count)))


@operation("private_sum")
def _sum(
    scope: Scope, step: Step, sequence: list[Sequences], deviation: list[Even], key: list[Even]
) -> list[Any]:
    device, owners = scope.stage.device, Members(sequence[0].owners())
    slots = [scope.stage.slots[slot] for slot in step.results]
    widths = [math.prod(slot.sizes) for slot in slots]
    drawn = _draws(scope, step, key[0], deviation[0], np.full(scope.count, sum(widths)))
    totals = device.put(torch.from_numpy(drawn)).reshape(scope.count, sum(widths)).split(widths, 1)
    if count := len(owners.places):
        clipped = zip(totals, _clipped(scope, sequence[0].elements(), count), strict=True)
        index = owners.index(device.target)
        totals = [noise + torch.zeros_like(noise).index_add_(0, index, x) for noise, x in clipped]
    # The last bits of a float64 could tell the noise from the sum.
    whole = [
        Even(x.float().to(holder_of(slot.dtype)).reshape(scope.count, *slot.sizes), True)
        for x, slot in zip(totals, slots, strict=True)
    ]
    return take_all(whole, Members(np.arange(scope.count)))


@operation("private_sample")
def _sample(
    scope: Scope, step: Step, batches: list[Sequences], rate: list[Even], key: list[Even]
) -> list[Any]:
    given = batches[0]
    if (found := common_rows(given.elements(), given.lengths.sum())) is None:
        return scope.call_natively(step, batches, rate, key)
    lengths = totals_by_owner(given, found[0])
    is_taken = _draws(scope, step, key[0], rate[0], lengths)
    taken = Members(np.flatnonzero(is_taken))
    leaves = []
    for rows in found[1]:
        parts = even_parts(rows.take(taken), len(taken.places))
        pieces = [(at, x.regrouped(len(at), (len(at), 1), 0) if len(at) else x) for at, x in parts]
        leaves.append(merge(pieces, len(taken.places)))
    counts = totals_by_owner(Sequences.end_to_end(lengths, ()), is_taken)
    return [Sequences.end_to_end(counts, leaves)]


@operation("discrete_noise", "noise_share")
def _add_discrete_noise(scope: Scope, step: Step, *operands: list[Any]) -> list[Any]:
    """The host adds its noise to zeros, so only the noise crosses."""

    def work(scope: Scope, values: list[Any]) -> list[Any]:
        x, *numbers = values
        zeros = Even(torch.zeros(x.sizes, dtype=torch.int64), False)
        (noise,) = scope.call_natively(step, [zeros], numbers)
        put = scope.stage.device.put
        return [Even(put(x.tensor) + put(noise.tensor), noise.is_stacked)]

    return scope.evenly([x for (x,) in operands], work)
