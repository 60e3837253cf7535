import csv
import json
import random
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import HANSA, SANITIZED, hospitals, last, lines, peak_bytes, refused, run, shared
from safetensors.numpy import load_file

SMALL = ["train", "synthetic", "--model", "mlp:8", "--clients-per-round", "30"]


def model_of(folder):
    return (folder / "model.safetensors").read_bytes()


def rounds_of(folder):
    with (folder / "metrics.csv").open() as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


def test_threads_never_change_a_bit(tmp_path):
    for threads in (1, 2, 7):
        run(*SMALL, "--rounds", 5, "--threads", threads, "--out", tmp_path / str(threads))
    assert model_of(tmp_path / "1") == model_of(tmp_path / "2") == model_of(tmp_path / "7")


def test_an_edited_copy_runs(tmp_path):
    source = run("show", "fedavg").stdout
    copy = tmp_path / "my.hansa"
    copy.write_text(source.replace("model.weights - trained.model.weights", "0 * model.weights"))
    history = lines(*SMALL, "--rounds", 2, "--eval-every", 1, "--algorithm", copy)
    assert history[0]["test_loss"] == history[1]["test_loss"]
    copy.write_text(source.replace("federated_broadcast(state.round)", "state.round"))
    message = refused(*SMALL, "--algorithm", copy)
    assert "my.hansa:" in message and "^" in message and "broadcast" in message


def test_failures_name_their_cause(table):
    assert "absent.csv" in refused("train", "absent.csv", "--label", "y")
    assert "outcome" in refused("train", table, "--client-column", "site", "--label", "outcom")
    assert "--rounds" in refused("train", table, "--round", 3, status=2)
    assert "NaN" in refused(*SMALL, "--client-lr", 1e30)
    assert "NaN" in refused(*SMALL, "--client-lr", 1e30, "--rounds", 1)
    assert "give one" in refused(*SMALL, "--set", "client_lr=1", "--client-lr", 2, status=2)
    assert "nothing" in refused(*SMALL, "--set", "nothing=1", status=2)


def test_a_trace_is_json(tmp_path):
    run(*SMALL, "--rounds", 1, "--trace", tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())
    phases = [event["ph"] for event in (trace if isinstance(trace, list) else trace["traceEvents"])]
    assert phases.count("B") == phases.count("E") > 2


