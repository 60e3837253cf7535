"""Installs Hansa in each way of docs/install.md, outside the checkout, and does three jobs with it.

`make test-installs` first leaves the wheel and the .deb in dist/. The Python that runs this has
PyTorch, which each install borrows."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace

import conftest
import hubs as hub_tools
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, last, lines, run, site_files


def call(*words, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def newest(pattern):
    return max(ROOT.glob(f"dist/{pattern}"), key=os.path.getmtime)


@pytest.fixture(scope="module", params=["wheel", "git", "deb"])
def installed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    venv.create(prefix := folder / "env")
    python, (packages,) = prefix / "bin/python", prefix.glob("lib/*/site-packages")
    borrowed = [sysconfig.get_path("purelib")]
    if request.param == "deb":
        # Unpacked, it needs no root and leaves the machine as it was.
        call("dpkg-deb", "--extract", newest("hansa_*.deb"), folder)
        prefix = folder / "usr"
        borrowed.insert(0, str(prefix / "lib/python3/dist-packages"))
    else:
        source = newest("hansa-*.whl") if request.param == "wheel" else f"git+{ROOT.as_uri()}"
        call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return SimpleNamespace(folder=folder, prefix=prefix, python=python)


@pytest.fixture(autouse=True)
def use_the_install(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # No install may take its libraries from the working folder.
    (tmp_path / "libjson-c.so.5").write_text("The loader would stop at this.")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for module in conftest, hub_tools:
        monkeypatch.setattr(module, "HANSA", installed.prefix / "bin/hansa")


def in_python(installed, code):
    return call(installed.python, "-c", f"import hansa\n{code}")


def test_it_has_the_package_and_the_manual(installed):
    assert in_python(installed, "print(hansa.__file__)").startswith(str(installed.folder))
    assert (installed.prefix / "share/doc/hansa/docs/install.md").is_file()


def test_a_study_at_four_sites(installed, tmp_path):
    files, hub = site_files("hospitals"), hub_tools.Hub(tmp_path / "hub")
    try:
        hub.join(files, "--label=ill")
        fit = last("fit", "glm", *hub.flag, "--formula=marker ~ age", "--secure-aggregation")
        mean = in_python(installed, "print(hansa.analyze('mean', hub='hub', column='age').result)")
    finally:
        hub.close()
    rows = pd.concat(map(pd.read_csv, files))
    expected = np.polyfit(rows.age, rows.marker, 1)[::-1]
    assert [each["estimate"] for each in fit["coefficients"]] == pytest.approx(expected)
    assert float(mean) == pytest.approx(rows.age.mean())


def test_trees_on_a_workbook(installed):
    ages = np.arange(200) % 50 + 20
    rows = pd.DataFrame(
        {"site": ["a", "b"] * 100, "age": ages, "old": np.where(ages > 44, "y", "n")}
    )
    rows.to_excel("rows.xlsx", startrow=2, startcol=1, index=False)
    run("train", "rows.xlsx", "--client-column=site", "--label=old", "--model=trees", "--out=run")
    assert [each["prediction"] for each in lines("predict", "run", "rows.xlsx")] == [*rows.old]
    code = "print(*hansa.load_run('run').model.predict('rows.xlsx'))"
    assert in_python(installed, code).split() == [*rows.old]


def test_a_pytorch_model_with_its_own_loss(installed):
    page = Path(installed.prefix, "share/doc/hansa/docs/pytorch.md").read_text()
    # The page's examples assert that the models learn.
    in_python(installed, "\n".join(re.findall(r"(?s)```python\n(.*?)```", page)[:2]))
    words = ["train", "synthetic", "--rounds=1", "--algorithm=fedavg"]
    printed = call(installed.python, "-m", "hansa", *words, "--engine=torch", "--json")
    on_torch = json.loads(printed.splitlines()[-1])
    assert on_torch["test_loss"] == pytest.approx(last(*words)["test_loss"], rel=1e-3)


def test_the_wheel_has_the_licences_of_its_libraries():
    with zipfile.ZipFile(newest("hansa-*.whl")) as wheel:
        notices = [Path(name).name for name in wheel.namelist() if "dist-info/licenses/" in name]
    for library in "libopenblas", "libsodium", "libgrpc", "libreadstat", "Apache-2.0":
        assert any(name.startswith(library) for name in notices), library
