"""Regressions over ten clients, beside statsmodels and lifelines on the pooled rows.

The rivals take turns, and a time is the best of them. Each peer must give the same estimates.
"""

import argparse
import importlib
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hansa
from measuring import run

lifelines, pd, sm = map(importlib.import_module, ("lifelines", "pandas", "statsmodels.api"))
arrow, arrow_csv = map(importlib.import_module, ("pyarrow", "pyarrow.csv"))

TERMS = [f"x{i}" for i in range(50)]
# Each gives the estimates of TERMS and their standard errors.
Fitter = Callable[[Any], tuple[Any, Any]]


def make_table(rows: int, case: str) -> Any:
    """The clients' rows are mixed, which is the slower case for Hansa."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({term: random.normal(size=rows).round(4) for term in TERMS})
    eta = table.to_numpy() @ random.normal(0, 0.15, len(TERMS))
    if case == "glm":
        table["y"] = random.binomial(1, 1 / (1 + np.exp(0.5 - eta)))
    else:
        event, leaving = random.exponential(np.exp(-eta)), random.exponential(2, rows)
        days = 1000 * np.minimum(event, leaving)
        table["time"] = np.ceil(days) if case == "cox-days" else days
        table["y"] = 1 * (event < leaving)
    return table.assign(site=random.integers(0, 10, rows))


def options_of(model: str) -> dict[str, str]:
    own = {"formula": "y ~ .", "family": "binomial"}
    return {
        **(own if model == "glm" else {"formula": "Surv(time, y) ~ ."}),
        "client_column": "site",
    }


def our_estimates(coefficients: list[dict[str, Any]]) -> tuple[Any, Any]:
    estimates, errors = zip(*((x["estimate"], x["std_error"]) for x in coefficients), strict=True)
    return np.array(estimates[-len(TERMS) :]), np.array(errors[-len(TERMS) :])


def from_python(model: str) -> Fitter:
    def fit(table: Any) -> tuple[Any, Any]:
        fitted = hansa.fit(model, table, progress=False, **options_of(model))
        return our_estimates(fitted.details["coefficients"])

    return fit


def command_line(program: str, model: str, path: Path) -> list[str]:
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options_of(model).items()]
    return [program, "fit", model, str(path), *flags, "--json"]


def from_command(program: str, model: str) -> Fitter:
    def fit(path: Path) -> tuple[Any, Any]:
        output = subprocess.check_output(command_line(program, model, path))
        return our_estimates(json.loads(output)["coefficients"])

    return fit


def logit(table: Any) -> tuple[Any, Any]:
    fitted = sm.Logit(table.y.to_numpy(), sm.add_constant(table[TERMS].to_numpy())).fit(disp=False)
    return fitted.params[1:], fitted.bse[1:]


def glm(table: Any) -> tuple[Any, Any]:
    x = sm.add_constant(table[TERMS].to_numpy())
    fitted = sm.GLM(table.y.to_numpy(), x, family=sm.families.Binomial()).fit()
    return fitted.params[1:], fitted.bse[1:]


def cox(table: Any) -> tuple[Any, Any]:
    fitted = lifelines.CoxPHFitter().fit(table.drop(columns="site"), "time", "y")
    return fitted.params_.to_numpy(), fitted.standard_errors_.to_numpy()


def race(entries: dict[str, tuple[Callable[[Any], Any], Any]], turns: int) -> dict[str, float]:
    best: dict[str, float] = {}
    answers = []
    for _ in range(turns):
        for name, (work, data) in entries.items():
            start = time.perf_counter()
            answers.append(work(data))
            best[name] = min(best.get(name, np.inf), time.perf_counter() - start)
    estimates, errors = answers[0]
    for other, _ in (answer for answer in answers if isinstance(answer, tuple)):
        if np.max(np.abs(other - estimates) / errors) > 0.01:
            raise SystemExit("the estimates differ")
    return best


def compare(program: str, case: str, rows: int, turns: int, path: Path) -> None:
    model = case.split("-")[0]
    peers = (
        {"statsmodels Logit": logit, "statsmodels GLM": glm}
        if model == "glm"
        else {"lifelines": cox}
    )
    peaks = []
    for count in rows // 10, rows:
        table = make_table(count, case)
        arrow_csv.write_csv(arrow.Table.from_pandas(table), path)
        peaks.append(run(command_line(program, model, path)).megabytes)
    entries: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "frame": (from_python(model), table),
        "file": (from_command(program, model), path),
        "read_csv": (pd.read_csv, path),
        **{name: (peer, table) for name, peer in peers.items()},
    }
    seconds = race(entries, turns)
    print(f"{case}:  {seconds['frame']:.2f} s from a frame, {seconds['file']:.2f} s from CSV")
    for name in peers:
        from_file = seconds[name] + seconds["read_csv"]
        print(
            f"  {name}: {seconds[name]:.2f} s, or {seconds[name] / seconds['frame']:.1f} times;"
            f" with pandas.read_csv {from_file:.2f} s, {from_file / seconds['file']:.1f} times"
        )
    print(
        f"  peak memory: {peaks[1]:.0f} MB for {table.size * 8 / 1e6:.0f} MB of numbers,"
        f" and {peaks[0]:.0f} MB for a tenth of them"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["glm", "cox-days", "cox-untied"])
    parser.add_argument("--hansa", default="build/hansa")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=2)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for case in asked.cases:
            compare(asked.hansa, case, asked.rows, asked.turns, Path(folder, "table.csv"))


if __name__ == "__main__":
    main()
