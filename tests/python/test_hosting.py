"""Hansa inside a process that forks, closes its streams, and has signal handlers of its own."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from conftest import run_python, start_python
from safetensors.numpy import save_file
from servers import Network

import hansa

pytestmark = pytest.mark.filterwarnings("ignore:the data names no clients")

PROGRAM = """
import faulthandler, mmap, os, signal, sys, hansa, numpy as np

@hansa.federated_computation(hansa.FederatedType(np.float32, hansa.CLIENTS))
def total(values):
    return hansa.federated_sum(values)

def in_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            print(action(), flush=True)
        except hansa.errors.HansaError as error:
            print(error, flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_computes_and_trains() -> None:
    code = """
values = [1.0] * 5000
def train():
    return hansa.train("synthetic:9", rounds=2, threads=2, progress=False).history[-1]["test_loss"]
print(total(values), train(), flush=True)
for _ in range(3):
    total(values)
    in_child(lambda: f"{total(values)} {train()}")
"""
    printed = run_python("-c", PROGRAM + code).stdout.splitlines()
    assert len(printed) == 4 and len(set(printed)) == 1 and printed[0].startswith("5000")


def test_a_forked_child_does_not_wait_for_its_parents_call(tmp_path: Path) -> None:
    (tmp_path / "p.hansa").write_text("pub fn f(x: int32) { while at >= 0 with at = x { at * 1 } }")
    code = """
import asyncio
async def main():
    with hansa.AsyncContext():
        call = hansa.load("p.hansa")(1)
    # Each step of the coroutine looks once at whether the call has ended.
    call.send(None)
    in_child(lambda: call.send(None))
    call.close()
pause = asyncio.sleep
asyncio.sleep = lambda _: pause(0)
asyncio.run(main())
"""
    assert "was forked" in run_python("-c", PROGRAM + code, cwd=tmp_path).stdout


def test_a_forked_child_does_not_hang_on_workers(network: Network) -> None:
    code = """
def train():
    return len(hansa.train("synthetic:9", rounds=2, workers=sys.argv[1], progress=False).history)
in_child(train)
print(train(), flush=True)
in_child(train)
print(train())
"""
    printed = run_python("-c", PROGRAM + code, network.serve().address).stdout.splitlines()
    assert printed[:2] == ["2", "2"] and printed[-1] == "2"
    assert "forked" in printed[2] and "spawn" in printed[3]


@pytest.mark.parametrize("from_start", [True, False])
def test_closed_streams_corrupt_nothing(tmp_path: Path, from_start: bool) -> None:
    code = "import os, sys, hansa\n" + "os.closerange(0, 3)\n" * (not from_start)
    code += "hansa.train('synthetic:9', rounds=3, out=sys.argv[1], trace=sys.argv[1] + '.json')"
    closing = (lambda: os.closerange(0, 3)) if from_start else None
    run_python("-c", code, tmp_path / "run", preexec_fn=closing)
    assert [row["round"] for row in hansa.load_run(tmp_path / "run").history] == [1, 2, 3]
    assert json.loads((tmp_path / "run.json").read_text())["traceEvents"]


def write_weighted_program(folder: Path) -> None:
    save_file({"w": np.ones(100_000, "f")}, folder / "w.safetensors")
    (folder / "p.hansa").write_text(
        'let frozen = parameters("w.safetensors")\n'
        "pub fn f(x: float32) { reduce_sum(frozen.w * x) }\n"
    )


def test_weights_that_are_cut_short_fail_only_their_own_program(tmp_path: Path) -> None:
    write_weighted_program(tmp_path)
    code = """
whole = open("w.safetensors", "rb").read()
weighted = hansa.load("p.hansa")
print(weighted(1.0))
faulthandler.enable()
os.truncate("w.safetensors", 1000)
for action in (lambda: weighted(2.0), lambda: weighted(2.0), lambda: weighted.save("p.pb")):
    try:
        action()
    except hansa.errors.HansaError as error:
        print(str(error).splitlines()[0])
print(total([1.0, 2.0]))
open("w.safetensors", "wb").write(whole)
print(hansa.load("p.hansa")(3.0))
"""
    printed = run_python("-c", PROGRAM + code, cwd=tmp_path).stdout.splitlines()
    assert [float(printed[i]) for i in (0, 4, 5)] == [1e5, 3, 3e5]
    assert printed[1] == printed[2] == "'w.safetensors' was cut short while it was in use"
    assert not list(tmp_path.glob("p.p*"))


@pytest.mark.parametrize("order", ["enable(); use()", "use(); enable()", "use(); enable(); use()"])
def test_a_hosts_own_bus_error_reaches_its_handler(tmp_path: Path, order: str) -> None:
    write_weighted_program(tmp_path)
    code = f"""
enable, kept = faulthandler.enable, []
def use():
    kept.append(hansa.load("p.hansa"))
    kept[-1](1.0)
{order}
with open("own", "w+b") as file:
    file.truncate(10000)
    own = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    own[9000]
"""
    process = start_python("-c", PROGRAM + code, cwd=tmp_path)
    errors = process.communicate(timeout=60)[1]
    assert errors.count("Fatal Python error: Bus error") == 1
    assert process.returncode == -signal.SIGBUS or "Sanitizer" in errors


def test_saving_replaces_no_input(tmp_path: Path, table: Path) -> None:
    write_weighted_program(tmp_path)
    run = hansa.train(table, label="outcome", rounds=1, progress=False)
    files = [table, tmp_path / "p.hansa", tmp_path / "w.safetensors", run.folder / "model.pb"]
    before = [file.read_bytes() for file in files]
    for action in [
        lambda: hansa.train(table, label="outcome", trace=table),
        lambda: run.model.export(table),
        lambda: run.model.export(files[3]),
        lambda: hansa.load(files[1]).save(files[1]),
        lambda: hansa.load(files[1]).save(files[2]),
    ]:
        with pytest.raises(hansa.errors.UsageError, match="would replace"):
            action()
    assert [file.read_bytes() for file in files] == before


def test_a_nan_in_an_array_is_named() -> None:
    x, y = np.ones((40, 2), "f"), np.arange(40) % 2
    model = hansa.train(x, y, rounds=1, progress=False).model
    x[17, 1] = np.nan
    for action in (
        lambda: hansa.train(x, y),
        lambda: model.predict(x),
        lambda: model.evaluate(x, y),
    ):
        with pytest.raises(hansa.errors.DataError, match=r"x\.npy' holds nan in row 17"):
            action()


def test_a_keyword_given_twice_is_refused() -> None:
    with pytest.raises(hansa.errors.UsageError, match="given twice"):
        hansa.train("synthetic:9", batch_size=2, **{"batch-size": 3})


def test_a_run_loads_whatever_its_files_are_called(tmp_path: Path, table: Path) -> None:
    name = shutil.copy(table, tmp_path / os.fsdecode(b"caf\xe9.csv"))
    folder = tmp_path / os.fsdecode(b"r\xfcn")
    hansa.train(name, label="outcome", rounds=1, out=folder, progress=False)
    # Earlier releases wrote the name's own bytes.
    record = folder / "run.json"
    for text in (record.read_bytes(), record.read_bytes().replace(b"\\udce9", b"\xe9")):
        record.write_bytes(text)
        run = hansa.load_run(folder)
        assert len(run.model.predict(name)) == 120 and "<iframe" in run._repr_html_()
    assert len(hansa.train(out=folder, resume=True, rounds=2, progress=False).history) == 2
