"""One leaf's value for each member of a group. Members are clients, or the elements of theirs.

Nothing here pads. Members whose shapes differ are kept apart, so each gets its own exact result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

Places: TypeAlias = NDArray[np.int64]


def starts_of(lengths: Places) -> Places:
    """Where each stretch starts, if they lie end to end."""
    return np.cumsum(lengths) - lengths


class Members:
    """Some of a group, by their places in it. A place may occur several times."""

    def __init__(self, places: Places) -> None:
        self.places = places
        self._indices: dict[Any, Any] = {}

    @cached_property
    def stride(self) -> int | None:
        """The distance from each place to the next, if it is always the same and not negative."""
        if len(self.places) < 2:
            return 0
        gaps = self.places[1:] - self.places[:-1]
        return int(gaps[0]) if gaps[0] >= 0 and (gaps == gaps[0]).all() else None

    def index(self, device: Any) -> Any:
        if device not in self._indices:
            self._indices[device] = torch.from_numpy(self.places).to(device, non_blocking=True)
        return self._indices[device]


class Even:
    """Tensors of one shape: stacked along a first axis, or else one that all the members share."""

    def __init__(self, tensor: Any, is_stacked: bool) -> None:
        self.tensor, self.is_stacked = tensor, is_stacked
        self.sizes: tuple[int, ...] = tuple(tensor.shape[is_stacked:])
        self.device = tensor.device

    def take(self, members: Members) -> "Even":
        places, stride = members.places, members.stride
        if not self.is_stacked or len(places) == 0:
            return self
        if stride == 0:
            return Even(self.tensor[int(places[0])], False)
        if stride is not None:
            return Even(self.tensor[int(places[0]) : int(places[-1]) + 1 : stride], True)
        return Even(self.tensor.index_select(0, members.index(self.device)), True)

    def stacked(self, count: int) -> Any:
        return self.tensor if self.is_stacked else self.tensor.expand(count, *self.sizes)

    def regrouped(self, count: int, sizes: tuple[int, ...], dropped: int) -> "Even":
        """`sizes` replace the members' axis, and the first `dropped` axes of each."""
        return Even(self.stacked(count).reshape(*sizes, *self.sizes[dropped:]), True)


class Stored(Even):
    """Rows of a data set, which are read only if their values are needed."""

    def __init__(self, column: Any, positions: NDArray[np.uint32], is_stacked: bool) -> None:
        self.column, self.positions, self.is_stacked = column, positions, is_stacked
        self.sizes = (*positions.shape[is_stacked:], *column.row_sizes)
        self.device = column.device.target

    @cached_property
    def tensor(self) -> Any:
        return self.column.read(self.positions)

    def take(self, members: Members) -> Even:
        if not self.is_stacked or len(members.places) == 0:
            return self
        if members.stride == 0:
            return Stored(self.column, self.positions[members.places[0], ...], False)
        return Stored(self.column, self.positions[members.places], True)

    def stacked_positions(self, count: int) -> NDArray[np.uint32]:
        return np.broadcast_to(self.positions, (count, *self.positions.shape[self.is_stacked :]))

    def regrouped(self, count: int, sizes: tuple[int, ...], dropped: int) -> Even:
        positions = self.stacked_positions(count)
        if dropped >= positions.ndim:
            return super().regrouped(count, sizes, dropped)
        return Stored(self.column, positions.reshape(*sizes, *positions.shape[1 + dropped :]), True)


@dataclass(frozen=True)
class Uneven:
    """Tensors of several shapes. Each member has the part with its shape, and a place there."""

    labels: Places
    places: Places
    parts: Sequence[Even]

    def take(self, members: Members) -> "Even | Uneven":
        labels, places = self.labels[members.places], self.places[members.places]
        if len(labels) == 0 or (labels == labels[0]).all():
            return self.parts[labels[0] if len(labels) else 0].take(Members(places))
        return Uneven(labels, places, self.parts)


