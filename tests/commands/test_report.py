"""report.html, read back and held against scikit-learn."""

import csv
import html
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import run, save_arrays, site_files, write_schema
from servers import Network, workers
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier, DummyRegressor

# Makes the label columns from two noisy features.
Labels = Callable[[np.ndarray], dict[str, Any]]


def number(text: str) -> float:
    return np.nan if text == "-" else float(text.rstrip("%")) / (100 if "%" in text else 1)


def ticks_are_round(labels: list[str]) -> bool:
    values = np.array([number(label) for label in labels])
    step = values[1] - values[0]
    lead = step / 10 ** np.floor(np.log10(step) + 1e-9)
    return (
        np.isclose(lead, [1, 2, 5]).any()
        and np.allclose(np.diff(values), step)
        and np.allclose(values / step, np.round(values / step))
    )


class Page:
    def __init__(self, path: Path) -> None:
        self.text = path.read_text()
        self.figures = re.findall("<figure>.*?</figure>", self.text, re.S)
        self.tables = re.findall("<table.*?</table>", self.text, re.S)
        for figure in self.figures:
            assert all(ticks_are_round(re.findall(f'class="{x}".*?>(.*?)<', figure)) for x in "xy")
        for table in self.tables:
            self.check_bars(table)

    @staticmethod
    def check_bars(table: str) -> None:
        """Each runs from zero to the number beside it, on the scale that is drawn below it."""
        bars = re.findall(r"width:([\d.]+)%;margin-left:([\d.]+)%.*?<td>(.*?)<", table)
        if not bars:
            return
        labels = re.findall(r'<span style="left:.*?>(.*?)<', table)
        low, high = number(labels[0]), number(labels[-1])
        assert ticks_are_round(labels) and low <= 0 <= high
        for width, left, value in bars:
            ends = low + (high - low) * np.cumsum([float(left), float(width)]) / 100
            assert ends == pytest.approx(sorted([0, number(value)]), abs=(high - low) / 1000)

    def rows(self, name: str, place: int = 0) -> dict[str, list[float]]:
        table = [table for table in self.tables if f'="{name}"' in table.split(">")[0]][place]
        found = {}
        for row in table.split("<tr")[1:]:
            first, *cells = re.findall("<t[dh].*?>(.*?)</t[dh]>", row, re.S)
            numbers = [number(cell) for cell in cells if re.fullmatch(r"[-\d.%]+", cell)]
            if numbers and first != "true class":
                found[html.unescape(first)] = numbers
        return found

    def curves(self, title: str) -> list[np.ndarray]:
        """The points of each line, read off the axes."""
        figure = next(figure for figure in self.figures if f"<figcaption>{title}" in figure)
        lines = re.findall('<polyline.*?points="(.*?)"', figure)
        curves = [np.array([x.split(",") for x in line.split()], float) for line in lines]
        for column, (axis, baseline) in enumerate([("x", 0), ("y", 4)]):
            ticks = re.findall(f'class="{axis}".*? {axis}="(.*?)".*?>(.*?)<', figure)
            fit = np.polyfit(
                [float(at) - baseline for at, _ in ticks], [number(x) for _, x in ticks], 1
            )
            for curve in curves:
                curve[:, column] = np.polyval(fit, curve[:, column])
        return curves


class Study:
    """Trains on made-up rows. Each client holds out its every fourth."""

    def __init__(self, folder: Path, labels: Labels, *words: object, clients: int = 4) -> None:
        random = np.random.default_rng(1)
        x = random.normal(size=(1200, 3)).round(1)
        frame = pd.DataFrame(x, columns=["a", "b", "c"])
        frame["site"] = [f"site {i}" for i in random.integers(clients, size=1200)]
        named = labels(x[:, :2] + 0.6 * random.normal(size=(1200, 2)))
        frame.assign(**named).to_csv(folder / "rows.csv", index=False)
        flags = ["--client-column", "site", "--label", ",".join(named), "--test-every", 4]
        run("train", folder / "rows.csv", *flags, "--rounds", 7, "--out", folder / "run", *words)
        frame = pd.read_csv(folder / "rows.csv")
        is_test = frame.groupby("site").cumcount() % 4 == 3
        self.train, self.test = frame[~is_test], frame[is_test]
        predicted = run("predict", folder / "run", folder / "rows.csv").stdout
        self.predicted = pd.read_csv(io.StringIO(predicted))[is_test]
        self.page = Page(folder / "run/report.html")


