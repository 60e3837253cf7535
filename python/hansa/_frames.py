"""Tables in memory, from pandas, polars, pyarrow or NumPy, as typed CSV. No library is imported
unless the user has a table of its kind."""

import csv
import datetime
import decimal
import importlib
import io
import numbers
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hansa._values import as_numpy
from hansa.errors import DataError, UsageError

# Names and columns, in order. A name may be repeated.
Columns = list[tuple[str, Any]]

# The letters of hansa_job_attach.
NUMBERS, TEXT, UNTYPED = "n", "t", "-"

_FRAMES = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
}
_SERIES = {"polars": ("Series",), "pyarrow": ("Array", "ChunkedArray")}
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*")
# A Python object for every cell at once would take many times the table's memory.
_CELLS_AT_ONCE = 1_000_000


def _library(thing: object, classes: Mapping[str, Sequence[str]]) -> str | None:
    for library, names in classes.items():
        module = sys.modules.get(library)
        if module and isinstance(thing, tuple(getattr(module, name) for name in names)):
            return library
    return None


def is_frame(thing: object) -> bool:
    return _library(thing, _FRAMES) is not None


def _is_column(thing: Any) -> bool:
    if isinstance(thing, list | tuple):
        return not thing or np.ndim(thing[0]) == 0
    is_series = _library(thing, _SERIES) is not None
    return is_series or getattr(thing, "ndim", None) == 1 or isinstance(thing, range)


def is_table(thing: Any) -> bool:
    if isinstance(thing, Mapping):
        return all(map(_is_column, thing.values()))
    return is_frame(thing) or (isinstance(thing, np.ndarray) and thing.dtype.names is not None)


def groups_of(thing: Any) -> dict[Any, Any] | None:
    """The frames of a `groupby` or a `group_by`, by their keys."""
    kind = type(thing)
    is_polars = kind.__module__.startswith("polars.") and kind.__name__ == "GroupBy"
    if not is_polars and not hasattr(thing, "ngroups"):
        return None
    return {key[0] if isinstance(key, tuple) and len(key) == 1 else key: x for key, x in thing}


def own_columns(table: Any) -> Columns:
    """Without any index."""
    library = _library(table, _FRAMES)
    if library == "polars":
        return [(column.name, column) for column in table.lazy().collect().get_columns()]
    if library == "pyarrow":
        return list(zip(table.schema.names, table.columns, strict=True))
    if isinstance(table, np.ndarray):
        return [(name, table[name]) for name in table.dtype.names or ()]
    if library == "pandas" and table.columns.nlevels > 1:
        raise DataError("the frame's columns have several levels; give each column one name")
    return [(str(name), column) for name, column in table.items()]


def columns_of(table: Any) -> Columns:
    """The levels of an index come first, if they have names."""
    own, library = own_columns(table), _library(table, _FRAMES)
    if library == "pyarrow" and table.schema.pandas_metadata:
        return _as_pandas_had_them(own, table.schema.pandas_metadata)
    if library != "pandas":
        return own
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    return [(str(name), table.index.get_level_values(name)) for name in levels] + own


def _as_pandas_had_them(columns: Columns, saved: Mapping[str, Any]) -> Columns:
    """Arrow keeps an index after the other columns, and Parquet loses categories of numbers."""
    about = {entry.get("field_name"): entry for entry in saved["columns"]}
    index: Columns = [
        (level["name"], range(level["start"], level["stop"], level["step"]))
        for level in saved["index_columns"]
        if isinstance(level, dict) and level["name"] is not None and columns
        if len(range(level["start"], level["stop"], level["step"])) == len(columns[0][1])
    ]
    rest: Columns = []
    for name, column in columns:
        if about.get(name, {}).get("pandas_type") == "categorical":
            column = column.dictionary_encode()
        if name not in saved["index_columns"]:
            rest.append((name, column))
        elif not name.startswith("__index_level_"):
            index.append((name, column))
    return index + rest


