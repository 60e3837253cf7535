"""Paths, frames and arrays as a job's data. Nothing in memory is written to a file."""

import csv
import importlib
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa._job import Job, as_plain
from hansa._values import as_numpy
from hansa.errors import DataError, UsageError

_ARRAYS = ("x", "y", "client", "test_x", "test_y")
# In a file these mean a missing value. In memory that is None or NaN, and they are text.
_WORDS_FOR_MISSING = ("NA", "N/A", "#N/A", "NULL")


def is_path(thing: object) -> bool:
    return isinstance(thing, str | os.PathLike)


def is_frame(thing: object) -> bool:
    return "pandas" in sys.modules and isinstance(thing, sys.modules["pandas"].DataFrame)


def _is_column(thing: Any) -> bool:
    if isinstance(thing, list | tuple):
        return not thing or np.ndim(thing[0]) == 0
    return getattr(thing, "ndim", None) == 1 or isinstance(thing, range)


def _is_pair(thing: object) -> bool:
    return isinstance(thing, tuple) and len(thing) == 2


def _spells_number(word: str) -> bool:
    return word.strip("+-. ")[:1].isdigit()


def is_table(thing: Any) -> bool:
    if isinstance(thing, Mapping):
        return all(map(_is_column, thing.values()))
    return is_frame(thing) or (isinstance(thing, np.ndarray) and thing.dtype.names is not None)


def _columns(table: Any) -> list[tuple[str, Any]]:
    if isinstance(table, np.ndarray):
        return [(name, table[name]) for name in table.dtype.names or ()]
    if not is_frame(table):
        return [(str(name), column) for name, column in table.items()]
    if table.columns.nlevels > 1:
        raise DataError("the frame's columns have several levels; give each column one name")
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    index = [(str(name), table.index.get_level_values(name)) for name in levels]
    return index + [(str(name), column) for name, column in table.items()]


def _cells(column: Any) -> list[Any]:
    """The csv module writes None as an empty cell, and the reader knows NaN."""
    if hasattr(column, "isna"):
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
            return [None if gap else x for x, gap in zip(column, column.isna(), strict=True)]
        column = column.to_numpy()
    array = column if isinstance(column, np.ndarray) else np.asarray(column, object)
    # As text, a float32 keeps only the digits that it has.
    is_spelt = array.dtype.kind in "SM" or array.dtype in (np.float16, np.float32)
    cells: list[Any] = (array.astype(str) if is_spelt else array).tolist()
    return cells


