import csv
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from conftest import last, lines, refused, run


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def train(table, out, *flags, label="outcome"):
    return lines("train", table, "--client-column", "site", "--label", label, "--out", out, *flags)


def test_eval_agrees_with_the_predictions(table, tmp_path):
    train(table, tmp_path / "run", "--drop", "score")
    truth = rows_of(table.read_text())
    predicted = rows_of(run("predict", tmp_path / "run", table).stdout)
    ill = np.array([row["outcome"] == "ill" for row in truth])
    chance = np.array([float(row["probability_ill"]) for row in predicted])
    right = np.array([row["prediction"] == "ill" for row in predicted]) == ill
    scores = last("eval", tmp_path / "run", table, "--all-rows")
    assert scores["accuracy"] == pytest.approx(right.mean()) and right.mean() > 0.8
    assert scores["loss"] == pytest.approx(-np.log(np.where(ill, chance, 1 - chance)).mean(), 1e-5)
    assert scores["auc"] == pytest.approx((chance[ill, None] > chance[~ill]).mean())
    assert scores["clients"]["south"]["accuracy"] == pytest.approx(right[1::3].mean())


def test_regression_is_in_the_users_units(table, tmp_path):
    train(table, tmp_path / "run", label="score")
    truth = np.array([float(row["score"]) for row in rows_of(table.read_text())])
    found = np.array([row["prediction"] for row in lines("predict", tmp_path / "run", table)])
    scores = last("eval", tmp_path / "run", table, "--all-rows")
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((found - truth) ** 2)), 1e-4)
    assert scores["r2"] == pytest.approx(1 - scores["rmse"] ** 2 / truth.var(), 1e-4)
    assert scores["rmse"] < 7


def test_predict_needs_only_the_features(table, tmp_path):
    train(table, tmp_path / "run", "--drop", "score")
    new = tmp_path / "new.csv"
    new.write_text("ARM,dose,Age\na,1,79\nb,NA,21\n")
    run("predict", tmp_path / "run", new, "-o", tmp_path / "out.csv")
    assert [row["prediction"] for row in rows_of((tmp_path / "out.csv").read_text())] == [
        "ill",
        "well",
    ]
    assert "replace an input" in refused("predict", tmp_path / "run", new, "-o", new, status=2)
    new.write_text("arm,dose\na,1\n")
    assert "age" in refused("predict", tmp_path / "run", new)
    assert "not a run folder" in refused("predict", tmp_path, new)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(table, tmp_path):
    table.write_text(
        table.read_text().replace("north", "<script>x</script>").replace(",ill", ",=1+1")
    )
    history = train(table, tmp_path / "run", "--baselines")
    page = Page(tmp_path / "run/report.html")
    assert "script" not in page.tags and "svg" in page.tags and "<script>x</script>" in page.text
    assert "worth it" in page.text and "hansa train" in page.text
    assert history[-1]["baselines"]["federated"] == pytest.approx(history[-2]["test_accuracy"])
    assert history[-1]["baselines"]["pooled"] > 0.7
    assert {r["prediction"] for r in rows_of(run("predict", tmp_path / "run", table).stdout)} == {
        "'=1+1",
        "well",
    }


def test_compare_groups_seeds(table, tmp_path):
    ends = [
        train(table, tmp_path / f"r{s}", "--algorithm=fedavg", "--seed", s)[-1] for s in range(3)
    ]
    losses = [end["test_loss"] for end in ends]
    train(table, tmp_path / "r3", "--algorithm", "fedsgd")
    first, second = lines("compare", *sorted(tmp_path.glob("r?")), "-o", tmp_path / "all.html")
    assert (first["runs"], second["runs"], second["group"]) == (3, 1, "--algorithm fedsgd")
    assert first["test_loss"]["mean"] == pytest.approx(np.mean(losses))
    assert first["test_loss"]["deviation"] == pytest.approx(np.std(losses, ddof=1))
    assert "fedsgd" in Page(tmp_path / "all.html").text


def test_compare_keeps_apart_the_edits_of_a_program(tmp_path):
    source, file = run("show", "fedavg").stdout, tmp_path / "mine.hansa"
    for seed, text in enumerate([source, source, source.replace("model.weights - ", "0 - ")]):
        file.write_text(text)
        flags = ["--algorithm", file, "--seed", seed, "--out", tmp_path / str(seed)]
        run("train", "synthetic:9", "--rounds=1", *flags)
    groups = lines("compare", *(tmp_path / seed for seed in "012"))
    assert [group["runs"] for group in groups] == [2, 1]
    assert groups[0]["group"] != groups[1]["group"]


def test_edited_metrics_are_refused(tmp_path):
    run("train", "synthetic:9", "--rounds=2", "--out", tmp_path)
    metrics = tmp_path / "metrics.csv"
    metrics.write_text(metrics.read_text().replace("\n1,", "\nfirst,"))
    assert "line 2" in refused("compare", tmp_path)