def is_parquet(path: Any) -> bool:
    if Path(path).suffix.lower() in (".parquet", ".pq"):
        return True
    if not Path(path).is_file() or not os.access(path, os.R_OK):
        return False
    with Path(path).open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def read_parquet(path: Any) -> Any:
    try:
        arrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
    except ImportError:
        raise UsageError(f"reading '{path}' needs pyarrow; run `pip install pyarrow`") from None
    try:
        # An absolute path cannot be taken for the address of a remote store.
        place = Path(path).expanduser().absolute()
        # Only the second of these takes a column's name twice.
        return parquet.read_table(place) if place.is_dir() else parquet.ParquetFile(place).read()
    except (OSError, arrow.ArrowException) as error:
        raise DataError(f"cannot read '{path}' as Parquet: {error}") from None


def in_order(columns: Columns, names: Sequence[str], what: str) -> Columns:
    """The same columns, in the order of the names. `what` has them."""
    wanted, has = Counter(names), Counter(name for name, _ in columns)
    if wanted != has:
        fault = (
            f"lacks {min(wanted - has)!r}" if wanted - has else f"also has {min(has - wanted)!r}"
        )
        raise DataError(f"frames are matched by their columns' names, and {what} {fault}")
    by_name: dict[str, list[Any]] = {}
    for name, column in columns:
        by_name.setdefault(name, []).append(column)
    return [(name, by_name[name].pop(0)) for name in names]


def _is_categorical(column: Any) -> bool:
    kind = getattr(column, "dtype", getattr(column, "type", ""))
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def ordered_levels(table: Any) -> dict[str, list[str]]:
    """For each of a pandas frame's columns whose categories were put in an order other than the
    sorted one, those categories. A column with more than a fit can have is no factor."""
    found = {}
    for name, column in own_columns(table) if _library(table, _FRAMES) == "pandas" else ():
        levels = column.cat.categories if _is_categorical(column) else None
        if levels is not None and len(levels) <= 2000 and not levels.is_monotonic_increasing:
            found[name] = [str(_plain(level)).strip() for level in levels]
    return found


def _native(column: Any) -> Any:
    """As a list in which a gap is None, or as an array. Floats stay one, to keep their width."""
    library = _library(column, _SERIES)
    if library == "polars":
        return column.to_numpy() if column.dtype.is_float() else column.to_list()
    if library == "pyarrow":
        arrow, kind = sys.modules["pyarrow"], column.type
        if arrow.types.is_timestamp(kind):
            column = column.cast(arrow.timestamp("us", kind.tz), safe=False)
        return np.asarray(column) if arrow.types.is_floating(kind) else column.to_pylist()
    if hasattr(column, "isna"):
        if column.dtype.kind == "f":
            return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
            return column.to_numpy()
        gaps = column.isna().tolist()
        return [None if gap else x for x, gap in zip(column.tolist(), gaps, strict=True)]
    if isinstance(column, np.ma.MaskedArray):
        return [None if x is np.ma.masked else x for x in column]
    return list(column) if isinstance(column, list | tuple | range) else as_numpy(column)


