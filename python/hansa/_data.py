"""Paths, frames and arrays as a job's data. Nothing in memory is written to a file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa._frames import (
    NUMBERS,
    Columns,
    Profile,
    columns_of,
    groups_of,
    in_order,
    is_frame,
    is_parquet,
    is_table,
    lendable_columns,
    own_columns,
    read_parquet,
    write_csv,
)
from hansa._job import Job, as_plain
from hansa._values import as_numpy
from hansa.errors import DataError, UsageError

_ARRAYS = ("x", "y", "client", "test_x", "test_y")


def is_path(thing: object) -> bool:
    return isinstance(thing, str | os.PathLike)


def _is_pair(thing: object) -> bool:
    return isinstance(thing, tuple) and len(thing) == 2


class Arrays(dict[str, NDArray[Any]]):
    """A batch's columns, and perhaps `client`. They are never read as a table."""


@dataclass
class Seen:
    """What a training's data showed that its folder does not keep."""

    # The columns that held strings.
    text_columns: set[str] = field(default_factory=set)
    # For each array, the names of its columns if it came as a frame.
    array_columns: dict[str, list[str] | None] = field(default_factory=dict)
    # Turns texts, or examples with named columns, into arrays.
    read: Callable[[Any], Any] | None = None


class Feed:
    """Gives a job its data. With what a training has `seen`, the data is for its model."""

    def __init__(self, job: Job, options: dict[str, Any], seen: Seen | None = None) -> None:
        self._job, self._options, self._is_new_data = job, options, seen is not None
        self._profiles: dict[str, Profile] = {}
        self.seen = Seen(array_columns=seen.array_columns if seen else {})
        self.has_arrays = self.takes_only_arrays = self.numbers_rows = False
        self.label = "<y>"
        self.several_labels: list[str] = []
        # A task may name its columns as it likes.
        self.takes_any_arrays = self._is_new_data or options.get("task") is not None

    def add(self, option: str, data: Any) -> None:
        if isinstance(data, list | tuple) and len(data) == 1 and not _are_numbers(data):
            data = data[0]
        data = groups_of(data) or data
        if isinstance(data, Arrays):
            self.add_arrays(option, data)
        elif is_path(data) or is_table(data):
            self._add_sources(option, {f"<{option}>": data})
        elif isinstance(data, Mapping) and _are_clients(data):
            for client in data:
                if "/" in str(client):
                    raise DataError(f"a client's name cannot hold a slash, as {client!r} does")
            self._add_sources(option, {f"<{option}>/{key}.csv": x for key, x in data.items()})
        elif _is_list_of_sources(data):
            self._add_sources(option, {f"<{option}>/{i}.csv": x for i, x in enumerate(data)})
        elif isinstance(data, Mapping) and self.takes_any_arrays and _has_own_names(data):
            self.add_arrays(option, data)
        else:
            self._add_parts(option, _name_parts(data))

    def _add_parts(self, option: str, parts: Sequence[Mapping[str, Any]]) -> None:
        """Each part has x, and perhaps y and client. Their rows follow one another."""
        are_frames = {is_frame(part["x"]) for part in parts}
        if self.takes_only_arrays or are_frames == {False}:
            self.add_arrays(option, *parts)
            return
        if len(are_frames) > 1:
            raise DataError("x is a frame for some clients and an array for others; give all alike")
        pieces = [self._join(part) for part in parts]
        names = [name for name, _ in pieces[0]]
        pieces = [in_order(piece, names, "a client's frame") for piece in pieces]
        self._add_tables(option, {f"<{option}>": pieces})
        if test := {key[5:]: x for key, x in parts[0].items() if key.startswith("test_")}:
            self.add("test", test)

    def _join(self, part: Mapping[str, Any]) -> Columns:
        """Features with names are a table, whose label and client are further columns."""
        table = columns_of(part["x"])
        for key, keyword in (("y", "label"), ("client", "client_column")):
            if key in part:
                columns = self._name_columns(key, part[key])
                if taken := dict(columns).keys() & dict(table).keys():
                    raise DataError(f"x and {key} both have a column named {min(taken)!r}")
                table += columns
                if keyword.replace("_", "-") in self._job.options:
                    self._options.setdefault(keyword, [name for name, _ in columns])
        return table

    def _name_columns(self, key: str, values: Any) -> Columns:
        if is_frame(values):
            columns = own_columns(values)
        elif np.ndim(values) == 2:
            columns = [(f"<{key} {i}>", column) for i, column in enumerate(as_numpy(values).T)]
        else:
            columns = [("", values)]
        several = self.several_labels if key == "y" else []
        if len(columns) == 1 and not several:
            return [(self.label if key == "y" else "<client>", columns[0][1])]
        if is_frame(values) or not several:
            return columns
        if len(several) != len(columns):
            raise DataError(f"{key} has {len(columns)} columns, and the model has {len(several)}")
        return [(name, column) for name, (_, column) in zip(several, columns, strict=True)]

    def add_arrays(self, option: str, *parts: Mapping[str, Any]) -> None:
        self.has_arrays = True
        for name in parts[0]:
            arrays = [_as_array(name, self._without_names(name, part[name])) for part in parts]
            array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
            self._job.attach(f"<{option}>/{name}.npy", array)
            if name == "y" and array.dtype.kind in "OSU":
                self.seen.text_columns.add("y.npy")
        self._job.set(option, f"<{option}>")

    def _without_names(self, name: str, values: Any) -> Any:
        """A frame as an array, with its columns in the order that they had when first seen."""
        columns = own_columns(values) if is_frame(values) else None
        names = None if columns is None else [each for each, _ in columns]
        known, key = self.seen.array_columns, name.removeprefix("test_")
        if not self._is_new_data:
            known.setdefault(key, names)
        if columns is None or names is None:
            return values
        places = [str(place) for place in range(len(names))]
        order = names if len(names) == 1 else known.get(key) or places
        if order is places and set(names) != set(places):
            raise DataError(
                f"{name} is a frame, but its columns' names cannot be matched, since the model "
                "knows them only by their places; put them in order and give `.to_numpy()`"
            )
        return np.column_stack([as_numpy(x) for _, x in in_order(columns, order, name)])

    def _add_sources(self, option: str, sources: Mapping[str, Any]) -> None:
        tables: dict[str, list[Columns] | None] = {}
        for name, source in sources.items():
            if is_path(source) and (name := os.fspath(source)) in tables:
                raise UsageError(f"'{name}' is given twice")
            if is_path(source) and is_parquet(source):
                source = read_parquet(source)
            tables[name] = None if is_path(source) else [columns_of(source)]
        self._add_tables(option, tables)

    def _add_tables(self, option: str, tables: Mapping[str, list[Columns] | None]) -> None:
        """Each is the pieces of a table in memory, or None for a file of that name."""
        markers = {"?", "-", *self._listed("missing_marker")} - set(self._listed("not_missing"))
        for piece in (piece for pieces in tables.values() for piece in pieces or ()):
            if len(lengths := {len(column) for _, column in piece}) != 1:
                raise DataError(
                    f"a table needs columns of one length, but these have {sorted(lengths)}"
                )
            for name, column in piece:
                self._profiles.setdefault(name, Profile(markers)).add(column)
        self.seen.text_columns |= {name for name, x in self._profiles.items() if x.has_strings}
        for name, pieces in tables.items():
            if pieces is not None:
                self._attach_table(name, pieces, "?" if "?" in markers else None)
            self._job.set(option, name)

    def _attach_table(self, name: str, pieces: list[Columns], gap: str | None) -> None:
        letters = "".join(self._profiles[column].letter for column, _ in pieces[0])
        if self.numbers_rows:
            # The reader would pass over a row that is empty.
            pieces = [[("<row>", np.arange(len(piece[0][1]))), *piece] for piece in pieces]
            letters = NUMBERS + letters
        lent = lendable_columns(pieces) if self._job.lends_numbers else {}
        for place, numbers in lent.items():
            self._job.attach(f"{name.rstrip('/')}/{place}", numbers)
        self._job.attach(name, np.frombuffer(write_csv(pieces, gap, lent), np.uint8))
        self._job.attach(f"{name.rstrip('/')}/types", np.frombuffer(letters.encode(), np.uint8))

    def _listed(self, keyword: str) -> list[str]:
        value = as_plain(self._options.get(keyword))
        items = [] if value is None else value if isinstance(value, list | tuple) else [value]
        return [str(item) for item in items]


