"""Table 1, cross-tables and correlations, against pandas, SciPy and R."""

import csv
import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from conftest import last, refused, run, site_files, write_schema, write_table
from oracle import in_r
from scipy import stats
from servers import workers
from studies import make_trial

MASKS = pytest.mark.parametrize("masks", [[], ["--secure-aggregation"]])
NUMBERS, CATEGORIES = ["age", "crp"], ["sex", "stage", "smokes"]


def close(value, digits=10):
    if isinstance(value, dict):
        return {key: close(item, digits) for key, item in value.items()}
    is_plain = value is None or isinstance(value, str)
    return value if is_plain else pytest.approx(value, rel=10.0**-digits, abs=0)


def save(table, path):
    table.to_csv(path, index=False)
    return path


def split(table, folder, count):
    return [save(table[i::count], folder / f"part{i}.csv") for i in range(count)]


def check_numbers(summary, column):
    assert (summary["rows"], summary["missing"]) == (column.count(), column.isna().sum())
    found = [summary[key] for key in ("mean", "sd", "q1", "median", "q3")]
    assert found == close([column.mean(), column.std(), *column.quantile([0.25, 0.5, 0.75])], 13)


def check_levels(summary, column):
    counts = {str(level): count for level, count in column.value_counts().items()}
    assert summary["counts"] == counts and summary["missing"] == column.isna().sum()
    assert summary["percentages"] == close({k: 100 * n / column.count() for k, n in counts.items()})


def smd_of_numbers(a, b):
    return abs(a.mean() - b.mean()) / np.sqrt((a.var() + b.var()) / 2)


def smd_of_counts(a, b):
    """Yang and Dalton's, with the matrix that they write down."""
    p, q = (a / a.sum())[1:], (b / b.sum())[1:]
    spread = (np.diag(p) - np.outer(p, p) + np.diag(q) - np.outer(q, q)) / 2
    return np.sqrt((p - q) @ np.linalg.pinv(spread) @ (p - q))


def mean_of_pairs(measure, groups):
    return np.mean([measure(a, b) for a, b in itertools.combinations(groups, 2)])


def check_test(found, name, expected):
    assert found["name"] == name
    assert [found["statistic"], found["p_value"]] == close([expected.statistic, expected.pvalue])


@pytest.mark.parametrize("arms", [("drug", "placebo"), ("high", "low", "placebo")])
def test_table_one_agrees_with_pandas_and_scipy(tmp_path, arms):
    table = make_trial(1, 700, arms)
    table.loc[:19, "arm"] = None
    answer = last("analyze", "describe", *split(table, tmp_path, 3), "--group-by", "arm")
    assert list(answer["result"]) == NUMBERS + CATEGORIES and list(answer["groups"]) == [*arms, ""]
    assert answer["rows"] == 700 and "withheld" not in answer
    for name, found in answer["result"].items():
        check = check_numbers if name in NUMBERS else check_levels
        check(found["overall"], table[name])
        for arm, rows in table.fillna({"arm": ""}).groupby("arm"):
            check(found["groups"][arm], rows[name])
    for name in NUMBERS:
        found, groups = answer["result"][name], [x.dropna() for _, x in table.groupby("arm")[name]]
        if len(arms) == 2:
            check_test(found["test"], "Welch's t", stats.ttest_ind(*groups, equal_var=False))
        else:
            check_test(found["test"], "ANOVA", stats.f_oneway(*groups))
        check_test(found["rank_test"], "Kruskal-Wallis", stats.kruskal(*groups))
        assert found["smd"] == close(mean_of_pairs(smd_of_numbers, groups))
    for name in CATEGORIES:
        found, counts = answer["result"][name], pd.crosstab(table["arm"], table[name]).to_numpy()
        test = "chi-squared" + " (Yates)" * (counts.shape == (2, 2))
        check_test(found["test"], test, stats.chi2_contingency(counts))
        assert found["smd"] == close(mean_of_pairs(smd_of_counts, counts))
    assert list(answer["result"]["stage"]["overall"]["counts"]) == ["1", "2", "10"]


