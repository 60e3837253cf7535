"""Frozen weights in programs, run folders and workers."""

import json
import re
import shutil
import struct

import numpy as np
import pytest
from conftest import ROOT, SANITIZED, last, lines, peak_bytes, refused, run
from frozen import WHOLE_BATCHES, Frozen, digest
from safetensors.numpy import load_file, save_file
from servers import distance, status_of, workers
from wire import Executor, Message, channel_to, field, read_array, varint, varints

SCALING = """
let base = parameters("base.safetensors")
pub fn next(state: float32@SERVER, data: {float32*}@CLIENTS) {
  let total = fn(xs) { for x in xs with sum = 0.0 { sum + reduce_sum(x * base.w) } }
  let mean = federated_mean(federated_map(total, data))
  (federated_map(fn(state, mean) { state + mean }, (state, mean)), mean)
}
"""
ARGUMENT = "--arg=[1, [[1, 2], [3]]]"
W = np.arange(6, dtype="f").reshape(2, 3)
SCALED = {"result": [1 + 3 * W.sum(), 3 * W.sum()]}


@pytest.fixture
def program(tmp_path):
    save_file({"w": W, "unused": np.ones(3, bool)}, tmp_path / "base.safetensors")
    (tmp_path / "scale.hansa").write_text(SCALING)
    return tmp_path / "scale.hansa"


def training(frozen, toy, out, rounds):
    return [
        "train",
        toy.folder,
        "--model",
        frozen.model,
        *WHOLE_BATCHES,
        f"--rounds={rounds}",
        "--out",
        out,
    ]


def flip_last_byte(path):
    contents = path.read_bytes()
    path.write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))


@pytest.mark.parametrize("executor", ["compiled", "reference", "layered"])
def test_a_parameter_is_a_constant(program, executor):
    assert last("run", program, ARGUMENT, "--executor", executor) == SCALED
    assert f"parameter[base.safetensors:w]#{digest(W)[:8]}" in run("compile", program).stdout


def test_tensors_need_not_be_aligned(program):
    entries = {
        "unused": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [1, 25]},
    }
    header = json.dumps(entries).encode().ljust(200)
    contents = struct.pack("<Q", len(header)) + header + b"\0" + W.tobytes()
    program.with_name("base.safetensors").write_bytes(contents)
    assert last("run", program, ARGUMENT) == SCALED


def test_a_bad_file_is_refused(program):
    path = program.with_name("base.safetensors")
    whole = path.read_bytes()
    for length, cause in (len(whole) - 1, "but there are"), (20, "cut short"), (0, "cut short"):
        path.write_bytes(whole[:length])
        message = refused("check", program)
        assert cause in message and "scale.hansa:2" in message and "restore" in message
    path.unlink()
    assert "there is no file" in refused("check", program)
    path.mkdir()
    assert "not a regular file" in refused("check", program)


def test_a_saved_program_has_its_parameters_beside_it(program, tmp_path):
    saved, beside = tmp_path / "saved.pb", tmp_path / "saved.parameters.safetensors"
    run("compile", program, "-o", saved)
    run("compile", program, "--form=mapreduce", "-o", tmp_path / "form")
    program.with_name("base.safetensors").unlink()
    assert W.tobytes() not in saved.read_bytes() and digest(W).encode() in saved.read_bytes()
    assert list(load_file(beside)) == ["base.safetensors:w"]
    assert last("run", saved, ARGUMENT) == last("run", tmp_path / "form", ARGUMENT) == SCALED
    flip_last_byte(beside)
    assert "does not have the program's digest" in refused("run", saved, ARGUMENT)
    save_file({"other": W}, beside)
    assert "'base.safetensors:w' is missing from" in refused("run", saved, ARGUMENT)
    beside.unlink()
    assert "copy or move the two together" in refused("run", saved, ARGUMENT)


def test_a_users_own_tensors_are_not_replaced(program, tmp_path):
    save_file({"mine": W}, tmp_path / "parameters.safetensors")
    assert "did not save" in refused("compile", program, "--form=mapreduce", "-o", tmp_path)
    assert list(load_file(tmp_path / "parameters.safetensors")) == ["mine"]


