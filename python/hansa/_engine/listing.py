"""A stage's functions, as src/runtime/offload/listing.h describes them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias


@dataclass(frozen=True)
class TensorSlot:
    dtype: str
    # With -1 for a size that the type leaves open, or None for an open rank.
    sizes: tuple[int, ...] | None
    is_constant: bool = False

    def sizes_when_empty(self) -> tuple[int, ...]:
        return () if self.sizes is None else tuple(max(size, 0) for size in self.sizes)


@dataclass(frozen=True)
class SequenceSlot:
    elements: tuple[TensorSlot, ...]
    is_constant = False


Slot: TypeAlias = TensorSlot | SequenceSlot


@dataclass(frozen=True)
class Operand:
    # One of "values", "like", "integers" and "function".
    kind: str
    content: Any

    @property
    def slots(self) -> Sequence[int]:
        """Those that it reads."""
        if self.kind == "function":
            return list(self.content.captures)
        return [] if self.kind == "integers" else self.content


@dataclass(frozen=True, eq=False)
class Step:
    number: int
    operation: str
    operands: Sequence[Operand]
    results: Sequence[int]
    payload: bytes

    @cached_property
    def reads(self) -> list[int]:
        return [slot for operand in self.operands for slot in operand.slots]


@dataclass(frozen=True, eq=False)
class Function:
    parameters: Sequence[int | None]
    steps: Sequence[Step]
    results: Sequence[int]

    @cached_property
    def captures(self) -> list[int]:
        """The slots that it reads and does not make, constants among them."""
        own = {*self.parameters, *(slot for step in self.steps for slot in step.results)}
        reads = [*(slot for step in self.steps for slot in step.reads), *self.results]
        return [slot for slot in dict.fromkeys(reads) if slot not in own]


def _slot(entry: dict[str, Any]) -> Any:
    if "elements" in entry:
        return SequenceSlot(tuple(map(_slot, entry["elements"])))
    sizes = entry["sizes"]
    return TensorSlot(entry["dtype"], None if sizes is None else tuple(sizes), "constant" in entry)


def _step(entry: dict[str, Any]) -> Step:
    operands = [
        Operand(kind, _function(content) if kind == "function" else tuple(content))
        for operand in entry["operands"]
        for kind, content in operand.items()
    ]
    payload = bytes.fromhex(entry.get("payload", ""))
    return Step(entry["number"], entry["operation"], operands, entry["results"], payload)


def _function(entry: dict[str, Any]) -> Function:
    return Function(entry["parameters"], list(map(_step, entry["steps"])), entry["results"])


class Listing:
    def __init__(self, text: str) -> None:
        entries = json.loads(text)
        self.slots: list[Any] = list(map(_slot, entries["slots"]))
        self.zero, self.work, self.merge = (
            _function(entries[x]) for x in ("zero", "work", "merge")
        )