def test_a_combination_that_lacks_a_part_is_not_compared(tmp_path):
    table = make_trial(16, 300, ("a/", "b"))
    answer = last("analyze", "describe", save(table, tmp_path / "a.csv"), "--group-by=arm,sex")
    assert answer["groups"]["b/"] == ((table.arm == "b") & table.sex.isna()).sum()
    groups = [ages for _, ages in table.groupby(["arm", "sex"]).age]
    check_test(answer["result"]["age"]["test"], "ANOVA", stats.f_oneway(*groups))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, (*path, key)).items()}


def without(found, *keys):
    return {path: value for path, value in leaves(found).items() if not set(path) & set(keys)}


@pytest.mark.parametrize("query", [["describe", "--group-by=arm"], ["correlation"]])
def test_no_partition_changes_an_answer(tmp_path, network, query):
    table = make_trial(2, 9000)
    whole = last("analyze", *query, save(table, tmp_path / "all.csv"))["result"]
    table["ward"] = np.random.default_rng(0).integers(400, size=len(table))
    dealt = [save(table.sample(frac=1, random_state=0), tmp_path / "dealt.csv")]
    for flags in [], workers(network.serve(), network.serve()):
        parts = last("analyze", *query, *dealt, "--client-column=ward", *flags)["result"]
        assert leaves(parts) == close(leaves(whole), 9)


def exact_spread(numbers):
    mean = sum(map(Fraction, numbers)) / len(numbers)
    return mean, sum((Fraction(x) - mean) ** 2 for x in numbers) / (len(numbers) - 1)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (1.7e15, 1e3), (0, 1e-12), (0, 1e20)])
@pytest.mark.long
def test_an_offset_or_a_scale_costs_no_digits(tmp_path, network, offset, scale):
    table = make_trial(3, 300, gaps=0)[["arm", "crp", "age"]]
    table["crp"] = offset + scale * (table["crp"] * 32).round() / 32
    files = split(table, tmp_path, 3)
    groups = [x.to_numpy() for _, x in table.groupby("arm")["crp"]]
    (a, u), (b, v) = map(exact_spread, groups)
    t = float(a - b) / float(u / len(groups[0]) + v / len(groups[1])) ** 0.5
    for source in (
        files,
        [*workers(*network.sites(files, "--offer=arm,crp,age")), "--secure-aggregation"],
    ):
        found = last("analyze", "describe", *source, "--group-by=arm")["result"]["crp"]
        assert found["groups"]["drug"]["mean"] == close(float(a), 15)
        assert [found["groups"]["drug"]["sd"], found["test"]["statistic"]] == close(
            [float(u) ** 0.5, t]
        )
        (pair,) = last("analyze", "correlation", *source)["result"]
        assert pair["pearson"] == close(stats.pearsonr(table["crp"] - offset, table["age"])[0])


def rows_of(counts):
    cells = [(f"r{i}", f"c{j}") for (i, j), n in np.ndenumerate(counts) for _ in range(n)]
    return pd.DataFrame(cells, columns=["a", "b"])


def test_fishers_test_agrees_with_r(tmp_path):
    random = np.random.default_rng(4)
    shapes = [(2, 2), (2, 2), (2, 3), (3, 2), (3, 3), (5, 2), (3, 4)]
    tables = [
        random.integers(0, 4, shape)
        + np.eye(*shape, dtype=int) * 2
        + (np.arange(shape[0]) > 1)[:, None]
        for shape in shapes
    ]
    tables += [np.array(x) for x in ([[3, 1], [1, 3]], [[900, 2], [4, 5]], [[40, 0], [0, 4]])]
    matrices = [f"matrix(c({','.join(map(str, x.T.flat))}), {len(x)})" for x in tables]
    expected = in_r(f"sapply(list({', '.join(matrices)}), function(x) fisher.test(x)$p.value)")
    for counts, p_value in zip(tables, expected, strict=True):
        file = save(rows_of(counts), tmp_path / "cells.csv")
        found = last("analyze", "describe", file, "--group-by=b")["result"]["a"]["test"]
        assert found == {"name": "Fisher's exact", "p_value": close(p_value)}


