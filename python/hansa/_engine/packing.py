"""A group's values in the packed form that hansa_engine.h describes, and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from hansa._engine.columns import Column
from hansa._engine.device import Device
from hansa._engine.listing import SequenceSlot, Slot, TensorSlot
from hansa._engine.table import holder_of
from hansa._engine.values import (
    Even,
    Members,
    Places,
    Sequences,
    Stored,
    even_parts,
    merge,
    partition,
    starts_of,
)
from hansa._native import Pointer, create, ffi, lib, own
from hansa._types import TensorType
from hansa._values import Unpacker, tensor_value

# Keys, counts and rates stay on the host, so that a branch or a seed need not wait for the device.
MOST_HOST_ELEMENTS = 4
_STRINGS = TensorType("str")
_as_bytes = Unpacker(gives_bytes=True)


def placeholder(slot: TensorSlot) -> Even:
    """The value of a group with no members."""
    return Even(torch.zeros(slot.sizes_when_empty(), dtype=holder_of(slot.dtype)), False)


def _view(value: Pointer, dtype: str) -> Any:
    """A tensor's own memory, flat. Nothing may write to it."""
    count, kind = lib.hansa_value_count(value), getattr(torch, dtype)
    if count == 0:
        return torch.empty(0, dtype=kind)
    holder = ffi.gc(ffi.cast("char *", lib.hansa_value_data(value, ffi.NULL)), lambda _: value)
    return torch.frombuffer(ffi.buffer(holder, count * kind.itemsize), dtype=kind)


def sizes_of(value: Pointer) -> tuple[int, ...]:
    shape = ffi.new("HansaShape *")
    lib.hansa_value_data(value, shape)
    return tuple(ffi.unpack(shape.dims, shape.rank)) if shape.rank else ()


def _integers(value: Pointer) -> Any:
    return _view(value, "int64").numpy().reshape(sizes_of(value))


def _by_kind(kinds: Places, lengths: Places, make: Callable[[Places, Places], Even]) -> Any:
    """Members lie end to end. `make` is given some of one kind, and where their contents are."""
    if (kinds == kinds[0]).all():
        places = np.arange(len(kinds))
        whole = make(places, np.arange(lengths.sum()).reshape(len(kinds), lengths[0]))
        return whole if len(kinds) > 1 else whole.take(Members(places))
    starts = starts_of(lengths)
    pieces = [
        (places, make(places, starts[places, None] + np.arange(lengths[places[0]])))
        for places in partition(kinds)
    ]
    return merge(pieces, len(kinds))


class Packing:
    def __init__(self, stage: Pointer, device: Device) -> None:
        self._stage, self._device = stage, device
        self._numbers: dict[bytes, int] = {b"": 0}

    def flat(self, value: Pointer, dtype: str) -> Any:
        """A tensor's elements on the host, as the table of operations holds them."""
        if dtype == "str":
            texts, numbers = np.ravel(np.array(_as_bytes(value, _STRINGS), object)), self._numbers
            return torch.tensor(
                [numbers.setdefault(x, len(numbers)) for x in texts], dtype=torch.int64
            )
        tensor = _view(value, dtype)
        return tensor.view(torch.int64) if dtype == "uint64" else tensor.to(holder_of(dtype))

    def _placed(self, tensor: Any, count: int) -> Even:
        is_small = math.prod(tensor.shape[1:]) <= MOST_HOST_ELEMENTS
        tensor = tensor if is_small else self._device.put(tensor)
        return Even(tensor, True) if count > 1 else Even(tensor[0], False)

    def _read_tensors(self, items: Iterator[Pointer], slot: TensorSlot, count: int) -> Any:
        shapes, flat = _integers(next(items)), self.flat(next(items), slot.dtype)
        if count == 0:
            return placeholder(slot)
        if len(shapes) == 1:
            return self._placed(flat.reshape(count, *shapes[0].tolist()), count)

        def make(places: Places, contents: Places) -> Even:
            sizes = [size for size in shapes[places[0]].tolist() if size >= 0]
            tensor = flat[torch.from_numpy(contents)].reshape(len(places), *sizes)
            return self._placed(tensor, len(places))

        kinds = np.unique(shapes, axis=0, return_inverse=True)[1].reshape(-1)
        return _by_kind(kinds, np.abs(shapes).prod(1), make)

    def _read_sequences(self, items: Iterator[Pointer], slot: SequenceSlot) -> Sequences:
        lengths, source = _integers(next(items)), _integers(next(items)).tolist()
        if not source:
            leaves = [self._read_tensors(items, x, int(lengths.sum())) for x in slot.elements]
            return Sequences.end_to_end(lengths, leaves)
        sizes, positions = _integers(next(items)), _view(next(items), "uint32").numpy()

        def leaf(number: int, element: TensorSlot) -> Any:
            if len(sizes) == 0:
                return placeholder(element)
            column = Column(self._stage, self._device, (source[0], number), source[1], element)
            return _by_kind(sizes, sizes, lambda _, at: Stored(column, positions[at], True))

        return Sequences.end_to_end(lengths, [leaf(*each) for each in enumerate(slot.elements)])

    def read(self, packed: Pointer, slots: Sequence[Slot | None], count: int) -> list[Any]:
        """None stands for a leaf that was left out."""
        places = range(lib.hansa_value_count(packed))
        items = (own(create(lib.hansa_value_item, packed, at)) for at in places)
        return [
            None
            if slot is None
            else self._read_sequences(items, slot)
            if isinstance(slot, SequenceSlot)
            else self._read_tensors(items, slot, count)
            for slot in slots
        ]

    def _write_flat(self, flat: Any, dtype: str) -> Pointer:
        if dtype == "str":
            return tensor_value(np.array(list(self._numbers), object)[flat.numpy()], False, dtype)
        if dtype == "bfloat16":
            flat = flat.view(torch.int16)
        elif dtype in ("uint16", "uint32"):
            flat = flat.to(getattr(torch, dtype))
        return tensor_value(flat.resolve_conj().numpy(), True, dtype)

    def _write_tensors(self, value: Any, slot: TensorSlot, count: int) -> list[Pointer]:
        if isinstance(value, Even):
            shapes = np.array([value.sizes], np.int64)
            flat = (value.stacked(count)[:count] if count else placeholder(slot).stacked(0)).cpu()
        else:
            shapes = np.full((count, max(len(x.sizes) for x in value.parts)), -1, np.int64)
            each: list[Any] = [None] * count
            for places, part in even_parts(value, count):
                shapes[places, : len(part.sizes)] = part.sizes
                for place, tensor in zip(places, part.stacked(len(places)).cpu(), strict=True):
                    each[place] = tensor.reshape(-1)
            flat = torch.cat(each)
        return [tensor_value(shapes, False), self._write_flat(flat.reshape(-1), slot.dtype)]

    def write(self, values: Sequence[Any], slots: Sequence[Slot], count: int) -> list[Pointer]:
        tensors = []
        for value, slot in zip(values, slots, strict=True):
            if isinstance(slot, TensorSlot):
                tensors += self._write_tensors(value, slot, count)
            else:
                tensors += [tensor_value(x, False) for x in (value.lengths, value.lengths[:0])]
                tensors += self.write(value.elements(), slot.elements, int(value.lengths.sum()))
        return tensors