def _plain(cell: Any) -> Any:
    """None for a gap of any kind, and otherwise what the csv module writes rightly."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "surrogateescape")
    if cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if isinstance(cell, numbers.Number | datetime.date | np.timedelta64) and cell != cell:
        return None
    if isinstance(cell, np.timedelta64):
        cell = cell / np.timedelta64(1, "D")
    elif isinstance(cell, datetime.timedelta):
        cell = cell / datetime.timedelta(days=1)
    if isinstance(cell, float | np.floating):
        # As text, a float32 keeps only the digits that it has.
        return int(cell) if float(cell).is_integer() else float(str(cell))
    if isinstance(cell, datetime.datetime):
        is_day = cell.tzinfo is None and cell.time() == datetime.time()
        return cell.date() if is_day else cell
    return cell


def _cells(column: Any) -> list[Any]:
    values = _native(column)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuU":
        return list(values.tolist())
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        cells = (values if values.dtype == np.float64 else values.astype(str)).astype(object)
        is_whole = (values == np.trunc(values)) & (np.abs(values.astype(float)) < 2**63)
        cells[is_whole] = values[is_whole].astype(np.int64)
        cells[np.isnan(values)] = None
        return list(cells.tolist())
    return [x if x is None or type(x) in (str, int) else _plain(x) for x in values]


def _slices(column: Any, rows: int) -> Iterator[Any]:
    for start in range(0, len(column), rows):
        yield getattr(column, "iloc", column)[start : start + rows]


class Profile:
    """What the columns of one name hold, in all the frames that a job is given."""

    def __init__(self, markers: Collection[str]) -> None:
        self._markers = markers
        self._classes: set[type] = set()
        self._is_categorical = self._has_marker = self._has_numeral = self._has_word = False

    def add(self, column: Any) -> None:
        self._is_categorical |= _is_categorical(column)
        kind = getattr(getattr(column, "dtype", None), "kind", "O")
        if kind in "iuf":
            self._classes.add(float)
            return
        for part in _slices(column, _CELLS_AT_ONCE):
            cells = _cells(part)
            self._classes |= set(map(type, cells)) - {type(None)}
            for text in () if self._has_word else {x for x in cells if isinstance(x, str)}:
                if text in self._markers:
                    self._has_marker = True
                elif _NUMERAL.fullmatch(text):
                    self._has_numeral = True
                else:
                    self._has_word |= text.strip() != ""

    @property
    def has_strings(self) -> bool:
        return any(issubclass(each, str) for each in self._classes)

    @property
    def letter(self) -> str:
        if self._is_categorical:
            return TEXT
        if self._classes and all(issubclass(each, str) for each in self._classes):
            # One dash in a file makes pandas read all of that column's numbers as strings.
            were_numbers = self._has_marker and self._has_numeral and not self._has_word
            return UNTYPED if were_numbers else TEXT
        is_numeric = all(issubclass(x, numbers.Real | decimal.Decimal) for x in self._classes)
        return NUMBERS if is_numeric and self._classes and bool not in self._classes else UNTYPED


def _is_exact_as_float64(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    if not isinstance(dtype, np.dtype) or isinstance(column, np.ma.MaskedArray) or not len(column):
        return False
    return dtype == np.float64 or (
        dtype.kind in "iu" and int(column.min()) >= -(2**53) and int(column.max()) <= 2**53
    )


def lendable_columns(pieces: Sequence[Columns]) -> dict[int, Any]:
    """By their places, the columns that can go as numbers, since writing them as text is slow."""
    return {
        place: np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts), float)
        for place in range(len(pieces[0]))
        if all(map(_is_exact_as_float64, parts := [piece[place][1] for piece in pieces]))
    }


def write_csv(pieces: Sequence[Columns], gap: str | None, lent: Collection[int]) -> bytes:
    """The rows of each piece in turn. They have the same names. `gap` is a text that is missing.
    The columns at the `lent` places are left out, and each row then starts with a mark."""
    written = io.BytesIO()
    with io.TextIOWrapper(written, "utf-8", "surrogateescape", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(name for name, _ in pieces[0])
        for piece in pieces:
            columns = [column for place, (_, column) in enumerate(piece) if place not in lent]
            if not columns:
                text.write("0\n" * len(piece[0][1]))
            rows = max(1, _CELLS_AT_ONCE // max(len(columns), 1))
            for block in zip(*(_slices(column, rows) for column in columns), strict=True):
                cells = [_without(gap, _cells(x)) for x in block]
                writer.writerows(zip(*[["0"] * len(cells[0])] * bool(lent), *cells, strict=True))
        text.flush()
        return written.getvalue()


def _without(gap: str | None, cells: list[Any]) -> list[Any]:
    if gap is None or str not in set(map(type, cells)):
        return cells
    return [None if isinstance(x, str) and x == gap else x for x in cells]