def test_a_table_that_is_too_large_for_fisher_says_so(tmp_path):
    counts = np.array([[60, 50, 70, 40]] * 4 + [[1, 0, 2, 1]])
    answer = last("analyze", "describe", save(rows_of(counts), tmp_path / "a.csv"), "--group-by=b")
    check_test(answer["result"]["a"]["test"], "chi-squared", stats.chi2_contingency(counts))
    assert "too large for Fisher's" in answer["notes"][0]


def test_which_columns_are_shown_and_how(tmp_path):
    row = np.arange(60)
    file = write_table(
        tmp_path / "a.csv",
        patient_id=row * 7,
        record=row * 13 + 70000,
        note=[f"seen {i}" for i in row],
        seen=[f"2024-01-{i % 28 + 1:02}" for i in row],
        ward=row % 3,
        flag=row % 2,
        dose=row % 3 * 2.5,
        visits=row % 9,
        nothing=[""] * 60,
        **{"weight, kg": row + 0.5},
    )

    def kinds(*flags):
        result = last("analyze", "describe", file, "--client-column=ward", *flags)["result"]
        return [(name, column["kind"]) for name, column in result.items()]

    numbers = [(name, "number") for name in ("visits", "nothing", "weight, kg")]
    assert kinds() == [("flag", "category"), ("dose", "category"), *numbers]
    assert kinds("--numeric=flag", "--categorical=visits", "--drop=dose,nothing,weight, kg") == [
        ("flag", "number"),
        ("visits", "category"),
    ]
    assert kinds("--column=weight, kg,FLAG", "--column=record", "--column=flag") == [
        ("weight, kg", "number"),
        ("flag", "category"),
        ("record", "number"),
    ]
    few = write_table(tmp_path / "few.csv", age=[31, 45, 62, 45], ill=[0, 1, 1, 0])
    result = last("analyze", "describe", few)["result"]
    assert result["age"]["overall"]["median"] == 45 and result["ill"]["kind"] == "category"


def test_what_cannot_be_worked_out_is_not_given(tmp_path):
    file = write_table(
        tmp_path / "a.csv",
        arm=["a"] * 7 + ["b"],
        same=[0.1] * 8,
        one=range(8),
        lopsided=[*range(7), ""],
        nothing=[""] * 8,
        word=["x"] * 8,
    )
    result = last("analyze", "describe", file, "--group-by=arm", "--numeric=same")["result"]
    assert not any("test" in column for column in result.values())
    assert result["same"]["overall"]["sd"] == 0 and result["same"]["overall"]["mean"] == 0.1
    assert result["one"]["groups"]["b"]["sd"] is None and result["one"]["smd"] is None
    empty = dict.fromkeys(["mean", "sd", "q1", "median", "q3"])
    assert result["lopsided"]["groups"]["b"] == {"rows": 0, "missing": 1, **empty}
    assert result["nothing"]["overall"] == {"rows": 0, "missing": 8, **empty}
    pairs = last("analyze", "correlation", file, "--column=same,one,nothing")["result"]
    assert {pair[key] for pair in pairs for key in ("pearson", "p_value", "spearman")} == {None}
    for query in ["describe", "--group-by=arm"], ["crosstab", "--column=arm,word"], ["correlation"]:
        assert "nan" not in run("analyze", *query, file, "--where=one>9").stdout


