"""The files in tests/fixtures/saved were written by releases, and must open in every later one."""

import csv
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT, SANITIZED, last, lines, refused, run, run_python
from earlier import use_and_resume, use_source
from safetensors.numpy import load_file
from servers import distance, workers

FLAGS = ["table.csv", "--client-column=site", "--label=outcome", "--test-every=4"]
RUNS = {
    "run": ["--algorithm=scaffold", "--server-optimizer=adam", "--batch-size=4"],
    "private-run": ["--noise-multiplier=2", "--noise-seed=1"],
}


SAVED = ROOT / "tests/fixtures/saved"
SOURCE_RESULTS = json.loads((SAVED / "1/sources.json").read_text())


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED / "1", tmp_path / "saved"))


def nearly(expected):
    """Another instruction set may round differently."""
    return {
        path: pytest.approx(value, 1e-4, 1e-6) if isinstance(value, float) else value
        for path, value in expected.items()
    }


def column(text, name):
    return np.array([row[name] for row in csv.DictReader(text.splitlines())])


@pytest.mark.parametrize("folder", RUNS)
def test_a_run_predicts_what_its_weights_say(folder):
    table, weights = Path("table.csv").read_text(), load_file(f"{folder}/model.safetensors")
    scaling = json.loads(Path(folder, "run.json").read_text())["data"]["columns"][0]
    age = (column(table, "age").astype(float) - scaling["mean"]) / scaling["scale"]
    features = np.stack([age, column(table, "arm") == "a", column(table, "arm") == "b"], 1)
    odds = np.exp(features @ weights["kernel"].T + weights["bias"])
    expected = odds[:, 0] / odds.sum(1)
    found = column(run("predict", folder, "table.csv").stdout, "probability_ill").astype(float)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    right = (expected > 0.5) == (column(table, "outcome") == "ill")
    assert last("eval", folder, "table.csv", "--all-rows")["accuracy"] == pytest.approx(
        right.mean()
    )
    run("export", folder, "-o", "model.onnx")
    assert folder in run("compare", folder).stdout


@pytest.mark.parametrize("folder", RUNS)
def test_a_run_resumes_from_its_checkpoint(folder):
    resumed = run("train", "--out", folder, "--resume", "--rounds=4", "--json").stdout.splitlines()
    assert [json.loads(line)["round"] for line in resumed] == [3, 4]
    whole = last("train", *FLAGS, *RUNS[folder], "--rounds=4", "--out=whole")
    assert json.loads(resumed[-1]).get("epsilon") == pytest.approx(whole.get("epsilon"))
    for name, weights in load_file("whole/model.safetensors").items():
        np.testing.assert_allclose(
            load_file(f"{folder}/model.safetensors")[name], weights, atol=1e-5
        )


@pytest.mark.parametrize(
    "folder",
    sorted(
        str((path.parent / name).relative_to(SAVED))
        for path in SAVED.glob("*/*/expected.json")
        for name in json.loads(path.read_text())
    ),
)
def test_a_run_of_each_task_gives_what_its_own_version_did(folder, tmp_path, monkeypatch):
    if "python" in folder and SANITIZED:
        pytest.skip("the Python package is not built with sanitizers")
    monkeypatch.chdir(shutil.copytree((SAVED / folder).parent, tmp_path / "tasks"))
    name = Path(folder).name
    expected, found = json.loads(Path("expected.json").read_text())[name], use_and_resume(name)
    assert {path: found.get(path) for path in expected} == nearly(expected)


def test_a_run_that_starts_from_an_earlier_one_keeps_its_levels_but_not_its_filter(monkeypatch):
    monkeypatch.chdir("messy")
    flags = ["table.csv", "--client-column=site", "--label=outcome", "--where=arm!=drug"]
    cures = ["--decimal=comma", "--missing-marker=Na", "--test-fraction=0"]
    found = last(
        "train", *flags, *cures, "--init=run", "--client-lr=1e-9", "--rounds=1", "--out=new"
    )
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines(), delimiter=";"))
    assert found["examples"] == sum(r["arm"] == "placebo" and r["outcome"] != "Na" for r in rows)
    old, new = (lines("predict", name, "table.csv") for name in ("run", "new"))
    assert [row["prediction"] for row in new] == [row["prediction"] for row in old]


@pytest.mark.parametrize("name", ["glm", "mixed", "cox"])
def test_a_fit_shows_and_predicts_what_it_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED / "4/fits", tmp_path / "fits"))
    saved = json.loads(Path(name, "run.json").read_text())["result"]
    assert last("show", name) == saved and last("compare", name)["aic"] == saved["aic"]
    assert last("eval", name, "table.csv")["examples"] == saved["rows"]
    expected = Path(f"{name}.jsonl").read_text().splitlines()
    assert lines("predict", name, "new.csv") == [nearly(json.loads(line)) for line in expected]


def test_a_query_is_whole_and_is_told_from_a_fit():
    assert "is not a saved fit" in refused("show", SAVED / "5/survival")
    assert "records an analysis" in refused("compare", SAVED / "5/survival")


def test_a_private_run_knows_its_rows_by_what_it_kept_aside(tmp_path, monkeypatch, state_home):
    monkeypatch.chdir(shutil.copytree(SAVED / "5/runs", tmp_path / "runs"))
    name = hashlib.blake2b(bytes(Path("private").resolve()), digest_size=32).hexdigest()
    (state_home / ".runs").mkdir(parents=True)
    shutil.copy("private-rows.txt", state_home / ".runs" / name)
    resume, rows = (
        ["train", "--out=private", "--resume", "--rounds=3"],
        Path("table.csv").read_text(),
    )
    Path("table.csv").write_text(rows.replace(",a,", ",b,", 1))
    assert "has changed" in refused(*resume)
    Path("table.csv").write_text(rows)
    assert last(*resume)["round"] == 3


