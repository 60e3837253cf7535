"""Runs the converter alone, so that a test sees each cell that it gives."""

import datetime
import math
import struct
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from conftest import BUILD, run

# As in src/data/readers/table_kind.h and conversion.h.
KINDS = {".xlsx": 1, ".xlsm": 1, ".jsonl": 2, ".json": 2, ".dta": 3, ".sav": 4, ".zsav": 4}
KINDS |= {".por": 5, ".sas7bdat": 6, ".xpt": 7}
TYPES, ROW, WARNING, ERROR, END = range(5)
VERSION = run("--version").stdout.split()[1]


@dataclass
class Converted:
    types: str = ""
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def columns(self) -> dict[str, list[str]]:
        assert self.error is None, self.error
        return {name: cells for name, *cells in zip(*self.rows, strict=True)}


def convert(path: Path, sheet: str = "", encoding: str = "", whole: bool = False) -> Converted:
    """With `whole`, a sheet is given from its first row, with no search for a header."""
    kind = KINDS[Path(path.name.removesuffix(".gz")).suffix.lower()]
    words = [VERSION, kind, path, sheet, encoding, "", "yes" * whole, "", ""]
    with path.open("rb") as file:
        done = subprocess.run(
            [BUILD / "hansa-convert", *map(str, words)], stdin=file, capture_output=True
        )
    found, at, kind = Converted(), 0, None
    while at < len(done.stdout):
        kind, length, number = struct.unpack_from("IIQ", done.stdout, at)
        text = done.stdout[at + 16 : at + 16 + length].decode()
        at += 16 + length
        if kind == TYPES:
            found.types = text
        elif kind == ROW:
            found.rows.append(text.split("\0")[:-1])
            found.lines.append(number)
        elif kind == WARNING:
            found.warnings.append(text[:-1])
        elif kind == ERROR:
            found.error = text.replace("\0", "\n")
    assert kind in (ERROR, END) and not done.stderr, done.stderr.decode()
    return found


def agrees(cell: str, expected: object) -> bool:
    """Whether the cell says what another reader found."""
    if pd.isna(expected):
        return cell == ""
    if isinstance(expected, bool):
        return cell.lower() == str(expected).lower()
    if isinstance(expected, str):
        return cell.strip() == expected.strip()
    if isinstance(expected, datetime.date):
        return abs(pd.Timestamp(cell) - pd.Timestamp(expected)) <= pd.Timedelta("1ms")
    if isinstance(expected, datetime.time | datetime.timedelta):
        return abs(pd.Timedelta(cell) - pd.Timedelta(str(expected))) <= pd.Timedelta("1ms")
    return cell != "" and math.isclose(float(cell), expected, rel_tol=1e-7, abs_tol=1e-70)