@pytest.mark.long
def test_killed_runs_resume_to_the_same_bits(tmp_path):
    flags = [*SMALL, "--algorithm", "scaffold", "--rounds", "300", "--checkpoint-every", "3"]
    run(*flags, "--out", tmp_path / "whole")
    chance = random.Random(0)
    for _ in range(20):
        words = [HANSA, *flags, "--out", tmp_path / "cut", "--resume", "--json"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            for _ in range(chance.randrange(8)):
                child.stdout.readline()
            time.sleep(chance.random() / 200)
            child.kill()
    run(*flags, "--out", tmp_path / "cut", "--resume")
    assert model_of(tmp_path / "cut") == model_of(tmp_path / "whole")
    assert rounds_of(tmp_path / "cut") == rounds_of(tmp_path / "whole")


def test_an_interrupted_run_saves_and_holds_its_lock(tmp_path):
    words = [*SMALL, "--rounds", "1000000", "--checkpoint-every", "0", "--out", tmp_path / "run"]
    with subprocess.Popen([HANSA, *words, "--json"], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        child.stdout.readline()
        assert "in use" in refused(*words, "--resume")
        child.send_signal(signal.SIGINT)
        child.stdout.read()
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["status"] == "stopped"
    assert "has not finished" in run("export", tmp_path / "run", "-o", tmp_path / "m.onnx").stderr
    assert record["rounds_saved"] == len(rounds_of(tmp_path / "run")) >= 2


def test_resume_checks_and_falls_back(tmp_path):
    out, whole = tmp_path / "run", tmp_path / "whole"
    run(*SMALL, "--rounds", 20, "--out", out)
    assert "--resume" in refused(*SMALL, "--out", out)
    assert "--client-lr" in refused(*SMALL, "--out", out, "--resume", "--client-lr", 0.5)
    newest = max((out / "checkpoints").glob("round-*"))
    newest.write_bytes(newest.read_bytes()[:-1] + b"!")
    assert "round 20 cannot be used" in run(*SMALL, "--rounds", 25, "--out", out, "--resume").stderr
    run(*SMALL, "--rounds", 25, "--out", whole)
    assert model_of(out) == model_of(whole)


def test_resume_refuses_changed_data(table, tmp_path):
    flags = [
        "train",
        table,
        "--client-column",
        "site",
        "--label",
        "outcome",
        "--out",
        tmp_path / "r",
    ]
    run(*flags, "--rounds", 2)
    table.write_text(table.read_text().replace("well", "ill", 1))
    assert "table.csv" in refused(*flags, "--rounds", 4, "--resume")


def test_a_full_disk_loses_nothing(tmp_path):
    out = tmp_path / "run"
    run(*SMALL, "--rounds", 10, "--out", out)
    saved = model_of(out)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = run(*SMALL, "--rounds", 20, "--out", out, "--resume", status=1, preexec_fn=limit)
    assert "cannot write" in done.stderr and model_of(out) == saved
    assert last(*SMALL, "--rounds", 20, "--out", out, "--resume")["round"] == 20


def test_other_tools_open_the_files(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    end = last(*SMALL, "--rounds", 3, "--tensorboard", "--out", tmp_path)
    assert load_file(tmp_path / "model.safetensors")["0.kernel"].shape == (8, 60)
    reader = events.EventAccumulator(str(tmp_path)).Reload()
    (tag,) = [tag for tag in reader.Tags()["scalars"] if "accuracy" in tag]
    assert reader.Scalars(tag)[-1].value == pytest.approx(end["test_accuracy"])


def test_memory_does_not_grow_with_the_cohort_or_the_rounds():
    if SANITIZED:
        pytest.skip("a sanitizer holds on to freed memory")

    def peak_megabytes(cohort, rounds):
        flags = (
            f"train synthetic --partition iid:9000 --clients-per-round {cohort} --rounds {rounds}"
        )
        return peak_bytes(*flags.split()) / 2**20

    assert np.ptp([peak_megabytes(100, 5), peak_megabytes(9000, 5), peak_megabytes(100, 2000)]) < 1


def readme_runs():
    data = shared("data")
    penguins = "Culmen Length (mm),Culmen Depth (mm),Flipper Length (mm),Body Mass (g)"
    return {
        "heart": (hospitals(), "test_accuracy", 0.76),
        "penguins": (
            [
                data / "penguins/penguins_raw.csv",
                "--client-column",
                "Island",
                "--label",
                "Species",
                "--features",
                penguins,
                "--missing",
                "drop",
            ],
            "test_accuracy",
            65 / 67,
        ),
        "aggression": (
            [
                data / "verbal-aggression/VerbAgg.csv",
                "--client-column",
                "id",
                "--label",
                "r2",
                "--features",
                "Anger,Gender,btype,situ,mode",
            ],
            "test_accuracy",
            0.67,
        ),
        "parkinsons": (
            [
                data / "parkinsons-telemonitoring/parkinsons_updrs.data",
                "--client-column",
                "subject#",
                "--label",
                "total_UPDRS",
                "--drop",
                "motor_UPDRS",
            ],
            "test_rmse",
            10.0,
        ),
    }


@pytest.mark.parametrize("name", ["heart", "penguins", "aggression", "parkinsons"])
@pytest.mark.long
def test_real_data_reaches_the_reference(name):
    flags, metric, bound = readme_runs()[name]
    found = np.mean(
        [last("train", *flags, "--test-every", 5, "--seed", s)[metric] for s in range(5)]
    )
    print(name, found)
    assert found <= bound if metric == "test_rmse" else found >= bound
