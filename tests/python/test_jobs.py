"""train, analyze and the other commands, held against the command line."""

import html
import os
import pty
import re
import shlex
import sys
import types

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, last, lines, run_python, start_python

import hansa

pytestmark = pytest.mark.filterwarnings("error", "ignore:training had not converged")
TABLE = {"client_column": "site", "label": "outcome", "drop": "score"}
FLAGS = ["--client-column", "site", "--label", "outcome", "--drop", "score"]


def train(*data, **options):
    return hansa.train(*data, **{"rounds": 5, "progress": False, **options})


def losses(history):
    return [(row["train_loss"], row.get("test_loss")) for row in history]


def test_every_form_of_a_table_trains_as_the_command_does(table, tmp_path):
    expected = losses(lines("train", table, *FLAGS, "--rounds", 5))
    frame = pd.read_csv(table)
    frame.to_parquet(tmp_path / "table.parquet")
    typed = frame.astype({"arm": "category", "site": "category", "age": "Int64", "dose": "float32"})
    for data in [
        table,
        str(table),
        frame,
        typed,
        frame.set_index("site"),
        frame.to_records(index=False),
        frame.to_dict("list"),
        tmp_path / "table.parquet",
    ]:
        assert losses(train(data, **TABLE).history) == expected
    by_site = {name: rows.drop(columns="site") for name, rows in frame.groupby("site")}
    assert losses(train(by_site, label="outcome", drop=["score"]).history) == expected


def test_a_run_says_how_it_ended(table):
    assert hansa.train(table, **TABLE, progress=False).converged is True
    assert train(table, **TABLE, algorithm="fedavg").converged is None
    with pytest.warns(hansa.errors.HansaWarning, match="had not converged"):
        assert train(table, **TABLE, rounds=2).converged is False
    run = train(table, **TABLE, rounds=50, patience=2, class_weight={"ill": 3})
    assert run.best_round == min(run.history, key=lambda row: row["test_loss"])["round"]


def test_every_form_of_arrays_trains_as_the_command_does(toy):
    expected = losses(lines("train", toy.folder, "--rounds", 5, "--model", "mlp:3,4"))
    for data in [
        (toy.x, toy.y, toy.owner),
        ((np.asfortranarray(toy.x, float), toy.y.tolist(), toy.owner.astype(str)),),
        ({"x": toy.x, "y": toy.y, "client": toy.owner},),
        (toy.x, pd.Series(toy.y), toy.owner),
        (toy.clients,),
    ]:
        assert losses(train(*data, model="mlp:3,4").history) == expected
    run = train(toy.clients[:4], test=toy.clients[4])
    right = run.model.predict(toy.clients[4][0]) == toy.clients[4][1]
    assert right.mean() == pytest.approx(run.history[-1]["test_accuracy"])


def test_a_model_predicts_in_the_labels_own_terms(toy, table):
    for labels in toy.y, toy.y > 0, np.array(["7", "8", "9"])[toy.y], toy.y / 2:
        model = train(toy.x, labels, toy.owner, task="classification").model
        logits = toy.x @ model.weights["kernel"].T + model.weights["bias"]
        assert model.predict(toy.x).tolist() == model.classes[logits.argmax(1)].tolist()
        assert sorted(model.classes) == np.unique(labels).tolist()
        expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
        np.testing.assert_allclose(model.predict_proba(toy.x[:2].tolist()), expected[:2], 1e-5)
    frame = pd.read_csv(table)
    with pytest.warns(hansa.HansaWarning, match="give the label away"):
        model = train(frame, client_column="site", label="score", features=["age"], rounds=50).model
    assert model.predict(pd.DataFrame({"age": [50]})) == pytest.approx([1150], abs=3)
    assert model.evaluate(frame)["rmse"] == pytest.approx(5, abs=1)