def test_the_terminal_shows_a_papers_table(tmp_path):
    file = write_table(
        tmp_path / "a.csv",
        arm=list("aaaabbbb"),
        age=[30, 40, 50, "", 45, 55, 65, 75],
        sex=list("fffmmmmf"),
    )
    shown = run("analyze", "describe", file, "--group-by=arm").stdout.splitlines()
    ages = [30, 40, 50], [45, 55, 65, 75]
    welch = stats.ttest_ind(*ages, equal_var=False).pvalue
    assert [" ".join(line.split()) for line in shown if line][:5] == [
        "Table 1, by arm",
        "Overall a b SMD p Test",
        "n 8 4 4",
        f"age, mean (SD) 51.4 (15.2) 40.0 (10.0) 60.0 (12.9) 1.732 {welch:.3f} Welch's t",
        "median [Q1, Q3] 50.0 [42.5, 60.0] 40.0 [35.0, 45.0] 60.0 [52.5, 67.5] "
        f"{stats.kruskal(*ages).pvalue:.3f} Kruskal-Wallis",
    ]
    assert shown[-2].split() == ["f", "4", "(50.0%)", "3", "(75.0%)", "1", "(25.0%)"]


def test_a_saved_table_keeps_users_text_as_text(tmp_path):
    names = ["=cmd|x", "<script>alert(1)</script>", "@sum\x1b[2J"]
    file = write_table(tmp_path / "a.csv", **{"+group": names * 8, "=level": sorted(names * 8)})
    for query in "describe", "crosstab":
        out = tmp_path / query
        done = run("analyze", query, file, "--column==level", "--group-by=+group", "--out", out)
        assert "\x1b" not in done.stdout and "<script>" not in (out / "report.html").read_text()
        assert "Fisher's exact test" in (out / "method.txt").read_text()
        tables = [csv.reader(path.read_text().splitlines()) for path in out.glob("*.csv")]
        cells = [cell for table in tables for row in table for cell in row]
        assert "'=cmd|x" in cells and not any(cell[:1] in list("=+@") for cell in cells)
        assert "already" in refused("analyze", "describe", file, "--out", out, status=None)


def test_quartiles_may_wrap_so_that_the_page_shows_its_p_values(tmp_path):
    make_trial(5, 200).to_csv(file := tmp_path / "trial.csv", index=False)
    run("analyze", "describe", file, "--column=age", "--group-by=arm", "--out", tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert page.count('<div class="long">') == page.count("<span>[") >= 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("describe --epsilon 1", "no differentially private form"),
        ("correlation --noise-multiplier 1", "no differentially private form"),
        ("describe --column agee", "did you mean 'age'"),
        ("describe --numeric agee", "did you mean 'age'"),
        ("describe --column age --group-by age", "both a --column and the --group-by"),
        ("describe --column SITE --group-by Site", "both a --column and the --group-by"),
        ("describe --group-by site", "has no column 'site'"),
        ("describe --numeric age --categorical age", "cannot be both"),
        ("describe --numeric sex", "a column of numbers"),
        ("describe --column age --drop sex", "do not go together"),
        ("describe --min-sites 1", "--min-sites"),
        ("describe --range 0,1", "--range has no effect"),
        ("describe --group-by crp", "the limit is 1000"),
        ("crosstab --column sex", "two different columns"),
        ("crosstab --column sex,arm,stage", "two different columns"),
        ("correlation --column age", "fewer than two columns"),
        ("correlation --column age,sex", "'sex' holds categories"),
        ("correlation --group-by sex", "--group-by has no effect"),
        ("mean --column age --column crp", "takes one --column"),
        ("mean --column age --numeric age", "--numeric has no effect"),
    ],
)
def test_mistakes_are_named(tmp_path, words, message):
    done = run(
        "analyze", *words.split(), save(make_trial(6, 1200), tmp_path / "a.csv"), status=None
    )
    assert done.returncode in (1, 2) and message in done.stderr and done.stdout == ""