@pytest.fixture
def sources():
    """The release's examples/ and library/."""
    shutil.unpack_archive("sources.tar.gz", filter="data")


# Rounding decides which of two equal weights is kept. The release gave these with AVX2, and
# with the portable kernels.
ON_OTHER_PROCESSORS = {
    "library/top_k.hansa": [
        {"train_loss": 0.7374695539, "test_loss": 0.7921328957},
        {"train_loss": 0.7373321056, "test_loss": 0.7926892466},
    ]
}


@pytest.mark.parametrize("path", SOURCE_RESULTS)
def test_a_released_source_gives_what_it_did(path, sources):
    released = [SOURCE_RESULTS[path], *ON_OTHER_PROCESSORS.get(path, [])]
    assert use_source(Path(path)) in [nearly(results) for results in released]


@pytest.mark.skipif(SANITIZED, reason="they use the library without sanitizers")
def test_the_released_examples_in_python_and_c_run(sources):
    assert float(run_python("examples/python/own_parts.py").stdout) > 0.95
    use = "from fedavg import fedavg; print(fedavg(2, 3, 0.1).type_signature)"
    assert "kernel=float32[3,2]" in run_python("-c", use, cwd="examples/python").stdout
    for source in Path("examples").glob("*.c"):
        library = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lhansa", "-lm"]
        subprocess.run(["cc", "-Werror", source, *library, "-o", source.stem], check=True)
    assert subprocess.check_output("./build_program") == b"70.0\n"
    assert subprocess.check_output("./train").splitlines()[-1].startswith(b"30 0.")
    logged = subprocess.check_output(["./logging_executor", "examples/spread.hansa", "[[2], [4]]"])
    assert json.loads(logged.splitlines()[-1]) == {"mean": 3, "deviation": 1}


@pytest.mark.parametrize("program", ["round.pb", "mapreduce", "distribute-aggregate", "mergeable"])
def test_a_program_runs(program):
    """They come from tests/fixtures/round.hansa: 2 * (1 + 2) and 2 * (3 + 4) have a mean of 10."""
    assert last("run", program, "--arg=[2, [[1, 2], [3, 4]]]")["result"] == [12, 10]


@pytest.mark.parametrize("program", ["round.pb", "mapreduce"])
def test_a_program_runs_with_its_parameters(program):
    """It sums the state times each client's two numbers, which a parameter weighs by 2 and 10."""
    found = last("run", SAVED / "5/programs" / program, "--arg=[3, [[1, 2], [3, 4]]]")["result"]
    assert found == [3 * (22 + 46)] * 2


def test_a_program_with_custom_placements_runs():
    found = last("run", SAVED / "5/programs/hospitals.pb", "--arg=[[1, 3], [8]]")["result"]
    assert found == {"by_hospital": [2, 8], "overall": 4, "offsets": [[-1, 1], [0]]}


def test_a_function_of_version_2_runs():
    """It weighs each of its 70 arguments by its place."""
    found = last("run", SAVED / "4/wide.pb", f"--arg={list(range(70))}")["result"]
    assert found == sum(x * x for x in range(70))


def test_a_folder_with_no_run_names_no_data():
    assert "DATA or --workers" in run("train", "--out=new", "--resume", status=2).stderr


def test_a_process_compiles():
    assert "work: " in run("compile", "process", "--form=mapreduce", "-o", "form").stdout


def test_a_ledger_keeps_what_was_spent():
    query = ["analyze", "count", "table.csv", "--client-column=site", "--epsilon=1"]
    last(*query, "--ledger=new.csv")
    twice = last(*query, "--ledger=new.csv")["ledger_epsilon"]
    assert last(*query, "--ledger=ledger.csv")["ledger_epsilon"] == pytest.approx(twice)


def serve_with_state(network, state, *words):
    site = network.serve("--label=outcome", "--trust-coordinator", *words)
    site.kill()
    shutil.copytree(state, site.folder, dirs_exist_ok=True)
    site.start()
    return site


def test_sites_resume_with_what_they_remember(network):
    files = ["sites/north.csv", "sites/south.csv"]
    sites = [serve_with_state(network, file.removesuffix(".csv"), "--data", file) for file in files]
    resumed = lines("train", *workers(*sites), "--out=sites/run", "--resume", "--rounds=4")
    assert [line["round"] for line in resumed] == [3, 4]
    flags = ["--label=outcome", "--algorithm=scaffold", "--batch-size=4", "--rounds=4"]
    run("train", *files, *flags, "--out=whole")
    assert distance(Path("whole"), Path("sites/run")) < 1e-5


def test_a_site_keeps_what_it_has_spent(network):
    """It has taken 30 steps, in rounds of 10, so a budget of 45 leaves one round."""
    budget = last("privacy", "--sampling-rate=0.1", "--noise-multiplier=2", "--rounds=45")
    flags = ["--schema=sites/schema.json", "--max-epsilon", budget["epsilon"]]
    site = serve_with_state(network, "sites/budgeted", "--data", "sites/north.csv", *flags)
    private = ["train", *workers(site), "--privacy-unit=example", "--noise-multiplier=2"]
    assert "past its budget" in run(*private, "--rounds=2", status=1).stderr
    assert last(*private, "--rounds=1")["round"] == 1


def test_a_private_run_goes_on_from_what_a_saved_one_spent():
    flags = [*FLAGS, *RUNS["private-run"]]
    later = last("train", *flags, "--rounds=3", "--init=private-run/model.safetensors")
    unsampled = last("privacy", "--noise-multiplier=2", "--rounds=5")
    assert later["epsilon"] == pytest.approx(unsampled["epsilon"])
