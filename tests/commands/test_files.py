"""No command loses a user's file, or computes from one that is damaged."""

import csv
import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import HANSA, last, lines, refused, run, save_arrays
from safetensors.numpy import load_file, save_file
from servers import Network, workers

TRAIN = ["train", "table.csv", "--label", "outcome", "--client-column", "site", "--rounds", "2"]
ARRAYS = ["train", "toy", "--rounds", "2"]


def contents() -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


@pytest.fixture
def here(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, table: Path, toy: object) -> None:
    """Works in a folder that has table.csv, the arrays in toy, and a run on each."""
    monkeypatch.chdir(tmp_path)
    run(*TRAIN, "--out", "run")
    run(*ARRAYS, "--out", "toy-run")


@pytest.mark.long
def test_no_output_replaces_an_input(here: None) -> None:
    for name in ("new.csv", "test.csv"):
        shutil.copy("table.csv", name)
    shutil.copy("run/model.safetensors", "first.safetensors")
    Path("schema.json").write_text("{}")
    Path("cohorts.txt").write_text("north\nwest\n")
    Path("argument.json").write_text("3")
    Path("inner.hansa").write_text("pub let one = 1\n")
    Path("outer.hansa").write_text(
        'import "inner.hansa" as inner\npub fn f(x: int32) { x + inner.one }\n'
    )
    Path("model.hansa").write_text('import "inner.hansa" as inner\n' + run("show", "mlp").stdout)
    Path("link.csv").symlink_to("table.csv")
    Path("second.csv").hardlink_to("table.csv")
    Path("second.npy").hardlink_to("toy/y.npy")
    Path("toy-link").symlink_to("toy")
    Path("dangling").symlink_to("toy/test_x.npy")
    Path("leaf/train").mkdir(parents=True)
    Path("leaf/train/a.json").write_text('{"user_data": {"a": {"x": [[1]], "y": [0]}}}')
    Path("state").mkdir()
    shutil.copy("table.csv", "state/ledger.csv")
    save_arrays(Path("linked"), y=np.load("toy/y.npy"))
    shutil.copy("toy/x.npy", "elsewhere.bin")
    Path("linked/x.npy").symlink_to("../elsewhere.bin")
    count = ["analyze", "count", "table.csv"]
    before = contents()
    for words in [
        *([*TRAIN, "--trace", name] for name in ["table.csv", "link.csv", "second.csv"]),
        [*TRAIN, "--trace", "toy/../table.csv", "--out", "fresh"],
        [*TRAIN, "--trace", Path("table.csv").absolute()],
        [*TRAIN, "--test", "test.csv", "--trace", "test.csv"],
        [*TRAIN, "--init", "first.safetensors", "--trace", "first.safetensors"],
        [*TRAIN, "--init", "run", "--trace", "run/model.safetensors"],
        [*TRAIN, "--init", "run", "--out", "run", "--dry-run"],
        [*TRAIN, "--schema", "schema.json", "--trace", "schema.json"],
        [*TRAIN, "--cohorts", "cohorts.txt", "--trace", "cohorts.txt"],
        [*TRAIN, "--model", "model.hansa", "--trace", "model.hansa"],
        [*TRAIN, "--model", "model.hansa:4", "--trace", "model.hansa"],
        [*TRAIN, "--model", "model.hansa", "--trace", "inner.hansa", "--out", "fresh"],
        ["train", "--resume", "--out", "run", "--trace", "table.csv"],
        ["train", "leaf", "--trace", "leaf/train/a.json"],
        ["train", "linked", "--trace", "elsewhere.bin"],
        *(
            ["predict", "toy-run", "toy", "-o", name]
            for name in ["toy/x.npy", "toy/client.npy", "toy-link/y.npy", "second.npy", "dangling"]
        ),
        ["predict", "run", "new.csv", "-o", "new.csv"],
        ["predict", "run", "new.csv", "-o", "table.csv"],
        *(["export", "run", "-o", name] for name in Path("run").rglob("*.*")),
        ["compare", "toy-run", "run", "-o", "run/report.html"],
        ["compile", "outer.hansa", "-o", "outer.hansa"],
        ["compile", "outer.hansa", "-o", "inner.hansa"],
        ["run", "outer.hansa", "--arg", "3", "--trace", "inner.hansa"],
        ["run", "outer.hansa", "--arg", "@argument.json", "--trace", "argument.json"],
        [*count, "--trace", "table.csv"],
        [*count, "--epsilon", "1", "--ledger", "table.csv"],
        ["serve", "--data", "state/ledger.csv", "--state", "state", "--listen", "127.0.0.1:0"],
    ]:
        assert "would replace an input" in refused(*words, status=2), words
        assert contents() == before, words
    for words in [
        [*TRAIN, "--out", "fresh", "--trace", "fresh/../fresh/metrics.csv"],
        [*TRAIN, "--out", "run", "--resume", "--trace", "run/checkpoints/memory.bin"],
        [*count, "--epsilon", "1", "--ledger", "both", "--trace", "./both"],
    ]:
        assert "would both write" in refused(*words, status=2), words
    # This one fails before it comes to the import.
    refused(*ARRAYS, "--label", "x", "--model", "model.hansa", "--trace", "inner.hansa", status=2)
    assert contents() == before


