"""Tensor steps that follow one another, made ready for the shapes that they meet."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from hansa._engine.device import HOST, Device
from hansa._engine.graphs import Replayed
from hansa._engine.listing import Step, TensorSlot
from hansa._engine.mapping import map_members
from hansa._engine.packing import MOST_HOST_ELEMENTS
from hansa._engine.rewrites import Instruction, prune, rewrite
from hansa._engine.stage import Stage
from hansa._engine.table import OPERATIONS, Call, Kernel, Shape, TensorEntry, holder_of
from hansa._engine.values import Even, Places


@dataclass
class _Known:
    shape: Shape
    is_stacked: bool
    is_on_host: bool
    constant: Any = None

    @property
    def byte_count(self) -> int:
        return int(math.prod(self.shape.sizes) * holder_of(self.shape.dtype).itemsize)


class _Part:
    """The instructions that run in one place, as a function of tensors."""

    def __init__(
        self,
        all: Sequence[Instruction],
        outputs: Sequence[int],
        known: Mapping[int, _Known],
        to: Any,
        device: Device,
    ) -> None:
        self.instructions, self.outputs, self._to = rewrite(all, outputs), outputs, to
        made = {x.result for x in self.instructions}
        reads = dict.fromkeys(s for x in self.instructions for s in x.reads if s not in made)
        self.inputs = [slot for slot in reads if known[slot].constant is None]
        self._constants = {s: known[s].constant.to(to) for s in reads.keys() - set(self.inputs)}
        self._checks = any(x.check for x in self.instructions)
        self._are_stacked = [known[slot].is_stacked for slot in self.inputs]
        self._gives_stacked = [known[slot].is_stacked for slot in outputs] + [True] * self._checks
        call = self._run_mapped if any(self._are_stacked) else self._run
        self._call = (
            call if to == HOST else Replayed.if_worthwhile(call, device, len(self.instructions))
        )

    def _run_mapped(self, *tensors: Any) -> Sequence[Any]:
        return map_members(self._run, tensors, self._are_stacked, self._gives_stacked)

    def _run(self, *tensors: Any, on_fault: Callable[..., None] | None = None) -> tuple[Any, ...]:
        held = self._constants | dict(zip(self.inputs, tensors, strict=True))
        is_fine = None
        for each in self.instructions:
            operands = [held[slot] for slot in each.reads]
            if each.check is not None:
                found = each.check(*operands)
                if on_fault is not None and not found:
                    on_fault(each, operands)
                is_fine = found if is_fine is None else is_fine & found
            held[each.result] = each.kernel(*operands)
            for slot in each.last_reads:
                del held[slot]
        return *(held[slot] for slot in self.outputs), *[is_fine] * self._checks

    def run(self, stage: Stage, clients: Places, held: dict[int, Any]) -> None:
        def fail(instruction: Instruction, tensors: Sequence[Any]) -> None:
            _fail_natively(stage, clients, instruction, tensors)

        tensors = [held[slot] for slot in self.inputs]
        if not stage.device.is_host:
            tensors = [x.to(self._to, non_blocking=True) for x in tensors]
        found = self._run(*tensors, on_fault=fail) if stage.is_careful else self._call(*tensors)
        held.update(zip(self.outputs, found, strict=False))
        if self._checks:
            stage.note_checks(found[-1].all())


def _fail_natively(
    stage: Stage, clients: Places, instruction: Instruction, tensors: Sequence[Any]
) -> None:
    """The native engine has the words for what is wrong, and the place in the source."""
    values, slots, given = [], [], iter(tensors)
    for operand, shape in zip(instruction.step.operands, instruction.call.operands, strict=True):
        dtype = "int64" if operand.kind == "integers" else shape.dtype
        if operand.kind == "integers":
            tensor = torch.tensor(shape, dtype=torch.int64)
        elif operand.kind == "like":
            tensor = torch.zeros(shape.sizes, dtype=holder_of(dtype))
        else:
            # The first of two steps lacks the later operands, which have no part in a fault.
            tensor = next(given, torch.zeros(shape.sizes, dtype=holder_of(dtype)))
        values.append(Even(tensor, False))
        slots.append(TensorSlot(dtype, None))
    stage.call_natively(instruction.step, clients, values, slots)


@dataclass
class _Tracer:
    """Follows shapes through the steps. What is small and comes from the host stays there."""

    stage: Stage
    known: dict[int, _Known]
    instructions: list[Instruction] = field(default_factory=list)

    def add(self, step: Step) -> None:
        device, known, entry = self.stage.device, self.known, OPERATIONS[step.operation]
        assert isinstance(entry, TensorEntry)
        operands = [
            x.content if x.kind == "integers" else known[x.content[0]].shape for x in step.operands
        ]
        result = self.stage.result_shape(step, [known[slot].shape.sizes for slot in step.reads])
        reads = [x.content[0] for x in step.operands if x.kind == "values"]
        given = [known[slot] for slot in reads]
        is_small = math.prod(result.sizes) <= MOST_HOST_ELEMENTS
        is_on_host = is_small and all(x.is_on_host for x in given)
        call = Call(
            tuple(operands), result, HOST if is_on_host else device.target, device.is_narrow
        )
        kernel: Kernel = entry.prepare(call)
        made = known[step.results[0]] = _Known(result, any(x.is_stacked for x in given), is_on_host)
        if is_on_host and entry.check is None and all(x.constant is not None for x in given):
            made.constant = kernel(*(x.constant for x in given))
        else:
            check = entry.check and entry.check(call)
            self.instructions.append(Instruction(step, call, kernel, check, reads, step.results[0]))


def _peak_bytes(instructions: Sequence[Instruction], known: Mapping[int, _Known]) -> int:
    held: dict[int, int] = {}
    total = peak = 0
    for each in instructions:
        made = known.get(each.result) or known[each.reads[0]]
        held[each.result] = made.byte_count * made.is_stacked
        total += held[each.result]
        peak = max(peak, total)
        total -= sum(held.get(slot, 0) for slot in each.last_reads)
    return peak


class Plan:
    def __init__(
        self, stage: Stage, steps: Sequence[Step], given: Mapping[int, Even], outputs: Sequence[int]
    ) -> None:
        known = {
            slot: _Known(
                Shape(stage.slots[slot].dtype, x.sizes),
                x.is_stacked,
                x.device == HOST,
                x.tensor if stage.slots[slot].is_constant else None,
            )
            for slot, x in given.items()
        }
        tracer = _Tracer(stage, known)
        for step in steps:
            tracer.add(step)
        self._known, self._outputs = known, outputs
        live = prune(tracer.instructions, outputs)
        places = [stage.device.target] if stage.device.is_host else [stage.device.target, HOST]
        self._parts: list[_Part] = []
        wanted = list(outputs)
        for place in places:
            if own := [x for x in live if x.call.device == place]:
                made = [x.result for x in own if x.result in wanted]
                self._parts.insert(0, _Part(own, made, known, place, stage.device))
                wanted += self._parts[0].inputs
        self._inputs = [slot for slot in dict.fromkeys(wanted) if slot in given]
        # What each member needs while the plan runs.
        self.byte_count = sum(_peak_bytes(part.instructions, known) for part in self._parts)

    def run(self, stage: Stage, clients: Places, given: Mapping[int, Even]) -> list[Even]:
        held = {slot: given[slot].tensor for slot in self._inputs}
        for part in self._parts:
            part.run(stage, clients, held)
        known = self._known
        return [Even(held.get(x, known[x].constant), known[x].is_stacked) for x in self._outputs]