def test_a_cross_table_agrees_with_scipy(tmp_path):
    table = make_trial(7, 400)
    files = split(table, tmp_path, 2)
    answer = last("analyze", "crosstab", *files, "--column=sex,arm", "--level=0.9")
    assert answer == last(
        "analyze", "crosstab", *files, "--column=sex", "--group-by=arm", "--level=.9"
    )
    result, counts = answer["result"], pd.crosstab(table.sex, table.arm)
    assert (answer["rows"], answer["missing"]) == (table.sex.count(), table.sex.isna().sum())
    assert result["counts"] == counts.to_dict("index")
    for key, axis in ("row_percentages", "index"), ("column_percentages", "columns"):
        expected = 100 * pd.crosstab(table.sex, table.arm, normalize=axis)
        assert leaves(result[key]) == close(leaves(expected.to_dict("index")))
    check_test(result["chi_squared"], "chi-squared", stats.chi2_contingency(counts, False))
    check_test(result["yates"], "chi-squared (Yates)", stats.chi2_contingency(counts))
    assert result["fisher"]["p_value"] == close(stats.fisher_exact(counts).pvalue)
    ratio = stats.contingency.odds_ratio(counts, kind="sample")
    found = [result["odds_ratio"][key] for key in ("estimate", "low", "high")]
    assert found == close([ratio.statistic, *ratio.confidence_interval(0.9)])


def test_correlations_agree_with_scipy(tmp_path):
    table = make_trial(8, 2500)
    table["log"], table["dose"] = (
        np.log(table.crp) + table.age / 20,
        table.age.mask(table.stage == 2) ** 2,
    )
    pairs = last("analyze", "correlation", *split(table, tmp_path, 2))["result"]
    names = ["age", "crp", "stage", "smokes", "log", "dose"]
    assert [(x["first"], x["second"]) for x in pairs] == list(itertools.combinations(names, 2))
    for pair in pairs:
        both = table[[pair["first"], pair["second"]]].dropna().to_numpy().T
        pearson, spearman = stats.pearsonr(*both), stats.spearmanr(*both)
        keys = ["rows", "pearson", "p_value", "low", "high", "spearman", "spearman_p_value"]
        expected = [len(both.T), *pearson, *pearson.confidence_interval(), *spearman]
        assert [pair[key] for key in keys] == pytest.approx(expected, rel=1e-9, abs=1e-300)


# ---- At sites ----

QUERIES = [["describe", "--group-by=arm"], ["crosstab", "--column=sex,arm"], ["correlation"]]
RANKS = ["rank_test", "spearman", "spearman_p_value"]


@MASKS
@pytest.mark.long
def test_default_sites_give_the_simulations_answer(tmp_path, network, masks):
    files = split(make_trial(9, 2000, gaps=0.15), tmp_path, 4)
    sites = [*workers(*network.sites(files, "--offer-where=age>=30")), *masks]
    quartiles = ["q1", "median", "q3", "estimated_quartiles"]
    for query in [*QUERIES, ["describe", "--column=age,site,smokes", "--where=age>=30"]]:
        found, expected = last("analyze", *query, *sites), last("analyze", *query, *files)
        assert without(found["result"], *quartiles) == close(
            without(expected["result"], *quartiles, *RANKS), 9
        )
        assert all("quartiles are estimates" in line for line in found.get("withheld", []))
    for key in quartiles[:3]:
        assert (
            abs(found["result"]["age"]["overall"][key] - expected["result"]["age"]["overall"][key])
            <= 1
        )


@pytest.mark.long
def test_trusting_sites_give_all_but_ranks(tmp_path, network):
    table = make_trial(10, 45)
    table.loc[table.index % 3 == 0, "crp"] = None
    files = split(table, tmp_path, 3)
    sites = workers(*network.trusting_sites(files))
    for query in [*QUERIES, ["describe", "--group-by=site"]]:
        found, expected = last("analyze", *query, *sites), last("analyze", *query, *files)
        assert leaves(found["result"]) == close(without(expected["result"], *RANKS), 9)
        assert "withheld" not in found