def test_keys_are_inputs_too(here: None, network: Network) -> None:
    run("certs", "authority", "keys")
    words = [*workers(network.serve()), "--tls", "keys", "--trace", "keys/key.pem"]
    before = contents()
    assert "would replace an input" in refused(*ARRAYS, *words, status=2)
    assert "would replace an input" in refused(
        "certs", "sign", "keys", "--authority", "keys", status=2
    )
    assert contents() == before


def test_no_output_is_named_as_a_format_that_it_is_not(here: None) -> None:
    for words in ["predict", "run", "table.csv", "-o=p.XLSX"], ["compare", "run", "-o=c.pdf"]:
        assert "would be misnamed" in refused(*words, status=2)
        assert not Path(words[-1][3:]).exists()


def test_other_names_in_an_inputs_folder_are_free(here: None) -> None:
    for _ in range(2):
        for output in ("toy/predictions.csv", "toy-run/predictions.csv"):
            run("predict", "toy-run", "toy", "-o", output)
            assert len(Path(output).read_text().splitlines()) == 54
        run(*ARRAYS, "--out", "toy", "--resume", "--trace", "toy/trace.json")
        assert json.loads(Path("toy/trace.json").read_text())["traceEvents"]


def test_a_form_does_not_replace_its_program(here: None) -> None:
    run(*ARRAYS, "--dry-run", "--out", "programs")
    for form in ("mapreduce", "distribute-aggregate", "mergeable"):
        run("compile", "programs/next.pb", "--form", form, "-o", f"programs/{form}")
        for part in Path("programs", form).iterdir():
            assert "would replace an input" in refused(
                "compile", part, "--form", form, "-o", part.parent, status=2
            )
            assert "would replace an input" in refused("compile", part.parent, "-o", part, status=2)
    run("compile", "programs/next.pb", "--form", "mergeable", "-o", ".")


def test_a_sites_arrays_may_be_saved_again_between_runs(here: None, network: Network) -> None:
    Path("toy/client.npy").unlink()
    words = [
        "train",
        "--algorithm=fedavg",
        "--rounds=1",
        *workers(*network.trusting_sites(["toy"])),
    ]
    first = last(*words)
    np.save("toy/x.npy", 2 * np.load("toy/x.npy"))
    assert last(*words)["test_loss"] != first["test_loss"]


WRITERS = [
    ["predict", "run", "table.csv", "-o"],
    ["export", "run", "-o"],
    ["compare", "run", "-o"],
    [*ARRAYS, "--trace"],
]


@pytest.mark.parametrize("words", WRITERS, ids=lambda words: words[0])
def test_a_file_keeps_its_mode_and_its_links(here: None, words: list[str]) -> None:
    file = Path("out")
    for mode in (0o600, 0o664):
        file.write_text("old")
        file.chmod(mode)
        groups = [12345] if os.geteuid() == 0 else os.getgroups() or [os.getegid()]
        os.chown(file, -1, groups[-1])
        run(*words, file, umask=0o027)
        assert (stat.S_IMODE(file.stat().st_mode), file.stat().st_gid) == (mode, groups[-1])
        assert file.stat().st_size > 100
    Path("links").mkdir()
    Path("links/first").symlink_to("second")
    Path("links/second").symlink_to("../target")
    for _ in ("dangling", "there"):
        run(*words, "links/first", umask=0o027)
        assert Path("links/first").is_symlink() and Path("links/second").is_symlink()
        assert Path("target").stat().st_size > 100
        assert stat.S_IMODE(Path("target").stat().st_mode) == 0o640
    assert not list(Path().rglob("*.partial"))


