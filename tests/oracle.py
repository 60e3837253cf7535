"""Asks R for the values that a test expects."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def in_r(script, **tables):
    """Gives the script's last value, through JSON. Each data frame is a variable of its name."""
    if shutil.which("Rscript") is None:
        pytest.skip("R is not installed")
    with tempfile.TemporaryDirectory() as folder:
        lines = ["options(warn = -1)"]
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
            lines.append(f"{name} <- read.csv('{name}.csv', check.names = FALSE, na.strings = '')")
        lines.append(f"value <- suppressMessages({{\n{script}\n}})")
        lines.append("cat(jsonlite::toJSON(value, digits = I(17), auto_unbox = TRUE, na = 'null'))")
        Path(folder, "script.R").write_text("\n".join(lines))
        done = subprocess.run(
            ["Rscript", "--vanilla", "script.R"], cwd=folder, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