def check_classes(study: Study, shown: list[str]) -> None:
    page, truth, guess = study.page, study.test.y, study.predicted.prediction
    dummy = DummyClassifier().fit(study.train, study.train.y)
    assert page.rows("baseline") == {
        "the model": pytest.approx([metrics.accuracy_score(truth, guess)], abs=1e-4),
        "majority-class baseline": pytest.approx([dummy.score(study.test, truth)], abs=1e-4),
    }
    rows = page.rows("outcomes")
    scores = metrics.precision_recall_fscore_support(
        truth, guess, labels=shown, zero_division=np.nan
    )
    for name, precision, recall, _, count in zip(shown, *scores, strict=True):
        auc = metrics.roc_auc_score(truth == name, study.predicted[f"probability_{name}"])
        assert rows[name] == pytest.approx([count, precision, recall, auc], abs=6e-4, nan_ok=True)
    if len(shown) > 2:
        means = metrics.precision_recall_fscore_support(
            truth, guess, average="macro", zero_division=0
        )
        assert rows["mean over all classes"][:2] == pytest.approx(means[:2], abs=1e-4)
    matrix = page.rows("confusion")
    pooled = [x.where(x.isin(shown), "(any other)") for x in (truth, guess)]
    assert list(matrix.values()) == metrics.confusion_matrix(*pooled, labels=list(matrix)).tolist()
    assert np.sum(list(matrix.values())) == len(truth)
    right = (truth == guess).groupby(study.test.site)
    assert page.rows("clients") == {
        site: pytest.approx([x.mean(), len(x)], abs=1e-4) for site, x in right
    }


def check_calibration(curve: np.ndarray, truth: pd.Series, chances: pd.Series) -> None:
    observed, predicted = calibration_curve(truth, chances, n_bins=10, strategy="quantile")
    assert curve == pytest.approx(np.c_[predicted, observed], abs=2e-3)


def test_two_classes(tmp_path: Path) -> None:
    study = Study(tmp_path, lambda z: {"y": np.where(z[:, 0] > 0.8, "ill", "well")}, "--baselines")
    check_classes(study, ["ill", "well"])
    is_case, chances = study.test.y == "ill", study.predicted.probability_ill
    assert "class &ldquo;ill&rdquo;" in study.page.text
    check_calibration(*study.page.curves("Calibration"), is_case, chances)
    (roc,) = study.page.curves(
        f"ROC curve, with an AUC of {metrics.roc_auc_score(is_case, chances):.3f}"
    )
    exact = np.c_[metrics.roc_curve(is_case, chances, drop_intermediate=False)[:2]]
    assert np.abs(roc[:, None] - exact).max(2).min(1).max() < 1e-3
    assert np.abs(roc[:, None] - exact).max(2).min(0).max() < 1e-2
    with (tmp_path / "run/metrics.csv").open() as file:
        losses = [[float(row["round"]), float(row["train_loss"])] for row in csv.DictReader(file)]
    assert study.page.curves("train loss")[0] == pytest.approx(np.array(losses), abs=1e-2)


@pytest.mark.parametrize("count", [4, 30])
def test_several_classes(tmp_path: Path, count: int) -> None:
    def labels(z: np.ndarray) -> dict[str, list[str]]:
        return {"y": [f"k{int((np.arctan2(*row) / np.pi + 1) / 2 * count):02}" for row in z]}

    study = Study(tmp_path, labels, clients=40)
    sizes = study.test.y.value_counts()
    check_classes(study, sorted(sizes.index, key=lambda name: (-sizes[name], name))[:20])
    likeliest = study.predicted.filter(like="probability").max(axis=1)
    is_right = study.test.y == study.predicted.prediction
    check_calibration(*study.page.curves("Calibration"), is_right, likeliest)
    assert len(study.page.curves("ROC")) == min(count, 10)
    assert sum(count for (count,) in study.page.rows("spread").values()) == 40


def test_several_labels(tmp_path: Path) -> None:
    study = Study(
        tmp_path,
        lambda z: {"cough": (z[:, 0] > 0.5) * 1, "rash": (z[:, 1] > -0.5) * 1},
        *["--task", "multi-label"],
    )
    usual = []
    for name, found in study.page.rows("outcomes").items():
        truth, chances = study.test[name], study.predicted[f"probability_{name}"]
        scores = [
            score(truth, chances > 0.5) for score in (metrics.precision_score, metrics.recall_score)
        ]
        assert found == pytest.approx(
            [truth.sum(), *scores, metrics.roc_auc_score(truth, chances)], abs=6e-4
        )
        usual.append(DummyClassifier().fit(study.train, study.train[name]).score(study.test, truth))
    assert len(usual) == 2
    assert study.page.rows("baseline")["majority-class baseline"] == pytest.approx(
        [np.mean(usual)], abs=1e-4
    )