@MASKS
@pytest.mark.long
def test_a_table_rests_on_the_rows_that_plain_queries_do(tmp_path, network, masks):
    """So subtracting one from the other leaves nothing. One site has a small group."""
    table = make_trial(11, 900, gaps=0)
    table.loc[[0, 3, 6], "arm"] = "open-label"
    table.loc[[1, 4], "sex"] = "x"
    sites = [*workers(*network.sites(split(table, tmp_path, 3))), *masks]
    answer = last("analyze", "describe", "--group-by=arm", *sites)
    result = answer["result"]
    shown = run("analyze", "describe", "--group-by=arm", *sites).stdout.splitlines()
    sizes = next(line.split()[2:] for line in shown if line.split()[:1] == ["n"])
    for size, group in zip(sizes, answer["groups"], strict=True):
        assert int(size[1:]) >= max(x["groups"][group]["rows"] for x in result.values())

    def plain(query, column, *flags):
        return last("analyze", query, f"--column={column}", *flags, *sites)["result"]

    def keyed(entries):
        return {entry["key"]: entry["count"] for entry in entries}

    assert answer["groups"] == plain("count", "age", "--group-by=arm") and answer["partial"]
    means = {arm: summary["mean"] for arm, summary in result["crp"]["groups"].items()}
    assert means == close(plain("mean", "crp", "--group-by=arm"), 13)
    assert means != close(table.groupby("arm").crp.mean().drop("open-label").to_dict(), 6)
    for name in "sex", "stage":
        assert result[name]["overall"]["counts"] == keyed(plain("histogram", name))
        for arm, entries in plain("histogram", name, "--group-by=arm").items():
            assert result[name]["groups"][arm]["counts"] == keyed(entries)
            assert set(result[name]["groups"][arm]["percentages"].values()) == {None}
    check_levels(result["stage"]["overall"], table.stage)
    assert not any("test" in column or "smd" in column for column in result.values())
    assert "For 'sex': sites left out" in str(answer["withheld"])
    assert "open-label" not in str(answer) and "'x'" not in str(answer)


def test_a_few_missing_values_are_not_counted(tmp_path, network):
    table = make_trial(12, 303, gaps=0)
    table.loc[[5, 6, 7], ["crp", "sex"]] = None
    table["log"] = np.log(table.crp)
    file = save(table, tmp_path / "a.csv")
    site = workers(network.serve("--data", file))
    found = last("analyze", "describe", "--group-by=arm", *site)["result"]
    expected = last("analyze", "describe", "--group-by=arm", file)["result"]
    for name in "crp", "sex":
        for summary in found[name]["overall"], *found[name]["groups"].values():
            counts = [summary["rows"], *summary.get("counts", {}).values()]
            assert summary["missing"] is None and all(count % 10 == 0 for count in counts)
        assert found[name]["test"] == close(expected[name]["test"])
    assert found["crp"]["overall"]["mean"] == close(table.crp.mean())
    assert found["age"]["overall"]["missing"] == 0
    pairs = last("analyze", "correlation", "--column=age,crp,log", *site)["result"]
    assert [(pair["partial"], pair["rows"]) for pair in pairs] == [(True, 290)] * 3
    assert pairs[0]["pearson"] == pytest.approx(table.age.corr(table.crp), abs=0.1)


def test_a_pair_that_rests_on_few_rows_is_withheld(tmp_path, network):
    table = make_trial(13, 200, gaps=0)[["age", "crp", "smokes"]]
    table["cost"] = np.where(table.index < 3, 1234.5 + table.index, 0)
    table["twin"] = table.smokes.where(table.index > 1, 1 - table.smokes)
    site = workers(network.serve("--data", save(table, tmp_path / "a.csv")))
    for pair in last("analyze", "correlation", *site)["result"]:
        names = {pair["first"], pair["second"]}
        if "cost" in names or names == {"smokes", "twin"}:
            assert (pair["rows"], pair["pearson"], pair["partial"]) == (0, None, True)
        else:
            assert pair["pearson"] == close(table[pair["first"]].corr(table[pair["second"]]))