def test_a_run_folder_has_one_copy_and_needs_no_other(frozen, toy, tmp_path):
    out, copy = tmp_path / "run", tmp_path / "run/parameters.safetensors"
    run(*training(frozen, toy, out, 2), "--threads=2")
    written = copy.stat()
    files = [path for path in out.rglob("*") if path.is_file()]
    assert [path for path in files if frozen.wide.tobytes()[:64] in path.read_bytes()] == [copy]
    assert written.st_size < frozen.byte_count + 1000
    np.testing.assert_array_equal(load_file(copy)["base.safetensors:wide"], frozen.wide)

    said = refused("train", *training(frozen, toy, out, 1)[1:], "--dry-run", status=2)
    assert "would replace them" in said
    frozen.file.unlink()
    run("train", "--out", out, "--resume", "--rounds=4")
    assert (copy.stat().st_ino, copy.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    expected = frozen.probabilities(frozen.check(out, toy, 4), toy.x)

    frozen.model.unlink()
    out = shutil.move(out, tmp_path / "moved")
    found = [list(row["probabilities"].values()) for row in lines("predict", out, toy.folder)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    right = expected.argmax(1) == toy.y
    assert last("eval", out, toy.folder, "--all-rows")["accuracy"] == pytest.approx(right.mean())
    run("export", out, "-o", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes().count(frozen.out.tobytes()) == 1
    flip_last_byte(out / "parameters.safetensors")
    assert "the file is damaged" in refused("predict", out, toy.folder)


def test_resume_notices_a_changed_weight_and_mends_its_copy(frozen, toy, tmp_path):
    out = tmp_path / "run"
    run(*training(frozen, toy, out, 1))
    flip_last_byte(frozen.file)
    assert "a frozen weight" in refused("train", "--out", out, "--resume", "--rounds=2")
    frozen.save()
    flip_last_byte(out / "parameters.safetensors")
    run("train", "--out", out, "--resume", "--rounds=2")
    frozen.check(out, toy, 2)
    run("predict", out, toy.folder)


def test_a_dry_runs_folder_has_them(frozen, toy, tmp_path):
    run(*training(frozen, toy, tmp_path / "process", 1), "--dry-run")
    shutil.rmtree(frozen.model.parent)
    run("check", tmp_path / "process")
    batch = json.dumps([[[1, 1, 1, 1], np.zeros((300, 3)).tolist()], []])
    scores = last(
        "run", tmp_path / "process/test.pb", f"--arg=[{batch}, [[[[[1, 2, 3, 4]], [0]]]]]"
    )
    assert scores["result"]["loss"] == pytest.approx(np.log(3))
    assert sum(path.stat().st_size for path in tmp_path.glob("process/*")) < 1.2 * frozen.byte_count


def test_the_manuals_model_trains(toy, tmp_path):
    (text,) = re.findall(r"(?s)```hansa\n(.*?)```", (ROOT / "docs/models.md").read_text())
    (tmp_path / "model.hansa").write_text(text)
    save_file(
        {"kernel": np.hstack([np.eye(4), -np.eye(4)]).astype("f")}, tmp_path / "base.safetensors"
    )
    assert last("train", toy.folder, "--model", tmp_path / "model.hansa")["train_loss"] < np.log(3)


def test_they_pass_the_privacy_check(frozen, toy):
    flags = ["--noise-multiplier=2", "--noise-seed=1", "--accountant=rdp", "--rounds=1"]
    assert last("train", toy.folder, "--model", frozen.model, *flags)["epsilon"] > 0


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_they_are_in_memory_once(toy, tmp_path):
    def peaks(frozen):
        out = frozen.model.with_name("run")
        return np.array(
            [
                peak_bytes(*training(frozen, toy, out, 1), "--threads=4"),
                peak_bytes("train", "--out", out, "--resume", "--rounds=2", "--threads=4"),
                peak_bytes("predict", out, toy.folder),
            ]
        )

    large = Frozen(tmp_path / "large", width=4000, outputs=6000)
    assert max(peaks(large) - peaks(Frozen(tmp_path / "small", width=4))) < 1.4 * large.byte_count


# ---- Workers and sites ----


def sent_bytes(proxy):
    return sum(len(request) for _, request, _ in proxy.calls)


def test_each_worker_is_sent_them_once(network, frozen, toy, tmp_path):
    proxies = [network.proxy(network.serve("--max-message=1")) for _ in range(2)]
    run(*training(frozen, toy, tmp_path / "run", 4), *workers(*proxies))
    frozen.check(tmp_path / "run", toy, 4)
    assert all(1 < sent_bytes(proxy) / frozen.byte_count < 1.2 for proxy in proxies)

    # Cohorts of different sizes take an executor each, and a test takes another program.
    proxy = network.proxy(network.serve())
    flags = ["--noise-multiplier=1", "--accountant=rdp", "--clients-per-round=3", "--noise-seed=1"]
    run("train", toy.folder, "--model", frozen.model, "--rounds=6", *flags, *workers(proxy))
    assert [method for method, _, _ in proxy.calls].count("GetExecutor") > 1
    assert sent_bytes(proxy) < 1.5 * frozen.byte_count


def test_a_worker_that_restarts_is_sent_them_again(network, frozen, toy, tmp_path):
    server, calls = network.serve(), []

    def restart(method, request):
        calls.append(method)
        if method == "CreateCall" and calls.count(method) == 2:
            server.kill()
            server.start()

    run(*training(frozen, toy, tmp_path / "run", 3), *workers(network.proxy(server, restart)))
    assert calls.count("GetExecutor") > 1
    frozen.check(tmp_path / "run", toy, 3)


def test_a_worker_counts_them_until_their_caller_leaves(network, frozen, toy):
    words = ["train", toy.folder, "--model", frozen.model, "--rounds=1"]
    assert "--max-memory" in refused(*words, *workers(network.serve("--max-memory=1")))
    server = network.serve("--max-memory=2")
    for _ in range(3):
        run(*words, *workers(server))


def test_a_worker_checks_them_and_keeps_callers_apart(network, tmp_path):
    save_file({"w": W}, tmp_path / "base.safetensors")
    (tmp_path / "f.hansa").write_text('pub fn f() { parameters("base.safetensors").w }')
    run("compile", tmp_path / "f.hansa", "-o", tmp_path / "f.pb")
    program, server = (tmp_path / "f.pb").read_bytes(), network.serve()
    executor, other = (Executor(channel_to(server.address), 1) for _ in range(2))

    def provide(offset, content):
        shape = field(2, 1) + field(3, field(1, varint(2) + varint(3)))
        piece = field(1, digest(W)) + shape + field(4, offset) + field(5, content)
        call = executor.channel.unary_unary("/hansa.v1.Site/Provide")
        return next(varints(Message(call(field(1, executor.id) + field(2, piece))).get(1)))

    assert "not those of its digest" in status_of(lambda: provide(0, bytes(24)))[1]
    assert "past the end" in status_of(lambda: provide(0, bytes(25)))[1]
    assert [provide(0, W.tobytes()[:9]), provide(4, b"x")] == [9, 9]
    assert "has not sent" in status_of(lambda: executor.function(program))[1]
    assert [provide(9, W.tobytes()[9:]), provide(24, b"x")] == [24, 24]
    result = executor.compute(executor.call(executor.function(program)))
    np.testing.assert_array_equal(read_array(result[6]), W)
    assert "has not sent" in status_of(lambda: other.function(program))[1]


def test_a_sites_approval_covers_them(network, clinics, tmp_path):
    frozen = Frozen(tmp_path / "frozen", inputs=1)
    data, files = ["--label=outcome", "--features=age"], clinics[:2]
    words = ["train", "--model", frozen.model, "--rounds=3", *WHOLE_BATCHES]
    unapproved = network.proxy(network.serve("--data", files[0], *data))
    message = refused(*words, *workers(unapproved, *network.sites(files[1:], *data)))
    assert sent_bytes(unapproved) < frozen.byte_count / 10

    allow = re.search(r"--allow ([0-9a-f]{64})", message)[1]
    sites = [network.proxy(site) for site in network.sites(files, *data, "--allow", allow)]
    run(*words, *workers(*sites), "--out", tmp_path / "sites")
    run(*words, *files, *data, "--out", tmp_path / "local")
    assert distance(tmp_path / "sites", tmp_path / "local") < 1e-4
    assert all(1 < sent_bytes(site) / frozen.byte_count < 1.2 for site in sites)
    assert not any(str(tmp_path).encode() in request for _, request, _ in sites[0].calls)
    flip_last_byte(frozen.file)
    assert "has not been approved" in refused(*words, *workers(*sites))