class Feed:
    """Gives a job its data, and notes in `options` what only the data's types can say."""

    def __init__(self, job: Job, options: dict[str, Any], numbers_rows: bool = False) -> None:
        self._job, self._options, self._numbers_rows = job, options, numbers_rows
        self.has_arrays = False
        self.label = "<y>"
        self.several_labels: list[str] = []
        # A task may name its columns as it likes.
        self.takes_any_arrays = options.get("task") is not None
        self.text_columns: set[str] = set()

    def add(self, option: str, data: Any) -> None:
        if isinstance(data, list | tuple) and len(data) == 1 and not _are_numbers(data):
            data = data[0]
        if hasattr(data, "ngroups"):
            data = dict(iter(data))
        if is_path(data) or is_table(data):
            self._add_source(option, f"<{option}>", data)
        elif isinstance(data, Mapping) and data and all(map(is_table, data.values())):
            for client, table in data.items():
                if "/" in str(client):
                    raise DataError(f"a client's name cannot hold a slash, as {client!r} does")
                self._add_source(option, f"<{option}>/{client}.csv", table)
        elif _is_list_of_sources(data):
            for index, source in enumerate(data):
                self._add_source(option, f"<{option}>/{index}.csv", source)
        elif isinstance(data, Mapping) and self.takes_any_arrays and _has_own_names(data):
            self.add_arrays(option, data)
        elif is_frame((arrays := _name_arrays(data))["x"]) and set(arrays) <= set(_ARRAYS[:3]):
            self._add_source(option, f"<{option}>", self._join(arrays))
        else:
            self.add_arrays(option, arrays)

    def _join(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """Features with names are a table, whose label and client are further columns."""
        table = dict(_columns(arrays["x"]))
        for key, keyword in (("y", "label"), ("client", "client_column")):
            if key in arrays:
                columns = self._name_columns(key, arrays[key])
                if taken := set(columns) & set(table):
                    raise DataError(f"x and {key} both have a column named {min(taken)!r}")
                table |= columns
                if keyword.replace("_", "-") in self._job.options:
                    self._options.setdefault(keyword, list(columns))
        return table

    def _name_columns(self, key: str, values: Any) -> dict[str, Any]:
        if np.ndim(values) != 2 or (np.shape(values)[1] == 1 and not self.several_labels):
            name = self.label if key == "y" else "<client>"
            return {name: values.squeeze(axis=1) if np.ndim(values) == 2 else values}
        if is_frame(values):
            return {str(name): column for name, column in values.items()}
        columns = np.asarray(values).T
        names = self.several_labels or [f"<{key} {place}>" for place in range(len(columns))]
        if len(names) != len(columns):
            raise DataError(f"{key} has {len(columns)} columns, and the model has {len(names)}")
        return dict(zip(names, columns, strict=True))

    def add_arrays(self, option: str, arrays: Mapping[str, Any]) -> None:
        self.has_arrays = True
        for name, array in arrays.items():
            self._job.attach(f"<{option}>/{name}.npy", _as_array(name, array))
        if "y" in arrays and _as_array("y", arrays["y"]).dtype.kind in "OSU":
            self.text_columns.add("y.npy")
        self._job.set(option, f"<{option}>")

    def _add_source(self, option: str, name: str, source: Any) -> None:
        if is_path(source) and Path(source).suffix.lower() == ".parquet":
            name, source = os.fspath(source), importlib.import_module("pandas").read_parquet(source)
        if is_path(source):
            name = os.fspath(source)
        else:
            self._job.attach(name, np.frombuffer(self._write_table(source), np.uint8))
        self._job.set(option, name)

    def _write_table(self, table: Any) -> bytes:
        columns = _columns(table)
        if len(lengths := {len(column) for _, column in columns}) != 1:
            raise DataError(
                f"a table needs columns of one length, but these have {sorted(lengths)}"
            )
        for name, column in columns:
            self._note_type(name, column)
        if self._numbers_rows:
            # The reader would pass over a row that is empty, or that looks like a total.
            columns.insert(0, ("<row>", np.arange(len(columns[0][1]))))
        with io.TextIOWrapper(written := io.BytesIO(), "utf-8", newline="") as text:
            writer = csv.writer(text)
            writer.writerow(name for name, _ in columns)
            for block in _blocks([column for _, column in columns]):
                writer.writerows(zip(*map(_cells, block), strict=True))
            text.flush()
            return written.getvalue()

    def _note_type(self, name: str, column: Any) -> None:
        if str(getattr(column, "dtype", "")) == "category" and self._is_feature(name):
            self._extend("categorical", name)
        if hasattr(column, "dtype") and column.dtype.kind in "biufM":
            return
        words = {cell for cell in _cells(column) if isinstance(cell, str)}
        if words:
            self.text_columns.add(name)
        # Among numbers, a dash is a gap that pandas has not recognised.
        special = _WORDS_FOR_MISSING + ("-",) * (not any(map(_spells_number, words)))
        for word in words:
            if word.upper() in special and word not in self._listed("missing_marker"):
                self._extend("not_missing", word)

    def _listed(self, keyword: str) -> list[str]:
        value = as_plain(self._options.get(keyword))
        items = [] if value is None else value if isinstance(value, list | tuple) else [value]
        return [str(item) for item in items]

    def _is_feature(self, name: str) -> bool:
        def is_in(*keywords: str) -> bool:
            typed = [item for keyword in keywords for item in self._listed(keyword)]
            return any(name.lower() in [item.lower(), *item.lower().split(",")] for item in typed)

        may_be = "categorical" in self._job.options and not self._listed("text")
        is_chosen = is_in("features") or not self._listed("features")
        return may_be and is_chosen and not is_in("label", "client_column", "drop")

    def _extend(self, keyword: str, item: str) -> None:
        if item not in (items := self._listed(keyword)):
            self._options[keyword] = [*items, item]


def _blocks(columns: Sequence[Any]) -> Iterable[list[Any]]:
    """A Python object for every cell at once would take many times the table's memory."""
    rows = max(1, 1_000_000 // len(columns))
    for start in range(0, len(columns[0]), rows):
        yield [getattr(column, "iloc", column)[start : start + rows] for column in columns]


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
    # Two frames with no column in common cannot be clients, so they are x and y.
    return not (len(data) == 2 and all(map(is_frame, data)) and set(data[0]).isdisjoint(data[1]))


def _has_own_names(data: Mapping[str, Any]) -> bool:
    return not set(data) <= set(_ARRAYS) and not all(map(_is_pair, data.values()))


def _name_arrays(data: Any) -> Mapping[str, Any]:
    if isinstance(data, Mapping) and data and all(map(_is_pair, data.values())):
        arrays = _name_arrays(list(data.values()))
        return {**arrays, "client": np.array([str(name) for name in data])[arrays["client"]]}
    if isinstance(data, Mapping):
        if "x" not in data or not set(data) <= set(_ARRAYS):
            raise UsageError(f"a dict of arrays has x and some of {', '.join(_ARRAYS[1:])}")
        return data
    if not isinstance(data, list | tuple) or _are_numbers(data):
        return {"x": data}
    if all(map(_is_pair, data)):
        xs, ys = ([as_numpy(pair[side]) for pair in data] for side in (0, 1))
        owners = np.repeat(np.arange(len(xs)), [len(x) for x in xs])
        if [len(x) for x in xs] != [len(y) for y in ys]:
            raise DataError("each client needs as many labels as it has rows")
        if all(is_frame(x) for x, _ in data):
            x = sys.modules["pandas"].concat([x for x, _ in data], ignore_index=True)
        else:
            x = np.concatenate(xs)
        return {"x": x, "y": np.concatenate(ys), "client": owners}
    if len(data) > 3:
        raise UsageError("arrays are given as x, y and perhaps client, or as a list of (x, y)")
    return dict(zip(_ARRAYS, data, strict=False))