def test_resuming_keeps_the_modes_of_a_runs_files(here: None) -> None:
    files = [path for path in Path("run").iterdir() if path.is_file()]
    for path in files:
        path.chmod(0o600)
    run("train", "--resume", "--out", "run", "--rounds", 3)
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_pipes_and_streams_are_written_through(here: None) -> None:
    words = ["predict", "run", "table.csv"]
    expected = run(*words).stdout
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        run(*words, "-o", "pipe")
        assert reader.communicate()[0] == expected
    assert Path("pipe").is_fifo()
    # The link is the test's own, so a fault here cannot harm /dev.
    Path("stdout").symlink_to("/proc/self/fd/1")
    assert run(*words, "-o", "stdout").stdout == expected
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run([HANSA, *words, "-o", "stdout"], stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + expected
    Path("loop").symlink_to("loop")
    assert "cannot write 'loop'" in refused(*words, "-o", "loop")
    run(*words, "-o", "n" * 255)
    assert Path("n" * 255).read_text() == expected


def test_a_terminal_is_written_through(here: None) -> None:
    ours, theirs = os.openpty()
    Path("one.csv").write_text("age,dose,arm,score\n30,1,a,1100\n")
    run("predict", "run", "one.csv", "-o", os.ttyname(theirs))
    assert os.read(ours, 15) == b"row,prediction,"
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_corrupt_nothing(here: None, closed: str) -> None:
    words = [*TRAIN, "--out", "closed", "--json", "--trace", "trace.json"]
    subprocess.run(["sh", "-c", f'exec "$@" {closed}', "sh", HANSA, *words], check=True)
    with Path("closed/metrics.csv").open() as file:
        assert [row["round"] for row in csv.DictReader(file)] == ["1", "2"]
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (
        Path("closed/model.safetensors").read_bytes() == Path("run/model.safetensors").read_bytes()
    )


@pytest.mark.parametrize("kept", [0, 128, 200_000, 399_000, None])
def test_an_array_that_changes_while_it_is_used_is_an_error(
    tmp_path: Path, kept: int | None
) -> None:
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 100)).astype("f")
    folder = save_arrays(tmp_path / "arrays", x=x, y=x[:, 0] > 0, client=np.arange(1000) % 4)
    words = ["train", folder, "--client-lr", 0.001, "--threads", 2]
    saving = ["--out", tmp_path / "run", "--checkpoint-every", 1, "--rounds", 10**6, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([HANSA, *map(str, words + saving)], text=True, **pipes) as training:
        for _ in range(3):
            training.stdout.readline()
        if kept is None:
            np.save(folder / "x.npy", -x)
        else:
            os.truncate(folder / "x.npy", kept)
        errors = training.communicate(timeout=60)[1]
    assert training.returncode == 1 and "x.npy' was cut short" in errors
    if kept is not None:
        assert "x.npy" in refused(*words)
    # What was saved came from whole rows.
    np.save(folder / "x.npy", x)
    rounds = json.loads((tmp_path / "run/run.json").read_text())["rounds_saved"]
    run(*words, "--rounds", rounds, "--out", tmp_path / "whole")
    saved, whole = (load_file(tmp_path / name / "model.safetensors") for name in ("run", "whole"))
    assert all(np.array_equal(saved[name], whole[name]) for name in whole)


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        ("x", "f4", np.nan),
        ("x", "f4", -np.inf),
        ("x", ">f4", np.nan),
        ("x", "f2", np.inf),
        ("x", "f8", 1e39),
        ("y", "f4", np.nan),
        ("test_x", "f4", np.nan),
        ("test_y", "f8", np.inf),
    ],
)
def test_a_number_that_is_not_finite_is_named(
    tmp_path: Path, name: str, dtype: str, value: float
) -> None:
    x, y = np.ones((700, 3), "f"), np.arange(700) % 2
    arrays = {"x": x, "y": y, "test_x": x, "test_y": y}
    run("train", save_arrays(tmp_path / "good", **arrays), "--rounds", 1, "--out", tmp_path / "run")
    for row in (0, 400, 699):
        broken = arrays[name].astype(dtype)
        broken[row, ...].flat[-1] = value
        folder = save_arrays(tmp_path / "bad", **{**arrays, name: broken})
        commands = [["train"]]
        if name.startswith("test"):
            commands += [["eval", tmp_path / "run"]]
            commands += [["predict", tmp_path / "run"]] * (name == "test_x")
        for command in commands:
            assert f"/{name}.npy' holds {value:g} in row {row}," in refused(*command, folder)


