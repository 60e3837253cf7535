import os
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD
from seeds import TARGETS, write_data, write_seeds

FINDINGS = sorted(Path(__file__).parent.glob("findings/*/*"))


def replay(target, inputs):
    done = subprocess.run(
        [BUILD / "hansa_fuzz", *inputs],
        env={**os.environ, "HANSA_FUZZ_TARGET": target},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_accepts_most_of_its_seeds(target, tmp_path, monkeypatch):
    """One that refused them would get no further than a header."""
    monkeypatch.chdir(tmp_path)
    seeds = sorted(write_seeds(target).iterdir())
    done = replay(target, seeds)
    assert int(done.stdout) > len(seeds) / 2, done.stderr


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: path.name)
def test_an_input_that_found_a_fault_gets_the_right_answer(path, tmp_path, monkeypatch):
    """Its name starts with "accepted", or is some words of the error."""
    monkeypatch.chdir(tmp_path)
    write_data()
    done = replay(path.parent.name, [path])
    assert done.stdout == ("1\n" if path.name.startswith("accepted") else "0\n"), done.stderr
    said = done.stderr.replace(str(path), "").replace(" ", "-")
    assert path.name.startswith("accepted") or path.name in said
