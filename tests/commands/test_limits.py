"""Each input is past a limit in docs/limits.md, and is refused in little time and memory."""

import gzip
import resource
import struct
from pathlib import Path

import numpy as np
import pytest
from conftest import SANITIZED, run, save_arrays
from wire import field


def cap():
    # A sanitizer reserves terabytes of addresses, and is many times slower.
    resource.setrlimit(resource.RLIMIT_CPU, (100 if SANITIZED else 10,) * 2)
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


def written(name, contents):
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def sparse(name, start, size):
    with Path(name).open("wb") as file:
        file.write(start)
        file.truncate(size)
    return name


def program(body, before="", parameter=""):
    return ["check", written("p.hansa", f"{before}\npub fn main({parameter}) {{ {body} }}")]


def imports():
    for depth in range(40):
        written(f"{depth}.hansa", f'import "{depth + 1}.hansa" as next')
    return program("1", 'import "0.hansa" as first')


def nested_messages():
    message = b""
    for _ in range(2000):
        message = field(5, field(1, field(2, message)))
    return ["check", written("p.pb", message)]


def with_argument(file):
    return ["run", program("x", parameter="x: int32")[1], f"--arg=@{file}", "--threads=1"]


def npy(header):
    folder = save_arrays(Path("arrays"), y=np.arange(2))
    written("arrays/x.npy", b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode())
    return ["data", folder]


def table(rows, *flags):
    return ["data", written("t.csv", "x,y\n" + "".join(rows)), "--label=y", *flags]


WORDS = [f"w{i},w{i}\n" for i in range(10001)]
DOUBLING = "for _ in range(60) with x = 1.0 { (x, x) }"
CASES = {
    "source size": (lambda: ["check", sparse("p.hansa", b"#", 2**33)], "4194304"),
    "brackets": (lambda: program("(" * 10**5 + "1" + ")" * 10**5), "128"),
    "prefixes": (lambda: program("-" * 10**5 + "1"), "128"),
    "imports": (imports, "32"),
    "calls": (lambda: program("f(0)", "fn f(n) { f(n + 1) }"), "256"),
    "type depth": (lambda: program("1", parameter="x: " + "<" * 100 + ">" * 100), "64"),
    "value depth": (lambda: program("for _ in range(100) with x = 1.0 { (x,) }"), "64"),
    "value parts": (lambda: program(DOUBLING), "200000"),
    "rank": (lambda: program(f"zeros({[1] * 13})"), "12"),
    "elements": (lambda: program(f"zeros({[10**6] * 3})"), "2^48"),
    "range": (lambda: program("sum(range(1000000000000))"), "199999"),
    "loops": (lambda: program("for _ in range(9999) { for _ in range(9999) { 1 } }"), "4000000"),
    "branching": (
        lambda: program(
            "f(99, x)",
            "fn f(n, x) { if n == 0 { x } else { f(n - 1, x) + f(n - 1, -x) } }",
            "x: int32",
        ),
        "4000000",
    ),
    "protobuf size": (lambda: ["check", sparse("p.pb", b"\n", 2**31)], "2000000000"),
    "protobuf depth": (nested_messages, "1024"),
    "onnx size": (
        lambda: ["train", "synthetic", "--model", sparse("m.onnx", b"\n", 2**31)],
        "2000000000",
    ),
    "json size": (lambda: with_argument(sparse("a.json", b"[", 2**33)), str(2**28)),
    "json depth": (lambda: with_argument(written("a.json", "[" * 10**6)), "128"),
    "safetensors header": (
        lambda: [
            "train",
            "synthetic",
            "--init",
            sparse("w", struct.pack("<Q", 10**8 + 1), 10**8 + 9),
        ],
        "100000000",
    ),
    "npy header": (lambda: npy("{" + " " * 2**16 + "}"), "65536"),
    "npy strings": (
        lambda: npy("{'descr': '<U4097', 'fortran_order': False, 'shape': (0,)}"),
        "4096",
    ),
    "columns": (
        lambda: [
            "data",
            written("t.csv", (",".join(map(str, range(100001))) + "\n") * 2),
            "--no-header",
        ],
        "100000",
    ),
    "row size": (
        lambda: [
            "data",
            written("t.csv.gz", gzip.compress(b'x,y\n1,"') + gzip.compress(b"a" * 2**24) * 200),
        ],
        "64 MiB",
    ),
    "classes": (
        lambda: [
            "data",
            save_arrays(Path("arrays"), x=np.zeros(10**6 + 1, "f"), y=np.arange(10**6 + 1)),
            "--task=classification",
        ],
        "1000000 classes",
    ),
    "levels": (
        lambda: table((f"w{i},{i % 2}\n" for i in range(10001)), "--categorical=x"),
        "10000",
    ),
    "characters": (
        lambda: [
            "data",
            written("t.csv", "x\n" + "".join(map(chr, range(0x4E00, 0x8000)))),
            "--text=x",
            "--test-fraction=0",
        ],
        "10000",
    ),
    "groups": (
        lambda: ["analyze", "count", table(WORDS)[1], "--group-by=y", "--threads=1"],
        "10000",
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.long] * (name == "row size")) for name in CASES]
)
def test_input_past_a_limit_is_refused(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    make, limit = CASES[case]
    message = run(*make(), status=1, preexec_fn=cap).stderr
    assert limit in message.split("error")[-1].splitlines()[0].replace(",", ""), message[:2000]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer cannot run under a cap on addresses")
def test_too_little_memory_is_an_error(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    train = ["train", "synthetic", "--model=mlp:30000,30000", "--threads=1"]
    assert "out of memory" in run(*train, status=1, preexec_fn=cap).stderr
