"""How an engine is asked for, how it fails, and how a run moves from one to the other."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from clients import uneven_clients
from conftest import BUILD, MPIRUN, ROOT, refused, run, start_python
from python_sites import PythonSites
from torch import nn
from torch_steps import Wired

import hansa

pytestmark = pytest.mark.filterwarnings("ignore::hansa.HansaWarning")
OPTIONS = {"algorithm": "fedavg", "batch_size": 4, "progress": False}
WORDS = ["train", "synthetic", "--algorithm=fedavg", "--clients-per-round=5"]


def module(wiring=lambda m, x: m.b(m.n(m.a(x)).relu())):
    torch.manual_seed(0)
    return Wired(wiring, a=nn.Linear(6, 6), n=nn.BatchNorm1d(6), b=nn.Linear(6, 3))


def train(**options):
    return hansa.train(*uneven_clients(), **OPTIONS | options)


def command(*words):
    """As pip installs it."""
    process = start_python("-m", "hansa", *words)
    output, errors = process.communicate(timeout=120)
    return subprocess.CompletedProcess(words, process.returncode, output, errors)


def test_the_first_line_names_the_engine_and_the_device():
    first = command(*WORDS, "--rounds=1", "--engine", "torch", "--device=cpu").stderr.splitlines()[
        0
    ]
    assert first.endswith("with the torch engine on cpu.")
    assert run(*WORDS, "--rounds=1").stderr.splitlines()[0].endswith("the native engine on cpu.")
    assert train(rounds=1, device="cpu").engine == "native"


def test_the_program_without_python_says_where_the_engine_is():
    assert "in Hansa's Python package" in refused(*WORDS, "--device", "cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "native", "device": "cuda"}, "native engine runs on the CPU"),
        ({"device": "gpu"}, "PyTorch has no device 'gpu'"),
        ({"engine": "jax"}, "jax"),
        ({"engine": "torch", "executor": "reference"}, "leave out executor="),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(hansa.UsageError, match=message):
        train(rounds=1, **options)


def test_a_missing_device_or_pytorch_leaves_the_run_as_it_was(tmp_path):
    run(*WORDS, "--rounds=2", "--out", out := tmp_path / "run")
    again = [*WORDS, "--rounds=3", "--out", out, "--resume"]
    done = command(*again, "--device=cuda:99")
    assert done.returncode == 1 and "cannot use the device 'cuda:99'" in done.stderr
    assert "Traceback" not in done.stderr
    without = "import sys, _hansa_command; sys.modules['torch'] = None; _hansa_command.main()"
    errors = start_python("-c", without, *again, "--engine=torch").communicate()[1]
    assert "needs PyTorch" in errors and "pip install torch" in errors and "Traceback" not in errors
    assert command(*again, "--engine=torch").returncode == 0
    assert len(hansa.load_run(out).history) == 3


@pytest.mark.parametrize("model", [lambda: "mlp:5", module], ids=["library", "module"])
def test_a_run_moves_between_engines(model, tmp_path):
    for rounds, engine in enumerate(["native", "torch", "native", "torch"], 1):
        moved = train(model=model(), rounds=rounds, out=tmp_path, resume=rounds > 1, engine=engine)
        assert moved.engine == engine
    for name, wanted in train(model=model(), rounds=4).model.weights.items():
        np.testing.assert_allclose(moved.model.weights[name], wanted, atol=1e-4)


def test_a_run_does_not_move_to_another_module(tmp_path):
    train(model=module(), rounds=1, out=tmp_path)
    other = module(lambda m, x: m.b(m.n(m.a(x)).tanh()))
    with pytest.raises(hansa.HansaError, match="has changed"):
        train(model=other, rounds=2, out=tmp_path, resume=True, engine="torch")


def test_an_exception_in_a_module_comes_back_and_the_resumed_run_is_the_unbroken_one(tmp_path):
    failing = []

    def wiring(m, x):
        if failing:
            raise KeyError("no such ward")
        return m.b(nn.functional.dropout(m.n(m.a(x if x.sum() > 0 else -x)), 0.2, m.training))

    options = {"rounds": 4, "engine": "torch"}
    breaking = [lambda row: failing.extend([None] * (row["round"] == 2))]
    with pytest.raises(KeyError, match="no such ward") as caught:
        train(model=module(wiring), out=tmp_path, callbacks=breaking, **options)
    assert "wiring" in [entry.name for entry in caught.traceback]
    if sys.version_info >= (3, 11):
        assert "at client 0" in (notes := "".join(caught.value.__notes__)) and "round 3" in notes
    assert len(hansa.load_run(tmp_path).history) == 2
    failing.clear()
    resumed = train(model=module(wiring), out=tmp_path, resume=True, **options).model.weights
    for name, wanted in train(model=module(wiring), **options).model.weights.items():
        np.testing.assert_array_equal(resumed[name], wanted)


@pytest.mark.parametrize("start", ["command", "python"])
def test_ctrl_c_saves_the_run(start, tmp_path):
    script = (
        "import hansa, sys; hansa.train('synthetic', algorithm='fedavg', rounds=100000,"
        " engine='torch', out=sys.argv[1], callbacks=[lambda row: print(row, flush=True)])"
    )
    words = ["-m", "hansa", *WORDS, "--rounds=100000", "--engine=torch", "--json", "--out"]
    process = start_python(*(words if start == "command" else ["-c", script]), tmp_path)
    for _ in range(3):
        process.stdout.readline()
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert 2 <= len(hansa.load_run(tmp_path).history) < 1000


MODELS = {
    "library": lambda: "mlp:5",
    "module": module,
    "branching": lambda: module(lambda m, x: m.b(m.a(x if x.sum() > 0 else -x))),
}
ON_RANKS = """
import json, sys, hansa, test_choosing_engines as tests
run = tests.train(model=tests.MODELS[sys.argv[1]](), rounds=2, engine="torch", threads=1, mpi=True)
if run is not None:
    print(json.dumps(run.history[-1]["test_loss"]))
