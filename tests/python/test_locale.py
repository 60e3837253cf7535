"""Turkish writes a decimal comma, and its capital I is not that of i."""

import os
import subprocess

import pytest
from conftest import run_python

HOST = """
import locale, pathlib, re, sys
import hansa

locale.setlocale(locale.LC_ALL, sys.argv[1])
print(locale.str(0.5))
flags = dict(client_column="SITE", label="score", where="dose>0.5", threads=2)
run = hansa.train(sys.argv[2], rounds=3, client_lr=0.05, set={"mu": 0.5}, algorithm="fedprox",
                  noise_multiplier=0.5, noise_seed=1, out="run", progress=False, **flags)
print([row["train_loss"] for row in hansa.load_run("run").history if "train_loss" in row])
print(run.history[-1]["epsilon"], pathlib.Path("run/ledger.csv").read_text())
print(pathlib.Path("run/run.json").read_text())
print(re.findall(r'(?:points|d)="[^"]*', pathlib.Path("run/report.html").read_text()))
print(hansa.command("predict", "run", sys.argv[2], output="out.csv"), open("out.csv").read())
print(hansa.analyze("quantiles", sys.argv[2], client_column="site", column="dose").text)

source = "setting by = 0.5; pub fn f(x) { x * by + 0.25 }; pub fn g() { by.z }"
part = hansa.library.load("part", source)
scaled = hansa.local_computation(lambda x: part.f(x), "float32", settings={"by": 1.5})
print(scaled(2), hansa.deserialize(scaled.serialize())(2))
try:
    hansa.local_computation(lambda x: part.g(), "float32")
except hansa.ProgramError as error:
    print(error)
"""


def test_results_do_not_depend_on_the_hosts_locale(table, tmp_path, monkeypatch):
    made = subprocess.run(["localedef", "-i", "tr_TR", "-f", "UTF-8", tmp_path / "tr_TR.UTF-8"])
    if made.returncode != 0:
        pytest.skip("the sources of locales are not installed")
    monkeypatch.setitem(os.environ, "LOCPATH", str(tmp_path))
    (tmp_path / "host.py").write_text(HOST)
    outputs = []
    for name in "C", "tr_TR.UTF-8":
        (folder := tmp_path / f"in-{name}").mkdir()
        outputs.append(run_python(tmp_path / "host.py", name, table, cwd=folder).stdout.split("\n"))
    assert [output[0] for output in outputs] == ["0.5", "0,5"]
    assert "3.25 3.25" in outputs[0]
    assert outputs[0][1:] == outputs[1][1:]