def test_regression(tmp_path: Path) -> None:
    study = Study(tmp_path, lambda z: {"y": (30 * z[:, 0] - 70).round(2)})
    mean = DummyRegressor().fit(study.train, study.train.y).predict(study.test)
    assert study.page.rows("errors") == {
        f"{name} of the {who}": pytest.approx([score(study.test.y, guess)], rel=1e-3)
        for name, score in [
            ("RMSE", metrics.root_mean_squared_error),
            ("MAE", metrics.mean_absolute_error),
        ]
        for who, guess in [("model", study.predicted.prediction), ("baseline", mean)]
    }
    assert all(mean < 0 for mean, _ in study.page.rows("labels").values())


def test_a_model_that_learns_nothing_is_called_so(tmp_path: Path) -> None:
    study = Study(tmp_path, lambda z: {"y": (z[:, 0] > -1) * 1}, "--features", "c")
    assert "does not beat" in study.page.text


def test_many_clients_and_classes_make_a_small_page(tmp_path: Path) -> None:
    rows = np.arange(40_000)
    x = np.random.default_rng(0).normal(size=(len(rows), 2)).astype("f")
    folder = save_arrays(tmp_path / "arrays", x=x, y=rows % 1000, client=rows // 10)
    run("train", folder, "--rounds", 1, "--test-every", 5, "--out", tmp_path / "run")
    page = Page(tmp_path / "run/report.html")
    assert len(page.text) < 300_000 and len(page.rows("confusion")) == 21
    assert "1000 of the 4000 clients" in page.text and "of the 1000 classes" in page.text


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_ticks_are_round_at_any_scale(tmp_path: Path, scale: float) -> None:
    study = Study(tmp_path, lambda z: {"y": scale * z[:, 0]}, "--eval-every", 1)
    run("compare", tmp_path / "run", "-o", tmp_path / "compared.html")
    assert study.page.figures and Page(tmp_path / "compared.html").figures
    ends = re.findall(r"^ *(\S+) \|", run("compare", tmp_path / "run").stdout, re.M)
    assert len(ends) == 2 and all(len(re.sub(r"e.*|\D", "", end).strip("0")) <= 3 for end in ends)


def check_has_no_rows(page: Page, reason: str) -> None:
    assert reason in page.text and not any("id=" in table for table in page.tables)
    assert not any("ROC" in figure or "Calibration" in figure for figure in page.figures)


def test_a_private_runs_report_has_no_exact_figures(tmp_path: Path, table: Path) -> None:
    schema = write_schema(tmp_path / "schema.json", age=(0, 100), outcome=["ill", "well"])
    (tmp_path / "test.csv").write_text(table.read_text())
    flags = ["--label", "outcome", "--client-column", "site", "--test", tmp_path / "test.csv"]
    run("train", table, *flags, *schema, "--epsilon", 8, "--rounds", 2, "--out", tmp_path / "run")
    page = Page(tmp_path / "run/report.html")
    check_has_no_rows(page, "This run is private")
    assert "north" not in page.text


def test_a_report_from_sites_says_what_it_lacks(network: Network, tmp_path: Path) -> None:
    sites = network.sites(site_files("hospitals")[:2], "--label", "ill")
    run("train", *workers(*sites), "--rounds", 2, "--out", tmp_path / "run")
    check_has_no_rows(Page(tmp_path / "run/report.html"), "The rows stayed at the sites")


def test_a_report_with_no_test_rows_says_so(tmp_path: Path) -> None:
    run("train", "synthetic", "--rounds", 1, "--test-fraction", 0, "--out", tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "No rows were held out" in text and "flatters" in text


@pytest.mark.parametrize("words", [[], ["--rounds", 1], ["--rounds", 1, "--client-lr", 0.1]])
def test_the_page_gives_the_runs_verdict_on_convergence(
    tmp_path: Path, table: Path, words: list[object]
) -> None:
    run("train", table, "--label", "score", "--client-column", "site", "--out", tmp_path, *words)
    verdict = json.loads((tmp_path / "run.json").read_text()).get("converged")
    said = re.findall("Training (converged|had not converged)", Page(tmp_path / "report.html").text)
    assert said == {True: ["converged"], False: ["had not converged"], None: []}[verdict]