"""


@pytest.mark.skipif(
    not (BUILD / "libhansa-mpi.so").exists() or not shutil.which("mpirun"),
    reason="the MPI module is not built",
)
@pytest.mark.parametrize("model", MODELS)
def test_ranks_each_run_their_share(model):
    alone = train(model=MODELS[model](), rounds=2, engine="torch")
    done = subprocess.run(
        [*MPIRUN.split(), "-n", "2", sys.executable, "-c", ON_RANKS, model],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx(alone.history[-1]["test_loss"], abs=1e-5)


def test_each_rank_takes_a_gpu_of_its_own(monkeypatch):
    from hansa._engine.device import _find

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_RANK", "6")
    assert (str(_find("cuda")), str(_find("cuda:1"))) == ("cuda:2", "cuda:1")


SITES = """
import clients
x, y, client = clients.uneven_clients(count=8)
start("a", x[client < 4], y[client < 4], engine="torch", trust_coordinator=True)
serve("b", x[client >= 4], y[client >= 4], trust_coordinator=True)
"""


@pytest.mark.skipif(not (BUILD / "libhansa-grpc.so").exists(), reason="gRPC is not built")
def test_each_site_chooses_its_own_engine(tmp_path):
    sites = PythonSites(
        tmp_path, f"sys.path.append({str(ROOT / 'tests/engine')!r}){SITES}", "a", "b"
    )
    options = OPTIONS | {"rounds": 2, "no_shuffle": True, "test_fraction": 0}
    try:
        remote = hansa.train(**options | sites.at("a", "b"))
        with pytest.raises(hansa.UsageError, match="each site or worker gives its own"):
            hansa.train(device="cuda", **options | sites.at("a", "b"))
    finally:
        sites.kill()
    x, y, client = uneven_clients(count=8)
    local = hansa.train(x, y, client // 4, **options)
    assert remote.engine is None and "the torch engine on cpu" in sites.log()
    assert remote.history[-1]["train_loss"] == pytest.approx(local.history[-1]["train_loss"], 1e-5)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/gpu.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1])
    for line in re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines():
        assert command(*shlex.split(line, comments=True)[1:]).returncode == 0
    moved = hansa.load_run("runs/moved")
    assert (moved.engine, len(moved.history)) == ("native", 6)
