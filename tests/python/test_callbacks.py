"""hansa.train(callbacks=...)."""

import json
import threading

import numpy as np
import pytest

import hansa

pytestmark = pytest.mark.filterwarnings("error")


def train(toy, **options):
    options = {"model": "mlp:4", "rounds": 6, "epochs": 1, "eval_every": 2, **options}
    return hansa.train(toy.x, toy.y, toy.owner, progress=False, **options)


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[x], second[x]) for x in first)


def untimed(history):
    return [{**row, "seconds": 0} for row in history]


def test_each_sees_every_row_and_its_model_on_the_callers_thread(toy):
    rows, models, threads = [], [], set()

    def watch(row):
        threads.add(threading.current_thread())
        if row["round"] in (3, 6):
            models.append(row.weights)
        return row["round"]  # only True ends it

    run = train(toy, callbacks=[rows.append, watch])
    assert rows == run.history
    assert threads == {threading.current_thread()}
    assert same(models[0], train(toy, rounds=3).model.weights)
    assert same(models[1], run.model.weights)
    with pytest.raises(hansa.UsageError, match="read them in the callback"):
        _ = rows[0].weights


@pytest.mark.parametrize("options", [{}, {"patience": 9}])
@pytest.mark.parametrize("last", [3, 4])
def test_true_gives_the_run_that_had_so_many_rounds(toy, last, options):
    run = train(toy, callbacks=lambda row: np.int64(row["round"]) == last, **options)
    expected = train(toy, rounds=last, **options)
    assert "test_loss" in run.history[-1]
    assert untimed(run.history) == untimed(expected.history)
    assert same(run.model.weights, expected.model.weights)
    assert run.best_round == expected.best_round
    assert json.loads((run.folder / "run.json").read_text())["status"] == "finished"
    assert (run.folder / "report.html").is_file()


def test_a_private_run_that_is_cut_short_has_the_epsilon_of_its_rounds():
    options = {"noise_multiplier": 1, "sampling_rate": 0.1, "eval_every": 0, "progress": False}
    cut = hansa.train("synthetic", rounds=99, callbacks=lambda row: row["round"] == 65, **options)
    whole = hansa.train("synthetic", rounds=65, **options)
    assert cut.history[-1]["epsilon"] == whole.history[-1]["epsilon"]


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_reaches_the_caller_and_the_run_resumes(toy, tmp_path, fault):
    def fail_in_the_third(row):
        if row["round"] == 3:
            raise fault

    with pytest.raises(fault) as caught:
        train(toy, callbacks=[fail_in_the_third], out=tmp_path / "run")
    assert caught.traceback[-1].name == "fail_in_the_third"
    rows = []
    run = train(toy, callbacks=rows.append, out=tmp_path / "run", resume=True)
    assert [row["round"] for row in rows] == [4, 5, 6]
    assert same(run.model.weights, train(toy).model.weights)


def test_what_cannot_be_called_is_refused(toy):
    with pytest.raises(hansa.UsageError, match="a function or a list of functions"):
        train(toy, callbacks=[print, 3])