@MASKS
@pytest.mark.long
def test_one_column_does_not_sink_the_table(tmp_path, network, masks):
    table = make_trial(14, 600, gaps=0)
    parts = [table[i::3].copy() for i in range(3)]
    parts[0] = parts[0].drop(columns="crp").rename(columns={"stage": "Stage"})
    parts[1]["sex"] = parts[1].sex.str.upper()
    parts[2]["age"] = np.where(parts[2].age > 50, "old", "young")
    for part in parts:
        part["name"] = [f"Person {i}" for i in part.index]
    files = [save(part, tmp_path / f"s{i}.csv") for i, part in enumerate(parts)]
    sites = [*workers(*network.sites(files)), *masks]
    answer = last("analyze", "describe", "--column=name,age,crp,sex,stage", *sites)
    assert list(answer["result"]) == ["crp", "sex", "stage"]
    assert answer["result"]["crp"]["overall"]["mean"] == close(
        table.crp[table.index % 3 > 0].mean()
    )
    assert answer["result"]["crp"]["overall"]["missing"] is None
    for name in "sex", "stage":
        check_levels(answer["result"][name]["overall"], table[name])
    for words in "No site offers 'name'", "'age' is left out", "For 'crp': some sites":
        assert words in str(answer["withheld"])
    assert "did you mean 'smokes'" in refused("analyze", "describe", "--column=smoks,sex", *sites)
    assert "--offer" in refused("analyze", "describe", "--column=name", *sites)
    assert "withholds the column" in refused("analyze", "describe", "--group-by=name", *sites)


def test_the_exchanges_do_not_grow_with_the_columns(network):
    proxy = network.proxy(network.serve("--data", site_files("hospitals")[0]))
    calls = []
    for columns in ["--column=age"], []:
        proxy.calls.clear()
        answer = last("analyze", "describe", *columns, *workers(proxy))
        calls.append(sum(method == "Compute" for method, _, _ in proxy.calls))
    assert list(answer["result"]) == ["age", "marker", "weight", "diagnosis", "ill"]
    assert 0 < calls[0] == calls[1] <= 16


def test_a_site_that_demands_masks_is_not_named(tmp_path, network):
    files = split(make_trial(15, 300), tmp_path, 3)
    sites = [
        *workers(*network.sites(files, "--require-secure-aggregation")),
        "--secure-aggregation",
    ]
    assert last("analyze", "describe", "--column=age", *sites)["rows"] == 300
    assert "only masked sums" in refused("analyze", "describe", "--group-by=site", *sites)


def test_many_groups_and_long_levels_at_a_site(tmp_path, network):
    table = make_trial(17, 900, [f"ward {i}" for i in range(140)])
    table["dose"] = np.where(table.index % 50 == 0, 1e12, table.crp - 3)
    table["sex"] = "x" * 1500 + table.sex
    file = save(table, tmp_path / "a.csv")
    query = ["analyze", "describe", "--group-by=arm", "--column=age,crp,dose,sex"]
    found = last(*query, *workers(*network.trusting_sites([file])))["result"]
    counts = found.pop("sex")["overall"]["counts"]
    assert sorted(counts.values()) == sorted(table.sex.value_counts())
    for name, column in found.items():
        for arm, rows in table.groupby("arm")[name]:
            median = column["groups"][arm]["median"]
            assert median == (close(rows.median(), 12) if rows.count() else None)


def test_a_site_with_a_budget_refuses(tmp_path, network):
    file = save(make_trial(18, 100)[["age", "smokes"]], tmp_path / "a.csv")
    schema = write_schema(tmp_path / "public.json", age=(0, 120), smokes=["0", "1"])
    site = network.serve("--data", file, "--label=smokes", "--max-epsilon=3", *schema)
    for query in "describe", "correlation":
        assert "budget" in refused("analyze", query, *workers(site))