def test_leaf_json_names_the_row_of_a_nan(tmp_path: Path) -> None:
    for value in (np.nan, np.inf, 1e39):
        clients = {"ann": {"x": [[1], [2], [value]], "y": [0, 1, 0]}}
        (tmp_path / "leaf.json").write_text(json.dumps({"user_data": clients}))
        message = refused("train", tmp_path / "leaf.json")
        assert all(part in message for part in ("leaf.json", "'ann'", "row 2"))


def test_a_repeated_flag_is_not_dropped(here: None) -> None:
    for more, named in [
        (["--rounds", 5], "--rounds is given twice, as '2' and as '5'"),
        (["--out", "a", "--out=b"], "--out is given twice"),
        (["--no-shuffle", "--no-shuffle=false"], "--no-shuffle is given twice"),
        (["--set", "client_lr=1", "--set", "client-lr=2"], "'client_lr=1' and as 'client-lr=2'"),
        (["--algorithm", "fedprox", "--set", "fedprox.mu=1", "--set", "mu=2"], "'fedprox.mu=1'"),
    ]:
        assert named in refused(*TRAIN, *more, status=2)
    words = ["predict", "run", "table.csv"]
    assert "--output is given twice" in refused(*words, "-o", "a", "--output", "b", status=2)
    assert "--run is given twice" in refused(*words, "--run", "toy-run", status=2)
    assert last(*TRAIN, "--rounds", 2)["round"] == 2


def save_bfloat16(tensors: dict[str, np.ndarray], path: str) -> None:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    save_file({name: (x.view("u4") >> 16).astype("u2") for name, x in tensors.items()}, path)
    saved = Path(path).read_bytes()
    end = 8 + int.from_bytes(saved[:8], "little")
    header = saved[8:end].replace(b'"U16"', b'"BF16"')
    Path(path).write_bytes(len(header).to_bytes(8, "little") + header + saved[end:])


def test_first_weights_may_have_any_precision(here: None) -> None:
    weights = load_file("toy-run/model.safetensors")
    for dtype in ("f2", "f8", "bf16"):
        if dtype == "bf16":
            save_bfloat16(weights, "first.safetensors")
            expected = {name: (x.view("u4") >> 16 << 16).view("f") for name, x in weights.items()}
        else:
            expected = {name: x.astype(dtype) for name, x in weights.items()}
            save_file(expected, "first.safetensors")
        run(*ARRAYS, "--init", "first.safetensors", "--client-lr", 0, "--out", dtype)
        for name, found in load_file(f"{dtype}/model.safetensors").items():
            assert found.dtype == "f" and np.array_equal(found, expected[name])
    save_file({name: x.astype("f8") * 1e300 for name, x in weights.items()}, "first.safetensors")
    assert "too large for float32" in refused(*ARRAYS, "--init", "first.safetensors")
    save_file({name: x.astype("i4") for name, x in weights.items()}, "first.safetensors")
    assert "does not fit" in refused(*ARRAYS, "--init", "first.safetensors")


def test_names_need_not_be_utf8(here: None) -> None:
    names = [
        os.fsdecode(name) for name in (b"caf\xe9.csv", b"caf\xe8 \\udce9 \xf0\x9f\x92\x80.csv")
    ]
    folder = os.fsdecode(b"r\xfcn")
    for name in names:
        shutil.copy("table.csv", name)
    words = ["train", *names, "--label", "outcome", "--out", folder]
    run(*words, "--rounds", 2, errors="replace")
    assert json.loads(Path(folder, "run.json").read_text("utf-8"))["options"]["data"] == names
    run("train", "--resume", "--out", folder, "--rounds", 3, errors="replace")
    run(*words, "--resume", "--rounds", 4, errors="replace")
    assert "caf\ufffd" in Path(folder, "report.html").read_text("utf-8")
    shutil.copytree(folder, "copy")
    assert lines("compare", "copy")[0]["runs"] == 1
    done = run("eval", folder, *names, "--json", errors="surrogateescape")
    assert set(json.loads(done.stdout.encode())["clients"]) == {name[:-4] for name in names}
