"""What report.html says of trees, read back and held against XGBoost and a traversal in NumPy."""

import html
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from conftest import run, save_arrays, site_files
from safetensors.numpy import load_file
from servers import workers

long = pytest.mark.long
ODD = '<b>&"dose"'


def texts(pattern, text):
    return [html.unescape(found) for found in re.findall(pattern, text, re.S)]


class Report:
    def __init__(self, folder):
        whole = (folder / "report.html").read_text()
        self.text = whole.split("<h2>What has the model learned?</h2>")[1].split("<h2>")[0]
        self.figures = [
            (texts("<figcaption>(.*?)<", figure)[0], figure)
            for figure in re.findall("<figure.*?</figure>", self.text, re.S)
        ]
        self.weights = load_file(folder / "model.safetensors")
        self.data = json.loads((folder / "run.json").read_text())["data"]

    def importance(self):
        table = re.search('id="importance".*?</table>', self.text, re.S)[0]
        shares = [
            float(share.strip("<>%")) / 100 for share in texts("</div></td><td>(.*?)<", table)
        ]
        return dict(zip(texts("<tr><td>([^<]+)<", table), shares, strict=True))

    def expectation(self, output, column=None, cell=None, is_category=False):
        """Friedman's traversal, for one cell. With no column, it is the mean of the leaves."""
        columns, thresholds, sides, leaves, covers = (
            self.weights[name][:, output]
            for name in ("columns", "thresholds", "goes_right", "leaves", "covers")
        )
        values, covers = leaves.astype(float), covers.astype(float)
        while (count := values.shape[1] // 2) > 0:
            level = slice(count - 1, 2 * count - 1)
            both = covers[:, ::2] + covers[:, 1::2]
            right = covers[:, 1::2] / np.maximum(both, 1e-300)
            if column is not None:
                if np.isnan(cell) or is_category:
                    goes = sides[:, level, 0 if np.isnan(cell) else 1 + int(cell)]
                else:
                    goes = cell >= thresholds[:, level]
                right = np.where(columns[:, level] == column, goes, right)
            values, covers = (1 - right) * values[:, ::2] + right * values[:, 1::2], both
        return values.sum()

    def change(self, output, *place):
        return self.expectation(output, *place) - self.expectation(output)

    def check_curve(self, figure, line, output, column, slope, to_cell):
        xs, ys = ticks(figure, "x"), ticks(figure, "y")
        path = re.findall('stroke-width="1.5" d="(.*?)"', figure)[line]
        points = np.array(re.findall(r"[\d.]+", path), float).reshape(-1, 2)
        edges = np.interp(points[:, 0], [72, 420], [to_cell(xs[0]), to_cell(xs[-1])])
        heights = np.interp(points[:-1, 1], [10, 236], [float(ys[-1]), float(ys[0])])
        is_wide, middles = np.diff(points[:, 0]) > 1, (edges[1:] + edges[:-1]) / 2
        expected = [slope * self.change(output, column, x) for x in middles[is_wide]]
        assert len(expected) > 1
        np.testing.assert_allclose(heights[is_wide], expected, atol=np.ptp(np.double(ys)) / 2000)

    def check_bars(self, figure, line, output, column, slope):
        levels = self.data["columns"][column]["levels"]
        scale = np.double(texts('<span style="left.*?>(.*?)<', figure))
        rows = re.findall("<tr><td>([^<]+)<(.*?)</tr>", figure, re.S)
        assert len(rows) == min(len(levels), 12)
        for name, row in rows:
            width, left = np.double(re.findall(r"width:(.*?)%;margin-left:(.*?)%", row)[line])
            ends = scale[0] + np.ptp(scale) * np.array([left, left + width]) / 100
            expected = slope * self.change(output, column, levels.index(html.unescape(name)), True)
            assert ends.sum() == pytest.approx(expected, abs=np.ptp(scale) / 2000)

    def check_plots(self, figures, outputs, slope=1.0, to_cell=float):
        names = [column["name"] for column in self.data["columns"]]
        assert figures
        for title, figure in figures:
            column = names.index(title) if names else int(title.split()[1])
            for line, output in enumerate(outputs):
                if "<svg" in figure:
                    self.check_curve(figure, line, output, column, slope, to_cell)
                else:
                    self.check_bars(figure, line, output, column, slope)
                missing = re.findall(
                    r"[:;] (-?\d+(?:\.\d+)?(?:e-\d+)?)", texts("<p>(.*?)<", figure)[0]
                )[line]
                assert float(missing) == pytest.approx(
                    slope * self.change(output, column, np.nan), 0.006
                )


def ticks(figure, axis):
    return texts(f'class="{axis}".*?>(.*?)<', figure)


def sample():
    random, count = np.random.default_rng(0), 500
    table = pd.DataFrame(
        {
            ODD: random.normal(size=count).round(1),
            "age": random.integers(20, 60, count).astype(float),
            "ward": random.choice([f"<i>{i}" for i in range(15)], count),
        }
    )
    table = table.mask(random.random(table.shape) < 0.1)
    return table, table[ODD].fillna(2) + (table.age > 40) + table.ward.isin(["<i>1", "<i>7"]) * 2


def train(folder, table, *flags, **labels):
    table.assign(**labels).to_csv(folder / "train.csv", index=False)
    words = ["--label", ",".join(labels), "--model=trees", "--rounds=4", "--set=depth=3", *flags]
    run("train", folder / "train.csv", *words, "--out", folder / "run")
    return Report(folder / "run")


def test_the_average_is_that_of_the_rows_however_sure_the_model_is_of_each(tmp_path):
    table, signal = sample()
    flags = ["--class-weight=balanced", "--test-fraction=0"]
    report = train(tmp_path, table, *flags, y=np.where(signal > 2, "yes", "no"))
    found = pd.read_csv(
        io.StringIO(run("predict", tmp_path / "run", tmp_path / "train.csv").stdout)
    )
    average = float(re.search(r"its average, which is (\S+) for", report.text)[1])
    assert average == pytest.approx(
        np.log(found.probability_yes / found.probability_no).mean(), 1e-3
    )


def test_importance_and_dependence_of_two_classes(tmp_path):
    table, signal = sample()
    report = train(tmp_path, table, y=np.where(signal > 1, "<yes>", "<no>"))
    run("export", tmp_path / "run", "-o", tmp_path / "model.json")
    gains = xgboost.Booster(model_file=tmp_path / "model.json").get_score(
        importance_type="total_gain"
    )
    shares = {name.replace("_", "<"): gain / sum(gains.values()) for name, gain in gains.items()}
    assert report.importance() == pytest.approx(shares, abs=6e-4)
    assert [title for title, _ in report.figures] == sorted(shares, key=shares.get, reverse=True)
    report.check_plots(report.figures, [0])
    mean = re.search(r"log-odds.*? which is (\S+) for &ldquo;&#60;yes&#62;", report.text)[1]
    assert float(mean) == pytest.approx(report.weights["base"][0] + report.expectation(0), 1e-3)
    assert "12 of the 15 levels" in report.text and not re.search("<(b|i|yes)>", report.text)


@long
def test_it_is_the_mean_prediction_over_rows_whose_features_are_independent(tmp_path):
    table = pd.DataFrame([(a, b) for a in "pqr" for b in range(20)] * 3, columns=["arm", "age"])
    y = 1000 + 50.5 * (table.arm == "q") * table.age + table.age
    report = train(tmp_path, table, "--test-fraction=0", y=y)
    said = run("predict", tmp_path / "run", tmp_path / "train.csv").stdout
    predicted = pd.read_csv(io.StringIO(said)).prediction
    shown = np.double(texts("</div></td><td>(.*?)<", dict(report.figures)["arm"]))
    np.testing.assert_allclose(shown, predicted.groupby(table.arm).mean() - predicted.mean(), 0.006)
    mean = re.search(r"own units.*? which is (\S+)", report.text)[1]
    assert float(mean) == pytest.approx(predicted.mean(), 1e-3) and "&ldquo;y&" in report.text


@long
def test_labels_in_different_units_have_plots_of_their_own(tmp_path):
    table, signal = sample()
    report = train(tmp_path, table, "--task=multi-regression", y=signal, z=500 * signal**2)
    assert len(report.figures) == 6
    for output, label in enumerate(report.data["labels"]):
        report.check_plots(report.figures[3 * output :][:3], [output], label["scale"])


@long
def test_wide_data_with_many_classes_is_cut_short_and_says_so(tmp_path):
    x = np.random.default_rng(1).integers(0, 9, (600, 40)).astype(np.float32)
    data = save_arrays(tmp_path / "data", x=x, y=(x[:, 7] + x[:, 33]).astype(int) % 7)
    flags = ["--model=trees", "--rounds=3", "--set=depth=3", "--set=bins=16"]
    run("train", data, *flags, "--out", tmp_path / "run")
    report = Report(tmp_path / "run")
    columns, gains = report.weights["columns"], report.weights["gains"]
    shares = np.bincount(columns[columns >= 0], gains[columns >= 0], 40) / gains.sum()
    first = np.argsort(-shares, stable=True)[:30]
    assert report.importance() == pytest.approx(
        {f"feature {i}": shares[i] for i in first}, abs=6e-4
    )
    assert len(report.figures) == 12
    report.check_plots(report.figures, np.sort(np.argsort(-gains.sum((0, 2)))[:5]))
    for words in "30 of the 40 features", "12 of the 40 features", "5 of the 7 classes", "logit":
        assert words in report.text


@long
@pytest.mark.parametrize("span, tick", [(60, r"2021-0\d-\d\d|2020-12-\d\d"), (3000, r"20\d\d")])
def test_dates_are_shown_as_dates(span, tick, tmp_path):
    days = np.arange(300) * span // 300
    table = pd.DataFrame({"day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")})
    report = train(tmp_path, table, "--task=poisson", y=days * 9 // span)
    assert all(re.fullmatch(tick, label) for label in ticks(report.figures[0][1], "x"))
    report.check_plots(report.figures, [0], 1, lambda x: (pd.Timestamp(x) - pd.Timestamp(0)).days)
    assert "natural log of the prediction" in report.text


@long
def test_a_split_between_missing_and_not_leaves_the_axis_alone(tmp_path):
    table, _ = sample()
    report = train(tmp_path, table[["age"]], y=95 * table.age.isna() + table.age.fillna(0) / 9)
    assert report.weights["thresholds"].min() < -1e38
    assert all(0 <= float(label) < 100 for label in ticks(report.figures[0][1], "x"))
    report.check_plots(report.figures, [0], report.data["label"]["scale"])


@long
def test_trees_with_no_splits_have_no_plots(tmp_path):
    table, signal = sample()
    report = train(tmp_path, table, "--set=min_gain=1e9", y=signal)
    assert "No split gained anything" in report.text and not report.figures


@long
def test_a_run_at_sites_has_them_too(network, tmp_path):
    sites = network.sites(site_files("hospitals")[:3], "--label", "ill")
    flags = ["--model=trees", "--rounds=2", "--set=depth=2"]
    run("train", *workers(*sites), *flags, "--out", tmp_path / "run")
    report = Report(tmp_path / "run")
    assert sum(report.importance().values()) == pytest.approx(1, abs=0.005)
    report.check_plots(report.figures, [0])