@dataclass(frozen=True)
class Sequences:
    """Each member's elements are a stretch of the members of `leaves`."""

    starts: Places
    lengths: Places
    leaves: Sequence[Any]

    @staticmethod
    def end_to_end(lengths: Places, leaves: Sequence[Any]) -> "Sequences":
        return Sequences(starts_of(lengths), lengths, leaves)

    def take(self, members: Members) -> "Sequences":
        return Sequences(self.starts[members.places], self.lengths[members.places], self.leaves)

    def owners(self) -> Places:
        """The member that each element belongs to, were they end to end."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def elements(self, is_reversed: bool = False) -> list[Any]:
        """The leaves, with all the elements end to end as their members."""
        owners = self.owners()
        within = np.arange(len(owners)) - starts_of(self.lengths)[owners]
        within = self.lengths[owners] - 1 - within if is_reversed else within
        return take_all(self.leaves, Members(self.starts[owners] + within))


def take_all(values: Iterable[Any], members: Members) -> list[Any]:
    return [None if value is None else value.take(members) for value in values]


def kinds_of(values: Iterable[Any]) -> Places | None:
    """A number for each member, the same where all the shapes are. None if that is everywhere."""
    kinds = None
    for value in values:
        if isinstance(value, Uneven):
            joint = value.labels if kinds is None else kinds * len(value.parts) + value.labels
            kinds = np.unique(joint, return_inverse=True)[1]
    return kinds


def partition(kinds: Places) -> list[Places]:
    """The places of each kind."""
    order = np.argsort(kinds, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)


def even_parts(value: Even | Uneven, count: int) -> list[tuple[Places, Any]]:
    if isinstance(value, Even):
        return [(np.arange(count), value)]
    return [(places, value.take(Members(places))) for places in partition(value.labels)]


def _join(parts: Sequence[tuple[Places, Even]]) -> Even:
    """Members of one shape, end to end."""
    first = parts[0][1]
    if all(x is first for _, x in parts) and (len(parts) == 1 or not first.is_stacked):
        return first
    stored = [(len(places), x) for places, x in parts if isinstance(x, Stored)]
    if len(stored) == len(parts) and len({id(x.column) for _, x in stored}) == 1:
        positions = np.concatenate([x.stacked_positions(count) for count, x in stored])
        return Stored(stored[0][1].column, positions, True)
    device = next((x.device for _, x in parts if x.device.type != "cpu"), first.device)
    tensors = [x.stacked(len(places)).to(device, non_blocking=True) for places, x in parts]
    return Even(torch.cat(tensors), True)


def _merge_sequences(pieces: Sequence[tuple[Places, Sequences]], count: int) -> Sequences:
    starts, lengths = np.empty(count, np.int64), np.empty(count, np.int64)
    total, elements = 0, []
    for places, own in pieces:
        starts[places], lengths[places] = total + starts_of(own.lengths), own.lengths
        elements.append((total + np.arange(own.lengths.sum()), own.elements()))
        total += int(own.lengths.sum())
    return Sequences(starts, lengths, merge_all(elements, total))


def merge(pieces: Sequence[tuple[Places, Any]], count: int) -> Any:
    """The reverse of taking each piece's places, which together are all of the `count`."""
    if count == 0:
        return pieces[0][1]
    if count == len(pieces) == 1 and isinstance(pieces[0][1], Even):
        return pieces[0][1].take(Members(pieces[0][0]))
    if isinstance(pieces[0][1], Sequences):
        return _merge_sequences(pieces, count)
    by_sizes: dict[tuple[int, ...], list[tuple[Places, Even]]] = {}
    for places, value in pieces:
        for within, part in even_parts(value, len(places)) if len(places) else ():
            by_sizes.setdefault(part.sizes, []).append((places[within], part))
    labels, spots = np.empty(count, np.int64), np.empty(count, np.int64)
    for label, parts in enumerate(by_sizes.values()):
        places = np.concatenate([places for places, _ in parts])
        labels[places], spots[places] = label, np.arange(len(places))
    whole = Uneven(labels, spots, [_join(parts) for parts in by_sizes.values()])
    return whole.take(Members(np.arange(count)))


def merge_all(pieces: Sequence[tuple[Places, Sequence[Any]]], count: int) -> list[Any]:
    if len(pieces) == 1 and count > 1 and Members(pieces[0][0]).stride == 1:
        return list(pieces[0][1])
    return [
        merge([(places, values[at]) for places, values in pieces], count)
        for at in range(len(pieces[0][1]))
    ]
