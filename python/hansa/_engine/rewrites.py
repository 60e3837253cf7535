"""A plan's instructions, and general rewrites that spare them passes over memory."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from hansa._engine.listing import Step
from hansa._engine.table import Call, Kernel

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


def rewrite(instructions: Sequence[Instruction], outputs: Collection[int]) -> list[Instruction]:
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

    return prune(list(map(fused, instructions)), outputs)
