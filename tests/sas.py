"""Writes SAS data sets and catalogues with ReadStat's own writer, which pyreadstat lacks."""

import ctypes
import ctypes.util
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_STRING, _DOUBLE = 0, 5
_LIBRARY = ctypes.CDLL(ctypes.util.find_library("readstat"))
_WRITER = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)


def _call(name: str, *arguments: Any) -> ctypes.c_void_p:
    kinds = {str: str.encode, float: ctypes.c_double, int: ctypes.c_long}
    function = getattr(_LIBRARY, f"readstat_{name}")
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*(kinds.get(type(x), lambda x: x)(x) for x in arguments)))


class _Writer:
    def __init__(self) -> None:
        self.written = bytearray()
        self.pointer = _call("writer_init")
        self._callback = _WRITER(self._write)
        _call("set_data_writer", self.pointer, self._callback)

    def _write(self, start: int, length: int, _: object) -> int:
        self.written += ctypes.string_at(start, length)
        return length

    def save(self, path: Path) -> Path:
        _call("end_writing", self.pointer)
        _call("writer_free", self.pointer)
        path.write_bytes(self.written)
        return path


def write_sas(
    path: Path, columns: Mapping[str, Sequence[Any]], formats: Mapping[str, str] | None = None
) -> Path:
    """Among numbers, a letter is that special missing value."""
    writer, variables = _Writer(), []
    for name, cells in columns.items():
        is_text = not any(isinstance(x, int | float) and not math.isnan(x) for x in cells)
        variable = _call("add_variable", writer.pointer, name, _STRING if is_text else _DOUBLE, 40)
        _call("variable_set_format", variable, (formats or {}).get(name, ""))
        variables.append((variable, is_text))
    rows = list(zip(*columns.values(), strict=True))
    _call("begin_writing_sas7bdat", writer.pointer, None, len(rows))
    for row in rows:
        _call("begin_row", writer.pointer)
        for (variable, is_text), cell in zip(variables, row, strict=True):
            if cell is None or cell != cell:
                _call("insert_missing_value", writer.pointer, variable)
            elif is_text:
                _call("insert_string_value", writer.pointer, variable, cell)
            elif isinstance(cell, str):
                _call("insert_tagged_missing_value", writer.pointer, variable, ord(cell))
            else:
                _call("insert_double_value", writer.pointer, variable, float(cell))
        _call("end_row", writer.pointer)
    return writer.save(path)


def write_catalogue(path: Path, name: str, labels: Mapping[Any, str]) -> Path:
    """With one format, since this writer garbles the index of any other."""
    writer, is_text = _Writer(), name.startswith("$")
    labelled = _call("add_label_set", writer.pointer, _STRING if is_text else _DOUBLE, name)
    for value, label in labels.items():
        kind, key = ("string", value) if is_text else ("double", float(value))
        _call(f"label_{kind}_value", labelled, key, label)
    _call("begin_writing_sas7bcat", writer.pointer, None)
    return writer.save(path)
