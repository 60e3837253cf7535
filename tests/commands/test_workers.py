"""`hansa serve` with no data: TFF's executor service, and --workers."""

import json
import signal
import subprocess
import threading
import time
from collections import Counter

import numpy as np
import pytest
from conftest import HANSA, ROOT, SANITIZED, last, refused, run
from servers import distance, status_of, workers
from wire import Executor, Message, array, channel_to, decode, encode, field, placed, varint


def same(found, expected):
    if isinstance(found, list):
        return len(found) == len(expected) and all(map(same, found, expected))
    wanted = np.array(expected, object).astype(found.dtype).reshape(found.shape)
    if found.dtype.kind in "iu":
        return np.array_equal(found, wanted)
    return np.allclose(found, wanted, 1e-5, 1e-5, equal_nan=True)


def compiled(folder, source):
    (folder / "program.hansa").write_text(source)
    run("compile", folder / "program.hansa", "-o", folder / "program.pb")
    return (folder / "program.pb").read_bytes()


def number(value):
    return field(6, array(np.array(value, "<i4")))


def test_an_independent_client_runs_the_conformance_computations(network):
    channel = channel_to(network.serve().address)
    lines = (ROOT / "tests/conformance/computations.jsonl").read_text().splitlines()
    for case in map(json.loads, lines):
        computation = bytes.fromhex(case["hex"])
        signature = Message(computation)[1][1]
        executor = Executor(channel, case["num_clients"])
        argument = executor.value(encode(case["arg"], signature[1])) if 1 in signature else None
        call = executor.call(executor.function(computation), argument)
        if "error" in case:
            assert status_of(lambda e=executor, c=call: e.compute(c))[0] == "INTERNAL"
        else:
            assert same(decode(executor.compute(call), signature[2]), case["result"]), case["repr"]
        executor.close()
    assert len(lines) > 100


def test_values_structs_and_statuses(network, tmp_path):
    channel = channel_to(network.serve().address)
    executor = Executor(channel, 2)
    assert Executor(channel, 2).id == executor.id != Executor(channel, 3).id
    pair = executor.struct(executor.value(number(3)), executor.value(number(4)))
    add = compiled(tmp_path, "pub fn add(a: int32, b: int32) { (a + b, a) }")
    scalar = Message(field(4, field(1, 3)))
    untyped = b"".join(
        field(n, v[0])
        for n, v in Message(
            compiled(tmp_path, "pub fn f(a: int32, b: int32) { (b, a) }")
        ).fields.items()
        if n != 1
    )
    assert (
        decode(
            executor.compute(executor.select(executor.call(executor.function(add), pair), 0)),
            scalar,
        )
        == 7
    )
    assert (
        decode(
            executor.compute(executor.select(executor.call(executor.function(untyped), pair), 0)),
            scalar,
        )
        == 4
    )
    for mistake in lambda: executor.select(pair, 2), lambda: executor.select(pair, -1):
        assert status_of(mistake)[0] == "NOT_FOUND"
    for mistake in [
        lambda: executor.call(pair),
        lambda: executor.call(executor.function(add)),
        lambda: executor.compute(executor.call(executor.function(add), executor.value(number(1)))),
        lambda: executor.compute(field(1, "seven")),
        lambda: executor.value(placed([number(1)] * 3)),
        lambda: executor.value(placed([number(1)] * 2, all_equal=True)),
        lambda: executor.value(placed([number(1)], "server")),
        lambda: executor.function(add[:-3]),
        lambda: executor.ask("CreateValue", b"\xff"),
    ]:
        assert status_of(mistake)[0] == "INVALID_ARGUMENT"
    assert status_of(lambda: executor.value(b""))[0] == "UNIMPLEMENTED"
    assert status_of(lambda: executor.ask("Reboot", b""))[0] == "UNIMPLEMENTED"
    executor.dispose(pair)
    assert status_of(lambda: executor.compute(pair))[0] == "NOT_FOUND"
    executor.close()
    kept = executor.value(number(1))
    for _ in range(2):
        executor.close()
    executor.dispose(kept)
    assert status_of(lambda: executor.compute(kept))[0] == "FAILED_PRECONDITION"


