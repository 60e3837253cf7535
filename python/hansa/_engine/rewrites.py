"""A plan's instructions, and general rewrites that spare them passes over memory."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from hansa._engine.listing import Step
from hansa._engine.table import Call, Kernel, TwoSteps

_SIGNS = {"add": 1, "subtract": -1}


@dataclass(frozen=True)
class Instruction:
    step: Step
    call: Call
    kernel: Kernel
    check: Kernel | None
    reads: Sequence[int]
    result: int
    # The slots that nothing reads afterwards.
    last_reads: Collection[int] = ()


def prune(instructions: Sequence[Instruction], outputs: Collection[int]) -> list[Instruction]:
    """Drops those of which only the shape is needed, and finds each slot's last read."""
    needed, kept = set(outputs), []
    for each in reversed(instructions):
        if each.result in needed:
            kept.append(replace(each, last_reads=set(each.reads) - needed))
            needed.update(each.reads)
    return kept[::-1]


def _fuse_products(
    instructions: Sequence[Instruction], outputs: Collection[int]
) -> list[Instruction]:
    """x + a * b and x - a * b each become one operation, as in an optimizer's step."""
    readers = Counter([*outputs, *(slot for each in instructions for slot in each.reads)])
    products = {
        each.result: each
        for each in instructions
        if each.step.operation == "multiply" and readers[each.result] == 1
        if each.call.result.dtype in ("float32", "float64")
    }

    def fused(each: Instruction) -> Instruction:
        if each.step.operation not in _SIGNS or (product := products.get(each.reads[1])) is None:
            return each
        kernel = partial(torch.addcmul, value=_SIGNS[each.step.operation])
        return replace(each, kernel=kernel, reads=[each.reads[0], *product.reads])

    return list(map(fused, instructions))


def _share_work(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """An operation and its gradient each start from the same work, which is then done once."""
    # Its slot is below 0, since the listing has none for it.
    done: dict[tuple[Any, ...], int] = {}
    for each in instructions:
        if not isinstance(shared := each.kernel, TwoSteps):
            yield each
            continue
        reads = each.reads[: shared.read_count]
        if (key := (shared.name, *reads)) not in done:
            done[key] = -1 - each.result
            yield replace(each, kernel=shared.start, reads=reads, result=done[key])
        yield replace(each, kernel=shared.finish, check=None, reads=[done[key], *each.reads])


def rewrite(instructions: Sequence[Instruction], outputs: Collection[int]) -> list[Instruction]:
    return prune(list(_share_work(_fuse_products(instructions, outputs))), outputs)