def test_predictions_line_up_with_a_frames_rows_whatever_the_file_was_like(table, tmp_path):
    frame = pd.read_csv(table)
    frame.to_csv(tmp_path / "de.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    layout = {"delimiter": ";", "decimal": "comma", "encoding": "utf-16"}
    model = train(tmp_path / "de.csv", **TABLE, **layout).model
    expected = model.predict_proba(tmp_path / "de.csv")
    frame.loc[3] = None
    found = model.predict_proba(frame[["dose", "arm", "age"]])
    np.testing.assert_array_equal(np.delete(found, 3, 0), np.delete(expected, 3, 0))


def test_a_frames_types_are_believed():
    frame = pd.DataFrame(
        {
            "country": ["NA", "007", "7", "NA"] * 10,
            "code": pd.Categorical([1, 2, 3, None, 1] * 8),
            "note": ['a,"b"\nc', "=1"] * 20,
            "label": [True, False, False] * 13 + [True],
        }
    )
    (found,) = hansa.command("data", frame, client_column="country", label="label")
    assert (found["rows"], found["clients"]) == (40, 3)
    model = train(frame, client_column="country", label="label", test_fraction=0).model
    assert model.weights["kernel"].shape == (2, 3 + 2)
    assert model.predict(frame).dtype == bool


def test_a_frames_rows_are_all_data():
    frame = pd.DataFrame({"c": ["x", "y", "Total"], "n": [1, 2, 30], "sign": list("+--")})

    def answer(query, column):
        more = frame.assign(large=frame.n > 1)
        return hansa.analyze(query, more, client_column="c", column=column, progress=False)

    assert answer("sum", "n").result == 33
    assert answer("mean", "large").result == pytest.approx(2 / 3)
    assert re.search(r"- +2", answer("histogram", "sign").text)


def test_features_in_a_frame_keep_their_names(table):
    frame = pd.read_csv(table)
    x, y = frame[["age", "dose", "arm"]], frame.outcome
    whole, parts = train(frame, **TABLE), train(x, y, frame.site)
    assert losses(parts.history) == losses(whole.history)
    assert list(parts.model.predict(x[["arm", "dose", "age"]])) == list(whole.model.predict(x))
    assert parts.model.evaluate(x, y, frame.site)["loss"] == whole.model.evaluate(frame)["loss"]
    with pytest.warns(hansa.errors.HansaWarning, match="without their clients"):
        found = parts.model.evaluate(x, y)
    assert found["loss"] == whole.model.evaluate(frame, all_rows=True)["loss"]
    assert parts.model.predict(dict(x.iloc[0])) == whole.model.predict(x[:1])
    pairs = {site: (rows[x.columns], rows.outcome) for site, rows in frame.groupby("site")}
    options = {"label": "outcome", "features": x.columns}
    for run in train(pairs), train(data=frame.groupby("site"), **options):
        np.testing.assert_allclose(losses(run.history)[-1], losses(whole.history)[-1], rtol=1e-5)
    assert hansa.command("compare", whole, parts, progress=False)


def test_the_reports_command_repeats_the_run(table):
    run = train(table, **TABLE, batch_size=7, tensorboard=True)
    command = re.findall("<pre>(.*?)</pre>", (run.folder / "report.html").read_text())[-1]
    assert losses(lines(*shlex.split(html.unescape(command))[1:])) == losses(run.history)


def test_runs_are_kept_resumed_and_loaded(toy, tmp_path):
    data = toy.x, toy.y, toy.owner
    whole = train(*data, rounds=6, baselines=True)
    train(*data, rounds=3, out=tmp_path / "run")
    assert (
        losses(train(*data, rounds=6, out=tmp_path / "run", resume=True).history)[5:]
        == losses(whole.history)[5:]
    )
    with pytest.raises(hansa.DataError, match="has changed"):
        train(toy.x + 1, toy.y, toy.owner, rounds=9, out=tmp_path / "run", resume=True)
    whole.save(tmp_path / "copy")
    assert hansa.load_run(tmp_path / "copy").history == whole.history
    assert (
        last("eval", tmp_path / "copy", toy.folder)["loss"] == whole.model.evaluate(*data)["loss"]
    )
    assert whole.baselines["federated"] == whole.history[-1]["test_accuracy"]
    assert hansa.load_run(tmp_path / "copy").baselines == whole.baselines
    assert hansa.load_run(tmp_path / "run").baselines is None
    assert "&lt;svg" in whole._repr_html_()
    temporary = whole.folder
    del whole
    assert not temporary.exists()


def test_mistakes_and_warnings_reach_python(table, toy):
    with pytest.raises(hansa.UsageError, match=r"did you mean client_lr\?"):
        train(table, client_rl=1)
    with pytest.raises(hansa.UsageError, match="whole number"):
        train(table, rounds=2.5)
    with pytest.raises(hansa.DataError, match="did you mean 'outcome'"):
        train(pd.read_csv(table), client_column="site", label="outcom")
    with pytest.raises(hansa.DataError, match="one value for each of 53 rows"):
        train(toy.x, toy.y[1:], toy.owner)
    with pytest.raises(hansa.DataError, match="complex128"):
        train(toy.x * 1j + np.complex128(1), toy.y, toy.owner)
    frame = pd.read_csv(table)
    frame.loc[0, "outcome"] = None
    with pytest.warns(hansa.HansaWarning, match="no label") as caught:
        train(frame, **TABLE)
    assert caught[0].filename == __file__


def test_analysis(table):
    frame = pd.read_csv(table)
    answer = hansa.analyze("mean", frame, client_column="site", column="age", group_by="arm")
    assert answer.result == pytest.approx(frame.groupby("arm").age.mean().to_dict())
    assert hansa.analyze("sum", np.arange(5), list("aabbc")).result == 10
    quantiles = hansa.analyze("quantiles", frame.age, frame.site, quantiles=[0, 1]).result
    assert [row["value"] for row in quantiles] == [frame.age.min(), frame.age.max()]
    private = hansa.analyze("sum", frame.age, frame.site, range=(0, 99), epsilon=2, progress=False)
    assert private.epsilon == pytest.approx(2, abs=0.01)
    options = {"sampling_rate": 0.01, "noise_multiplier": 1}
    expected = lines("privacy", "--sampling-rate", 0.01, "--noise-multiplier", 1)
    assert hansa.command("privacy", **options) == expected
    assert (
        hansa.command("show", "mean")[0]["source"]
        == (ROOT / "library/aggregators/mean.hansa").read_text()
    )


class Descent:
    def __init__(self, rate):
        self.rate = rate

    def init(self, weights):
        return ()

    def next(self, state, weights, gradient, round):
        return {"state": state, "weights": weights - self.rate * gradient}


class Averaging:
    def init(self, parts, model, key):
        return {"model": model}

    def round(self, parts, state, clients):
        def train(model, client):
            return hansa.library.fedavg.train(parts, model, 0, client)

        trained = hansa.federated_map(train, (hansa.federated_broadcast(state.model), clients))
        weight = hansa.federated_map(lambda count: count.astype(float), trained.examples)
        return {
            "state": hansa.federated_zip({"model": hansa.federated_mean(trained.model, weight)}),
            "metrics": hansa.federated_zip({"rows": hansa.federated_sum(weight)}),
        }


def test_parts_in_python_give_what_the_librarys_do(toy, tmp_path):
    layers = hansa.library.layers
    network = layers.chain([layers.dense(3, hansa.relu), layers.dense(3)])
    expected = train(toy.folder, model="mlp:3", client_lr=0.3).model.weights
    for parts in [
        {"model": layers.model([4], network), "client_optimizer": Descent(0.3)},
        {"model": lambda example, outputs: layers.model(example, network), "client_lr": 0.3},
        {"model": hansa.library.mlp, "set": {"sizes": [3], "client_lr": 0.3}},
        {"algorithm": Averaging()},
        {
            "aggregator": [
                "zero",
                lambda clients: hansa.federated_mean(clients.value, clients.weight),
            ]
        },
    ]:
        usual = {} if "model" in parts else {"model": "mlp:3", "client_lr": 0.3}
        found = train(toy.folder, **usual, **parts).model.weights
        for name, array in expected.items():
            np.testing.assert_allclose(found[name], array, atol=1e-6)
    train(toy.folder, client_optimizer=Descent(0.3), out=tmp_path / "run")
    again = {"out": tmp_path / "run", "resume": True, "rounds": 6}
    with pytest.raises(hansa.DataError, match="has changed"):
        train(toy.folder, client_optimizer=Descent(0.2), **again)
    assert len(train(toy.folder, client_optimizer=Descent(0.3), **again).history) == 6


def test_failures_in_parts_keep_their_exceptions_and_privacy_is_still_checked(toy):
    with pytest.raises(AttributeError, match="no field 'valeu'"):
        train(toy.folder, aggregator=lambda clients: clients.valeu)

    @hansa.external_function(float, result=float)
    def refuse(weight):
        raise LookupError(weight)

    def aggregate(clients):
        return hansa.federated_mean(clients.value, hansa.federated_map(refuse, clients.weight))

    with pytest.raises(LookupError):
        train(toy.folder, aggregator=aggregate)
    with pytest.raises(hansa.ProgramError, match="priva"):
        train(toy.folder, algorithm=Averaging(), epsilon=1)


def test_the_example_with_its_own_parts_learns_a_circle():
    assert float(run_python(ROOT / "examples/python/own_parts.py").stdout) > 0.95


def test_progress_in_a_terminal():
    reader, terminal = pty.openpty()
    process = start_python(
        "-c", "import hansa; hansa.train('synthetic', rounds=3)", stderr=terminal
    )
    assert process.communicate(timeout=60) == ("", None)
    shown = os.read(reader, 10000).decode()
    assert f"\r[{'#' * 20}] round 3/3: train loss" in shown and "report" not in shown


def test_progress_in_a_notebook(monkeypatch, toy, capsys):
    shown = []
    handle = types.SimpleNamespace(update=lambda data, raw: shown.append(data))
    display = types.SimpleNamespace(display=lambda data, **_: shown.append(data) or handle)
    shell = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=1))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    hansa.train(toy.folder, rounds=4)
    assert shown[-1]["text/html"].startswith('<progress value="4" max="4">')
    assert capsys.readouterr().err == ""


def test_what_sites_withhold_is_listed(network):
    site = network.serve("--data", ROOT / "tests/fixtures/sites/hospitals/north.csv", "--label=ill")
    asked = {"workers": site.address, "progress": False}
    assert hansa.analyze("mean", column="weight", **asked).withheld == []
    assert "fewer than 10" in hansa.analyze("histogram", column="diagnosis", **asked).withheld[0]
    assert "'diagnosis'" in hansa.train(rounds=1, **asked).withheld[0]


def test_workers_are_reached_through_the_packages_module(network, toy):
    worker = network.serve()
    found = train(toy.clients, workers=worker.address).history[-1]["train_loss"]
    assert found == pytest.approx(train(toy.clients).history[-1]["train_loss"], abs=1e-6)


def test_the_command_comes_with_the_package():
    assert run_python("-m", "hansa", "--version").stdout == f"hansa {hansa.__version__}\n"


def test_a_message_joins_a_keyword_to_its_quoted_value():
    said = hansa._job.Job("train").with_keywords("add --test-group 'subject#', or --resume 'a'")
    assert said == "add test_group='subject#', or resume=True 'a'"