def test_limits_and_a_vanished_caller(network, tmp_path):
    server = network.serve(
        "--max-message", 1, "--max-memory", 2, "--max-seconds", 1, "--idle-seconds", 1
    )
    executor = Executor(channel_to(server.address), 0)
    block = field(6, array(np.zeros(200_000, "<f4")))
    endless = "pub fn f(x: int32) { while at >= 0 with at = x { at * 1 } }"
    program = compiled(tmp_path, endless)
    assert status_of(lambda: executor.value(block * 2))[0] == "RESOURCE_EXHAUSTED"
    held = [executor.value(block), executor.value(block)]
    assert "--max-memory" in status_of(lambda: executor.value(block))[1]
    call = executor.call(executor.function(program), executor.value(number(1)))
    assert "--max-seconds" in status_of(lambda: executor.compute(call))[1]
    while "gone silent" not in server.log():
        time.sleep(0.1)
    assert status_of(lambda: executor.compute(held[0]))[0] == "FAILED_PRECONDITION"
    other = Executor(channel_to(server.address), 0)
    assert other.value(block) != other.value(block)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--epochs", 3, "--straggler-rate", 0.5],
        ["--steps", 17, "--no-shuffle"],
        ["--algorithm", "scaffold", "--clients-per-round", 3],
        ["--aggregator", "adaptive-clip,median", "--max-fanout", 2],
        ["--algorithm", "ditto", "--subrounds", 2, "--dropout-rate", 0.6],
        ["--epsilon", 8, "--noise-seed", 1, "--clients-per-round", 2],
    ],
)
def test_workers_match_the_local_run(network, toy, tmp_path, words):
    common = ["train", toy.folder, "--rounds", 8, "--batch-size", 4, *words]
    local = last(*common, "--out", tmp_path / "local")
    remote = last(
        *common, "--out", tmp_path / "remote", *workers(*(network.serve() for _ in range(3)))
    )
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5
    assert remote == pytest.approx({**local, "seconds": remote["seconds"]}, abs=1e-5)


def test_run_and_analyze(network, table):
    both = workers(network.serve(), network.serve())
    assert last(
        "run", ROOT / "examples/spread.hansa", "--arg", "[[2,4,4],[4,5],[5,7,9]]", *both
    ) == last("run", ROOT / "examples/spread.hansa", "--arg", "[[2,4,4],[4,5],[5,7,9]]")
    for query in ["quantiles", "histogram", "sum", "heavy-hitters"]:
        words = ["analyze", query, table, "--client-column", "site", "--column", "age"]
        assert last(*words, *both) == last(*words)


def test_a_round_costs_the_same_calls_whatever_the_cohort(network):
    def calls(cohort, rounds):
        proxy = network.proxy(server)
        run(
            "train",
            "synthetic",
            "--test-fraction",
            0,
            "--clients-per-round",
            cohort,
            "--rounds",
            rounds,
            *workers(proxy),
        )
        return Counter(method for method, request, _ in proxy.calls if request)

    server = network.serve()
    assert calls(2, 5) == calls(40, 5)
    assert sum((calls(2, 6) - calls(2, 5)).values()) == 5


def test_rows_travel_once_however_many_epochs(network, toy):
    sizes = []
    for epochs in (2, 200):
        proxy = network.proxy(network.serve())
        run("train", toy.folder, "--rounds", 1, "--epochs", epochs, *workers(proxy))
        sizes.append(sum(len(request) for _, request, _ in proxy.calls))
    assert sizes[1] < 1.1 * sizes[0]


def test_epochs_are_checked(network):
    executor = Executor(channel_to(network.serve("--max-memory", 1).address), 0)

    def epochs(x, y, batch_size, first_dim=-1):
        kinds = (field(4, field(1, dtype) + field(2, varint(first_dim))) for dtype in (1, 3))
        kind = field(2, b"".join(field(1, field(2, each)) for each in kinds))
        rows = field(1, array(np.array(x, "<f4"))) + field(1, array(np.array(y, "<i4")))
        spec = field(1, rows) + field(2, batch_size) + field(3, 5)
        return executor.value(field(4, field(2, kind) + field(100, spec)))

    assert executor.compute(epochs([1, 2, 3], [4, 5, 6], 2))[4][100].get(3) == 5
    many = np.zeros(200_000)
    assert status_of(lambda: epochs(many, many, 2))[0] == "RESOURCE_EXHAUSTED"
    for bad in [([1, 2], [4], 2), ([], [], 2), ([1], [4], 0), ([1, 2], [4, 5], 1, 2)]:
        code, message = status_of(lambda bad=bad: epochs(*bad))
        assert (code, message[:11]) == ("INVALID_ARGUMENT", "epochs take")