def _are_numbers(data: Any) -> bool:
    """Whether it is one array, written as lists."""
    return (
        isinstance(data, list)
        and bool(data)
        and (isinstance(data[0], int | float) or _are_numbers(data[0]))
    )


def _as_array(name: str, thing: Any) -> NDArray[Any]:
    try:
        array = as_numpy(thing)
        if array.dtype.kind != "O" or all(isinstance(item, str | bytes) for item in array.flat):
            return array
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of numbers, or of text: {error}") from None


def _is_list_of_sources(data: Any) -> bool:
    if not isinstance(data, list | tuple) or not all(is_path(x) or is_table(x) for x in data):
        return False
    if len(data) != 2 or not all(map(is_frame, data)):
        return True
    # Two frames with no column in common cannot be clients, so they are x and y.
    first, second = (dict(own_columns(frame)) for frame in data)
    return not first.keys().isdisjoint(second)


def _are_clients(data: Mapping[Any, Any]) -> bool:
    if not data or not all(map(is_table, data.values())):
        return False
    # Clients may be called x and y too, and then have columns in common.
    is_pair = "x" in data and "y" in data and set(data) <= set(_ARRAYS)
    return not is_pair or _is_list_of_sources([data["x"], data["y"]])


def _has_own_names(data: Mapping[str, Any]) -> bool:
    return not set(data) <= set(_ARRAYS) and not all(map(_is_pair, data.values()))


def _count_rows(thing: Any) -> int:
    return len(own_columns(thing)[0][1] if is_frame(thing) else thing)


def _name_pairs(pairs: Mapping[Any, tuple[Any, Any]]) -> list[Mapping[str, Any]]:
    if any(_count_rows(x) != _count_rows(y) for x, y in pairs.values()):
        raise DataError("each client needs as many labels as it has rows")
    return [
        {"x": x, "y": y, "client": np.full(_count_rows(x), key)} for key, (x, y) in pairs.items()
    ]


def _name_parts(data: Any) -> list[Mapping[str, Any]]:
    if isinstance(data, Mapping) and data and all(map(_is_pair, data.values())):
        return _name_pairs({str(name): pair for name, pair in data.items()})
    if isinstance(data, Mapping):
        if "x" not in data or not set(data) <= set(_ARRAYS):
            raise UsageError(f"a dict of arrays has x and some of {', '.join(_ARRAYS[1:])}")
        return [data]
    if not isinstance(data, list | tuple) or _are_numbers(data):
        return [{"x": data}]
    if all(map(_is_pair, data)):
        return _name_pairs(dict(enumerate(data)))
    if len(data) > 3:
        raise UsageError("arrays are given as x, y and perhaps client, or as a list of (x, y)")
    return [dict(zip(_ARRAYS, data, strict=False))]
