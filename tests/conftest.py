"""Runs the built `hansa` as a user would. HANSA_BUILD names the build folder."""

import contextlib
import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("HANSA_BUILD", ROOT / "build")).resolve()
HANSA = BUILD / "hansa"
SANITIZED = "sanitize" in str(BUILD)
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
)
# The package, as `make test` installs it.
sys.path.insert(0, str(BUILD / "python"))
# A shell's background jobs ignore Ctrl-C, and so would the children that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def run(*words, status=0, **options):
    done = subprocess.run(
        [HANSA, *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )
    if status not in (None, done.returncode):
        pytest.fail(f"exit status {done.returncode}: {done.stderr}")
    return done


def kill(process):
    """Ends a server as a crash would. Under `make coverage`, it first writes its counts."""
    if BUILD.name == "coverage":
        process.send_signal(signal.SIGUSR2)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
    process.kill()
    process.wait()


def peak_bytes(*words):
    # ASan would hold on to 256 MB of freed memory.
    options = f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')} quarantine_size_mb=0"
    # A child's own count of its peak starts from this large parent's, so `time` forks it.
    command = ["env", options, "time", "-f%M", HANSA, *words]
    done = subprocess.run(command, capture_output=True, check=True)
    return int(done.stderr.split()[-1]) * 1024


def overriding(words, *flags):
    """The words, with each `--name=value` or `--name, value` in place of one of that name."""
    names = {str(flag).split("=")[0] for flag in flags if str(flag).startswith("--")}
    kept, rest = [], [*words, "--"]
    while len(rest) > 1:
        word = rest.pop(0)
        if str(word).split("=")[0] not in names:
            kept.append(word)
        elif "=" not in str(word) and not str(rest[0]).startswith("--"):
            rest.pop(0)
    return [*kept, *flags]


def start_python(*words, **options):
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, *map(str, words)], env=environment, text=True, **{**pipes, **options}
    )


def run_python(*words, **options):
    process = start_python(*words, **options)
    output, errors = process.communicate(timeout=300)
    if process.returncode != 0:
        pytest.fail(f"exit status {process.returncode}: {errors}")
    return subprocess.CompletedProcess(words, 0, output, errors)


def lines(*words):
    return [json.loads(line) for line in run(*words, "--json").stdout.splitlines()]


def last(*words):
    return lines(*words)[-1]


def refused(*words, status=1):
    return run(*words, status=status).stderr


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is not here")
    return path


def hospitals():
    """The heart-disease files, with the flags that read them as their README does."""
    files = sorted(shared("data/heart-disease").glob("*.data"))
    return [
        *files,
        "--no-header",
        "--label",
        "14",
        "--positive",
        ">0",
        "--drop",
        "11,12,13",
        "--missing",
        "drop",
    ]


def site_files(name):
    """Made-up tables: `hospitals` has names, record numbers and a rare diagnosis at each."""
    return sorted((ROOT / "tests/fixtures/sites" / name).glob("*.csv"))


def case(name):
    """A small made-up table with one kind of trap in it."""
    return ROOT / "tests/fixtures/cases" / f"{name}.csv"


def write_table(path, delimiter=",", **columns):
    with path.open("w", newline="") as file:
        rows = zip(*columns.values(), strict=True)
        csv.writer(file, delimiter=delimiter).writerows([columns, *rows])
    return path


def write_schema(path, **columns):
    """A column is a list of levels, or a pair of bounds."""
    described = {
        name: {"levels": given} if isinstance(given, list) else {"min": given[0], "max": given[1]}
        for name, given in columns.items()
    }
    path.write_text(json.dumps({"columns": described}))
    return ["--schema", path]


def save_arrays(folder, **arrays):
    folder.mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return folder


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Keeps what Hansa saves for its user out of the real home folder."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder / "hansa"


class Toy:
    """Five clients of uneven size and mix, with four features and three classes."""

    sizes = (7, 12, 5, 20, 9)

    def __init__(self, folder):
        random = np.random.default_rng(3)
        self.owner = np.repeat(np.arange(5), self.sizes)
        self.x = (random.normal(size=(53, 4)) + 0.3 * self.owner[:, None] - 0.6).astype("f")
        self.y = (self.x[:, :3] + random.normal(size=(53, 3))).argmax(1)
        self.folder = save_arrays(folder, x=self.x, y=self.y, client=self.owner)
        self.clients = [(self.x[self.owner == i], self.y[self.owner == i]) for i in range(5)]


@pytest.fixture
def network(tmp_path):
    from servers import Network

    if not (BUILD / "libhansa-grpc.so").exists():
        pytest.skip("the gRPC module is not built")
    started = Network(tmp_path)
    yield started
    started.close()


@pytest.fixture
def hubs(network, tmp_path):
    """Starts a hub with those flags, each time that it is called."""
    from hubs import Hub

    started = []

    def start(*words):
        started.append(Hub(tmp_path / f"hub{len(started)}", *words))
        return started[-1]

    yield start
    for hub in started:
        hub.close()


@pytest.fixture
def clinics(tmp_path):
    """Four files of one layout. Not every one has every category, and some cells are missing."""
    random = np.random.default_rng(5)
    files = []
    for index, name in enumerate(["east", "north", "south", "west"]):
        rows = ["age,dose,arm,ward,outcome,score"]
        for i in range(40 + 15 * index):
            age, dose = int(random.integers(20, 60 + 10 * index)), round(random.random() * 5, 2)
            outcome = "ill" if age + random.normal() * 8 > 45 else "well"
            arm, ward = "abcd"[i % (1 + index)], f"ward {i % 3} of the {'very ' * index}old wing"
            score = 1e6 + 3 * age + random.normal() * 5
            rows.append(
                f"{age},{dose if i % 9 and index else ''},{arm},{ward},{outcome},{score:.1f}"
            )
        files.append(tmp_path / f"{name}.csv")
        files[-1].write_text("\n".join(rows) + "\n")
    return files


@pytest.fixture
def fake(monkeypatch):
    from fake_device import install_fake

    return install_fake(monkeypatch)


@pytest.fixture(params=["cpu", "meta", *["cuda"] * bool(os.environ.get("HANSA_TEST_CUDA"))])
def device(request, monkeypatch):
    """Each device that the PyTorch engine is tested on."""
    if request.param == "meta":
        request.getfixturevalue("fake")
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)
    return request.param


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path / "toy")


@pytest.fixture
def frozen(tmp_path):
    from frozen import Frozen

    return Frozen(tmp_path / "frozen")


@pytest.fixture
def table(tmp_path):
    """A clean table: three sites, two numbers, a category, and labels of each kind."""
    random = np.random.default_rng(0)
    rows = ["site,age,dose,arm,outcome,score"]
    for i in range(120):
        age, dose, arm = int(random.integers(20, 80)), round(random.random() * 5, 2), "ab"[i % 2]
        outcome = "ill" if age + random.normal() * 8 > 50 else "well"
        score = 1000 + 3 * age + random.normal() * 5
        rows.append(f"{['north', 'south', 'west'][i % 3]},{age},{dose},{arm},{outcome},{score:.1f}")
    path = tmp_path / "table.csv"
    path.write_text("\n".join(rows) + "\n")
    return path