@pytest.mark.long
def test_a_restarted_worker_rejoins(network, toy, tmp_path):
    steady, restarted = network.serve(), network.serve()
    words = ["train", toy.folder, "--algorithm", "scaffold", "--client-lr", 0.01]
    seen = Counter()

    def interfere(method, request):
        seen[method] += 1
        if method == "CreateCall" and seen[method] == 3:
            restarted.kill()
        elif method == "CreateCall" and seen[method] == 10:
            restarted.start()
        elif method == "CreateCall" and seen[method] > 10:
            time.sleep(0.05)

    done = run(
        *words,
        "--rounds",
        60,
        "--out",
        tmp_path / "remote",
        *workers(network.proxy(steady, interfere), restarted),
    )
    assert f"{restarted.address} cannot be reached" in done.stderr
    assert f"{restarted.address} is back" in done.stderr
    run(*words, "--rounds", 60, "--out", tmp_path / "local")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5


def test_memory_is_flat_over_a_thousand_rounds(network):
    if SANITIZED:
        pytest.skip("a sanitizer holds on to freed memory")
    server = network.serve()
    command = [
        HANSA,
        "train",
        "synthetic",
        "--model",
        "mlp:64",
        "--algorithm",
        "scaffold",
        "--client-lr",
        "0.01",
        "--clients-per-round",
        "2",
        "--rounds",
        "1300",
        "--eval-every",
        "0",
        "--json",
        *workers(server),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as training:
        sizes = [server.resident_kb() for n, _ in enumerate(training.stdout) if n in (200, 1200)]
    assert training.returncode == 0
    assert sizes[1] - sizes[0] < 4096  # one round's values are 100 kB


def test_addresses_are_checked(network, toy):
    server = network.serve()
    port = server.address.split(":")[1]
    assert "cannot listen" in refused("serve", "--listen", server.address)
    assert "--insecure" in refused("serve", "--listen", f"0.0.0.0:{port}", status=2)
    assert "--insecure" in refused("train", toy.folder, "--workers", f"0.0.0.0:{port}", status=2)
    for address in ["localhost", "127.0.0.1:99999", "[::1", ":80", "127.0.0.1:80/x"]:
        assert "HOST:PORT" in refused("serve", "--listen", address, status=2)
    assert "no data of its own" in refused("train", *workers(server))
    assert "needs --data" in refused("serve", "--label", "x", status=2)
    server.kill()
    assert server.address in refused("train", toy.folder, *workers(server), "--deadline", 0.2)


@pytest.mark.parametrize("deadline", [["--deadline", 2], []])
@pytest.mark.long
def test_a_stopped_workers_share_goes_to_the_others(network, toy, tmp_path, deadline):
    steady, stopped = network.serve(), network.serve()
    words = ["train", toy.folder, "--client-lr", 0.01, "--rounds", 60]
    seen = Counter()

    def interfere(method, request):
        seen[method] += 1
        if method == "CreateCall" and seen[method] in (3, 10):
            stopped.process.send_signal(signal.SIGSTOP if seen[method] == 3 else signal.SIGCONT)
        elif method == "CreateCall" and seen[method] > 10:
            time.sleep(0.02)

    both = workers(network.proxy(steady, interfere), stopped)
    done = run(*words, *deadline, "--out", tmp_path / "remote", *both)
    assert done.stderr.count(f"{stopped.address} cannot be reached") == 1
    assert deadline or f"{stopped.address} is back" in done.stderr
    run(*words, "--out", tmp_path / "local")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5


def test_a_worker_that_never_finishes_is_rested(network, toy):
    ended, held = threading.Event(), []

    def hold(method, request):
        if method == "Compute":
            held.append(request)
            ended.wait()

    both = workers(network.serve(), network.proxy(network.serve(), hold))
    try:
        assert last("train", toy.folder, "--rounds", 20, "--deadline", 2, *both)["round"] == 20
    finally:
        ended.set()
    assert len(held) == 1
