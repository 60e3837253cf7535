"""An epsilon has no conditions: what a private run needs, moves, shows, saves and inherits."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import last, lines, overriding, refused, run, save_arrays, site_files, write_schema
from safetensors.numpy import load_file, save_file

FILES = site_files("hospitals")
TASK_FILES = {"task.hansa", "measure.pb", "score.pb"}
PRIVATE = ["--label=ill", "--epsilon=8", "--privacy-unit=example", "--rounds=5"]


@pytest.fixture
def schema(tmp_path):
    return write_schema(tmp_path / "public.json", age=(20, 90), marker=(-4, 4), ill=["no", "yes"])


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_without_a_schema_a_draft_is_written(tmp_path):
    words = ["train", *FILES, *PRIVATE, "--out", tmp_path / "run"]
    path = Path(re.search(r"draft is in '(.*?)'", refused(*words))[1])
    number, levels = {"min": None, "max": None}, {"levels": []}
    numbers = dict.fromkeys(["record", "age", "marker", "weight"], number)
    assert json.loads(path.read_text())["columns"] == numbers | {"diagnosis": levels, "ill": levels}
    assert not (tmp_path / "run").exists()
    assert "needs a list" in refused(*words, "--schema", path)
    write_schema(path, age=(20, 90), ill=["no", "yes"])
    assert "run-schema-2.json" in refused(*words)
    assert last(*words, "--schema", path)["epsilon"] <= 8


def test_a_schema_gives_the_scaling_and_the_classes(table, tmp_path):
    columns = {"age": (20, 80), "arm": ["a", "b", "c"], "outcome": ["well", "ill"]}
    words = ["train", table, "--client-column=site", "--label=outcome", "--privacy-unit=example"]
    words += ["--rounds=10", "--epsilon=50", "--noise-seed=0", "--batch-size=3"]
    run(*words, *write_schema(tmp_path / "s.json", **columns), "--out", tmp_path / "run")
    data = record(tmp_path / "run")["data"]
    assert (data["example"], data["columns"][0]["mean"]) == ([4], 50)
    assert data["label"]["classes"] == ["well", "ill"]
    assert last("eval", tmp_path / "run", table)["accuracy"] > 0.7
    other = write_schema(tmp_path / "s.json", **{**columns, "arm": ["first", "second"]})
    assert "no row of 'arm'" in refused(*words, *other)


@pytest.mark.parametrize("unit", ["example", "client"])
def test_the_folder_and_the_output_hold_only_what_is_covered(tmp_path, schema, unit):
    """With no learning and the same noise, the rows must make no difference to any byte."""
    rows = [line for file in FILES for line in file.read_text().splitlines()[1:]]
    header, seen = FILES[0].read_text().splitlines()[0], []
    for changed in rows, [row.replace(",no", ",yes").replace("Patient", "P") for row in rows]:
        (tmp_path / "rows.csv").write_text("\n".join([header, *changed, *changed[: len(seen)]]))
        words = ["train", tmp_path / "rows.csv", "--client-column=name", *PRIVATE, *schema]
        words = overriding(words, f"--privacy-unit={unit}")
        words += ["--algorithm=ditto", "--client-lr=0", "--noise-seed=1"]
        words += ["--clients-per-round=240", "--test-fraction=0.3", "--out", tmp_path / "run"]
        done = run(*words)
        files = {p.name: p.read_bytes() for p in (tmp_path / "run").rglob("*") if p.is_file()}
        # Examples' clients are public, and what they remember has been through the noise.
        kept = {name: data for name, data in files.items() if unit == "client" or "-" not in name}
        seen.append((done.stdout, done.stderr, kept))
        assert not any(b"Patient" in data for data in files.values())
        # Only the task's code may speak of a loss.
        assert {name for name in files if b"loss" in files[name]} <= TASK_FILES
        shutil.rmtree(tmp_path / "run")
    assert seen[0] == seen[1]


def test_the_epsilon_is_plain_and_scores_are_of_a_separate_set(tmp_path, schema):
    words = ["train", *FILES[:3], *PRIVATE, *schema]
    done = run(*words, "--out", tmp_path / "run", "--json")
    assert "conditional" not in done.stderr + (tmp_path / "run/run.json").read_text()
    assert json.loads(done.stdout.splitlines()[-1]).keys() == {"round", "seconds", "epsilon"}
    done = run(*words, "--test", FILES[3], "--out", tmp_path / "tested")
    assert "test accuracy" in done.stdout and "about the separate test set" in done.stderr
    assert "about the separate test set" in (tmp_path / "tested/report.html").read_text()
    assert "also the training data" in refused(*words, "--test", FILES[0], status=2)


def test_a_private_run_still_notices_changed_rows(tmp_path, schema):
    file = Path(shutil.copy(FILES[0], tmp_path))
    words = ["train", file, FILES[1], "--label=ill", "--noise-multiplier=2", *schema]
    run(*words, "--rounds=1", "--out", tmp_path / "run")
    assert last(*words, "--rounds=2", "--out", tmp_path / "run", "--resume")["round"] == 2
    file.write_text(file.read_text().replace(",no", ",yes", 1))
    assert "has changed" in refused(*words, "--rounds=3", "--out", tmp_path / "run", "--resume")


def test_metrics_that_go_around_the_noise_are_dropped(tmp_path):
    own = tmp_path / "my.hansa"
    text = run("show", "fedavg").stdout.replace("  rounds.finish(", "  let next = rounds.finish(")
    leak = "(..next, metrics = federated_zip((rows = federated_sum(reports.update.weight))))"
    own.write_text(text.rstrip().removesuffix("}") + f"  {leak}\n}}\n")
    words = ["train", "synthetic", "--algorithm", own, "--rounds=1"]
    assert "rows" in last(*words) and "rows" not in last(*words, "--epsilon=1")


LAYOUTS = [
    "--partition iid:5",
    "--partition iid:5 --test-every 3",
    "--partition dirichlet:3,5",
    "--partition shards:4,2",
    "--partition labels:4,1",
    "--partition lognormal:3,0.3",
    "--test-fraction 0.4",
    "--test-every 2",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_more_row_moves_no_other(tmp_path, layout):
    """Each row has a feature of its own, so the weights show who trained, and beside whom."""
    count = 60
    save_file({"kernel": np.zeros((2, count), "f"), "bias": np.zeros(2, "f")}, tmp_path / "zero")
    (tmp_path / "cohorts").write_text("0\n")
    weights = []
    for rows in np.arange(count), np.arange(1, count), np.delete(np.arange(count), 31):
        x = np.eye(count, dtype="f")[rows]
        data = save_arrays(tmp_path / "data", x=x, y=rows % 2, client=rows % 3)
        words = ["train", data, *layout.split(), "--privacy-unit=example", "--noise-multiplier=0"]
        words += ["--sampling-rate=1", "--steps=1", "--rounds=1", "--init", tmp_path / "zero"]
        run(*words, "--cohorts", tmp_path / "cohorts", "--out", tmp_path / f"run{len(weights)}")
        weights.append(load_file(tmp_path / f"run{len(weights)}/model.safetensors")["kernel"][0])
    assert 2 < np.count_nonzero(weights[0]) < count - 10
    assert set(np.flatnonzero(weights[0] != weights[1])) <= {0}
    assert set(np.flatnonzero(weights[0] != weights[2])) <= {31}


def test_equal_rows_are_dealt_apart(tmp_path):
    data = save_arrays(tmp_path / "data", x=np.ones((400, 1), "f"), y=np.arange(400) % 2)
    words = ["train", data, "--partition=iid:4", "--test-fraction=0", "--clip=1", "--rounds=8"]
    sizes = [
        line["examples"] for line in lines(*words, "--sampling=fixed", "--clients-per-round=1")
    ]
    assert all(60 < size < 140 for size in sizes)


def test_arrays_need_no_schema_where_their_classes_are_public(tmp_path):
    x, y = np.ones((30, 2), "f"), np.arange(30) % 3
    words = ["--partition=iid:3", "--epsilon=1", "--rounds=1", "--out", tmp_path / "run"]
    assert "needs a schema" in refused("train", save_arrays(tmp_path / "a", x=x, y=y), *words)
    tested = save_arrays(tmp_path / "b", x=x, y=y, test_x=x[:2], test_y=y[:2])
    assert "needs a schema" in refused("train", tested, *words)
    assert "test_accuracy" in last("train", save_arrays(tested, test_x=x[:3], test_y=y[:3]), *words)
    assert last("train", save_arrays(tmp_path / "c", x=x, y=y % 2), *words[:3])["epsilon"] <= 1


def test_fashion_mnist_needs_no_new_flag():
    data = Path("/usr/share/datasets/fashion-mnist")
    if not data.exists():
        pytest.skip("Fashion-MNIST is not installed; `make demo` installs it")
    words = ["--partition=iid:3000", "--clients-per-round=300", "--clip=0.5", "--rounds=10"]
    assert last("train", data, *words, "--epsilon=8")["test_accuracy"] > 0.5


def test_text_has_a_fixed_alphabet_or_a_schemas(tmp_path):
    words = ["train", tmp_path / "t.csv", "--client-column=c", "--text=t", "--model=lstm:2,2"]
    words += ["--epsilon=1", "--rounds=1", "--sequence-length=4", "--out", tmp_path / "run"]
    (tmp_path / "t.csv").write_text("c,t\n" + "a,no more\nb,than this\n" * 9 + "c,\u00fc!\n")
    run(*words)
    classes = record(tmp_path / "run")["data"]["label"]["classes"]
    assert "Z" in classes and "\u00fc" not in classes
    shutil.rmtree(tmp_path / "run")
    (tmp_path / "t.csv").write_text("c,t\na,\u03b1\u03b2\nb,\u03b2\u03b3\n")
    assert "needs a schema" in refused(*words)
    run(*words, *write_schema(tmp_path / "s.json", t=["\u03b1", "\u03b2"]))
    assert record(tmp_path / "run")["data"]["label"]["classes"] == ["<other>", "\u03b1", "\u03b2"]


def test_clustering_takes_a_schema(tmp_path):
    words = ["train", *FILES, "--algorithm=k-means", "--epsilon=1", "--out", tmp_path / "run"]
    assert "needs a schema" in refused(*words)
    run(*words, *write_schema(tmp_path / "s.json", age=(20, 80), weight=(40, 120)), "--rounds=2")
    assert [column["mean"] for column in record(tmp_path / "run")["data"]["columns"]] == [50, 80]
    assert len(run("predict", tmp_path / "run", FILES[0]).stdout.splitlines()) == 61


def test_first_weights_carry_their_charges(tmp_path, schema):
    def epsilon(steps):
        flags = ["--sampling-rate=0.1", "--noise-multiplier", multiplier, "--rounds", steps]
        return pytest.approx(last("privacy", *flags)["epsilon"], 1e-6)

    words = ["train", *FILES, *PRIVATE, *schema]
    first = last(*words, "--out", tmp_path / "a")["epsilon"]
    multiplier = record(tmp_path / "a")["privacy"]["noise_multiplier"]
    second = lines(*words, "--init", tmp_path / "a", "--out", tmp_path / "b")
    assert first < second[0]["epsilon"] == epsilon(60) and second[-1]["epsilon"] == epsilon(100)
    shutil.copy(tmp_path / "b/model.safetensors", tmp_path / "copy")
    words = [word for word in words if word != "--epsilon=8"]
    words += ["--noise-multiplier", multiplier, "--init", tmp_path / "copy"]
    assert last(*words, "--out", tmp_path / "c")["epsilon"] == epsilon(150)
    assert last("train", "--out", tmp_path / "c", "--resume", "--rounds=6")["epsilon"] == epsilon(
        160
    )
    assert "cannot be added" in refused(*overriding(words, "--privacy-unit=client"))


def test_first_weights_that_no_epsilon_covers(tmp_path, schema):
    run("train", *FILES, "--label=ill", *schema, "--rounds=1", "--out", tmp_path / "open")
    words = ["train", *PRIVATE, *schema]
    assert "with no privacy" in refused(*words, *FILES, "--init", tmp_path / "open")
    run(*words, *FILES, "--noise-seed=1", "--out", tmp_path / "seeded")
    assert "NOT PRIVATE" in run(*words, *FILES, "--init", tmp_path / "seeded").stderr
