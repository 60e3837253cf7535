"""`analyze survival`, held against R's survfit and survdiff."""

import json

import numpy as np
import pandas as pd
import pytest
from conftest import last, refused, run
from oracle import in_r
from pytest import approx
from servers import workers
from studies import make_cohort, split_by_site

ASK = ["analyze", "survival", "--time=time", "--event=dead"]
MASKS = [[], ["--secure-aggregation"]]
CURVES = """
library(survival)
curves <- function(data, groups, late = FALSE, level = 0.95) {
  data$g <- if (length(groups)) do.call(paste, c(data[groups], sep = '/')) else 'all'
  data$y <- with(data, if (late) Surv(entry, time, dead) else Surv(time, dead))
  lapply(split(data, data$g), function(rows) {
    fit <- survfit(y ~ 1, rows, conf.int = level)
    kept <- fit$n.event + fit$n.censor > 0
    list(lines = with(fit, data.frame(time, at_risk = n.risk, events = n.event, censored = n.censor,
                                      survival = surv, low = lower, high = upper))[kept, ],
         median = unname(tail(summary(fit)$table, 3)))
  })
}
"""


def written(table, path):
    table.to_csv(path, index=False)
    return path


def curves_of(answer):
    return answer["result"] if isinstance(answer["result"], dict) else {"all": answer["result"]}


def assert_matches(answer, expected):
    assert sorted(curves_of(answer)) == sorted(expected)
    for (name, lines), summary in zip(curves_of(answer).items(), answer["medians"], strict=True):
        found, wanted = pd.DataFrame(lines), pd.DataFrame(expected[name]["lines"])
        pd.testing.assert_frame_equal(found, wanted[list(found)], check_dtype=False, rtol=1e-9)
        assert [summary[key] for key in ("median", "low", "high")] == approx(
            expected[name]["median"]
        )


@pytest.mark.long
def test_curves_and_tests_agree_with_r(tmp_path):
    lung, veteran = map(pd.DataFrame, in_r("list(survival::lung, survival::veteran)"))
    tables = {
        "lung": (lung.assign(dead=lung.status), ["sex"]),
        "veteran": (veteran.assign(dead=veteran.status), ["celltype", "trt"]),
        "tied": (make_cohort(1, 300, step=365), ["arm"]),
        "untied": (make_cohort(2, 300), ["site"]),
        "halved": (pd.DataFrame({"time": range(8), "dead": 1, "side": list("abababab")}), ["side"]),
    }
    calls = [
        f"""list(curves({name}, c()), curves({name}, c({json.dumps(groups)[1:-1]})),
            survdiff(Surv(time, dead) ~ {"+".join(groups)}, {name})[c('chisq', 'pvalue', 'exp')])"""
        for name, (_, groups) in tables.items()
    ]
    frames = {name: table for name, (table, _) in tables.items()}
    expected = in_r(f"{CURVES}\nlist({', '.join(calls)})", **frames)
    for (table, groups), (whole, grouped, test) in zip(tables.values(), expected, strict=True):
        path = written(table, tmp_path / "table.csv")
        assert_matches(last(*ASK, path), whole)
        answer = last(*ASK, path, "--group-by", ",".join(groups), "--client-column=time")
        assert_matches(answer, grouped)
        assert [each["expected"] for each in answer["medians"]] == approx(test["exp"])
        degrees = len(grouped) - 1
        wanted = {"statistic": test["chisq"], "degrees": degrees, "p_value": test["pvalue"]}
        assert answer["log_rank"] == approx({**wanted, "kind": "pooled"})


def test_delayed_entry_agrees_with_r(tmp_path):
    """Without ties, the log-rank test is a Cox model's score test."""
    tied, untied = make_cohort(3, 300, step=30), make_cohort(4, 300)
    expected = in_r(
        f"""{CURVES}
        list(curves(tied, 'arm', TRUE, 0.9), coxph(Surv(entry, time, dead) ~ arm, untied)$score)""",
        tied=tied,
        untied=untied,
    )
    words = [*ASK, "--entry=entry", "--group-by=arm", "--level=0.9"]
    assert_matches(last(*words, written(tied, tmp_path / "tied.csv")), expected[0])
    test = last(*words, written(untied, tmp_path / "untied.csv"))["log_rank"]
    assert test["statistic"] == approx(expected[1])


def test_bad_input_is_named(tmp_path):
    cohort = make_cohort(5, 200).assign(never=0, early=-1.5, code=lambda rows: rows.index % 3)
    path = written(cohort.assign(person=cohort.index), tmp_path / "cohort.csv")
    for flags, status, words in [
        (["--time=time"], 2, "needs --time and --event"),
        (["--time=time", "--event=never"], 1, "'never' has no events"),
        (["--time=early", "--event=dead"], 1, "'early' is negative"),
        (["--time=time", "--event=dead", "--entry=time"], 1, "not before the time of exit"),
        (["--time=tiem", "--event=dead"], 1, "'time'"),
        (["--time=time", "--event=code"], 1, "write a test"),
        (["--time=time", "--event=dead", "--group-by=person"], 1, "limit of 100 survival curves"),
        (["--time=time", "--event=dead", "--epsilon=1"], 2, "no differentially private form"),
        (["--time=time", "--event=dead", "--column=age"], 2, "--column has no effect"),
    ]:
        message = refused("analyze", "survival", path, *flags, status=status)
        assert words in message and "formula" not in message, message
    answer = last("analyze", "survival", path, "--time=time", "--event=code == 2")
    assert answer["events"] == (cohort.code == 2).sum()


def test_a_time_may_be_the_days_between_two_dates(tmp_path):
    cohort = make_cohort(12, 100, step=1)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(cohort.age, "D")
    dates = {"start": start, "last seen": start + pd.to_timedelta(cohort.time, "D")}
    words = [
        "analyze",
        "survival",
        written(cohort.assign(**dates), tmp_path / "cohort.csv"),
        "--event=dead",
    ]
    assert "is a date" in refused(*words, "--time=last seen")
    assert (
        last(*words, "--time=`last seen` - start")["result"]
        == last(*words, "--time=time")["result"]
    )


def test_missing_rows_and_empty_groups_are_told(tmp_path):
    cohort = make_cohort(6, 200)
    cohort.loc[:4, "arm"], cohort.loc[cohort.arm == "low", "dead"] = None, 0
    answer = last(*ASK, written(cohort, tmp_path / "cohort.csv"), "--group-by=arm")
    assert (answer["rows"], answer["missing_rows"]) == (195, 5)
    assert "'low' has no events" in answer["notes"][0] and answer["medians"][1]["median"] is None


def test_the_terminal_and_the_folder_show_the_answer(tmp_path):
    cohort = make_cohort(7, 200, step=1).replace({"sex": {"male": "=<b>men"}})
    words = [*ASK, written(cohort, tmp_path / "cohort.csv"), "--group-by=sex"]
    answer, text = last(*words), run(*words, "--out", tmp_path / "out").stdout
    men = cohort[cohort.sex != "female"]
    assert ["=<b>men", "500", str((men.time >= 500).sum())] in [
        line.split()[:3] for line in text.splitlines()
    ]
    assert "Log-rank test" in text and "B: female" in text
    page = (tmp_path / "out/report.html").read_text()
    assert "Number at risk" in page and "<svg" in page and "<b>" not in page
    assert '<th>Group</th><th class="number">At time 0</th>' in page
    assert "Greenwood" in (tmp_path / "out/method.txt").read_text()
    saved = pd.read_csv(tmp_path / "out/survival.csv").query("group == 'female'")
    assert list(saved.survival) == approx([each["survival"] for each in answer["result"]["female"]])


@pytest.mark.parametrize("masks", MASKS)
def test_trusting_sites_give_the_exact_curves(network, tmp_path, masks):
    cohort = make_cohort(8, 400)
    cohort.loc[:3, "entry"], cohort.loc[:3, "time"] = -1, [0, 1e-30, 0.1, 3e20]
    files = split_by_site(cohort, tmp_path)
    words = [*ASK, "--entry=entry", "--group-by=sex"]
    answer, pooled = (
        last(*words, *workers(*network.trusting_sites(files)), *masks),
        last(*words, *files),
    )
    assert all(answer[key] == pooled[key] for key in ("result", "medians", "log_rank"))
    assert "withheld" not in answer


def height(lines, times, key="survival"):
    curve = pd.DataFrame(lines)
    return np.r_[1, curve[key]][np.searchsorted(curve.time, times, "right")]


def assert_not_thin(*counts):
    assert all(count == 0 or count >= 10 for count in counts), counts


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.long
def test_default_sites_give_close_curves_from_bins(network, tmp_path, masks):
    cohort = make_cohort(9)
    files = split_by_site(cohort, tmp_path)
    proxies = [network.proxy(site) for site in network.sites(files)]
    for flags in [], ["--entry=entry"], ["--group-by=sex"]:
        answer, exact = last(*ASK, *flags, *workers(*proxies), *masks), last(*ASK, *flags, *files)
        assert (answer["rows"], answer["events"]) == (1200, cohort.dead.sum())
        assert len(answer["withheld"]) == 1 and "binned their times" in answer["withheld"][0]
        for name, lines in curves_of(answer).items():
            found, times = pd.DataFrame(lines), np.arange(0, 1200, 7)
            assert_not_thin(*found.events, *found.censored, *found.at_risk)
            assert not found.time.isin(cohort.time).any()
            error = height(lines, times) - height(curves_of(exact)[name], times)
            assert np.abs(error).max() < 0.035 and np.abs(error).mean() < 0.01
            times = times[times >= found.time[0]]
            wanted = height(curves_of(exact)[name], times)
            assert (height(lines, times, "low") <= wanted).all()
            assert (height(lines, times, "high") >= wanted).all()
    sent = b"".join(reply for proxy in proxies for _, _, reply in proxy.calls)
    assert not any(time.tobytes() in sent for time in cohort.time.to_numpy())


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.long
def test_default_sites_give_the_stratified_test_of_exact_times(network, tmp_path, masks):
    cohort = make_cohort(15, step=1)
    cohort["fine"] = cohort.time + cohort.index / 2000
    cohort["half"] = np.where(cohort.site < "s2", "east", "west")
    arms, late = in_r(
        """library(survival)
        list(survdiff(Surv(time, dead) ~ arm + strata(site), d)[c('chisq', 'pvalue', 'exp')],
             coxph(Surv(entry, fine, dead) ~ sex + strata(site), d)$score)""",
        d=cohort,
    )
    files = split_by_site(cohort, tmp_path)
    sites = [*workers(*network.sites(files)), *masks]
    answer = last(*ASK, "--group-by=arm", *sites)
    assert answer["log_rank"] == approx(
        {"statistic": arms["chisq"], "degrees": 2, "p_value": arms["pvalue"], "kind": "stratified"}
    )
    assert [each["expected"] for each in answer["medians"]] == approx(np.sum(arms["exp"], 1))
    assert "stratified by site" in answer["method"]
    words = ["analyze", "survival", "--time=fine", "--event=dead", "--entry=entry"]
    text = run(*words, "--group-by=sex", *sites).stdout
    assert f"Log-rank test, stratified by site: chi-squared {late:.4g}" in text

    # No site has both of these groups.
    answer, exact = (last(*ASK, "--group-by=half", *source) for source in (sites, files))
    assert answer["log_rank"]["kind"] == "approximate" and "seldom share" in answer["notes"][0]
    assert answer["log_rank"]["statistic"] ** 0.5 == approx(
        exact["log_rank"]["statistic"] ** 0.5, abs=0.4
    )


def test_the_test_keeps_a_group_that_has_too_few_events_for_a_curve(network, tmp_path):
    cohort = make_cohort(16)
    men = cohort.index[(cohort.site == "s0") & (cohort.sex == "male")]
    cohort.loc[men, "dead"] = (np.arange(len(men)) < 4) * 1
    wanted = in_r(
        "library(survival)\nsurvdiff(Surv(time, dead) ~ sex + strata(site), d)$chisq", d=cohort
    )
    proxies = [network.proxy(site) for site in network.sites(split_by_site(cohort, tmp_path))]
    answer = last(*ASK, "--group-by=sex", *workers(*proxies))
    assert answer["log_rank"]["statistic"] == approx(wanted) and "also counts" in answer["notes"][0]
    assert answer["missing_rows"] == 1200 - answer["rows"] >= len(men)
    assert answer["medians"][0]["expected"] is None
    sent = b"".join(reply for proxy in proxies for _, _, reply in proxy.calls)
    assert not any(time.tobytes() in sent for time in cohort.time.to_numpy())


def test_a_lone_band_is_spread_and_gives_no_test_between_sites(network, tmp_path):
    time = np.r_[np.linspace(101, 899, 19), np.linspace(1001, 1099, 19)]
    table = pd.DataFrame({"time": np.tile(time, 4) + np.repeat(np.arange(4) / 7, 38)})
    table = table.assign(dead=(table.time < 1000) * 1, site=np.repeat(list("abcd"), 38))
    files = split_by_site(table, tmp_path)
    sites, times = workers(*network.sites(files)), np.arange(1000)
    banded, exact = (height(last(*ASK, *source)["result"], times) for source in (sites, files))
    assert np.abs(banded - exact).max() < 0.09
    answer = last(*ASK, "--group-by=site", *sites)
    assert "log_rank" not in answer and "too few events" in answer["notes"][0]


def test_a_curve_from_bands_ends_where_follow_up_does(network, tmp_path):
    cohort = make_cohort(13, 300, sites=1)
    cohort = cohort.assign(time=cohort.time.clip(upper=365), dead=cohort.dead * (cohort.time < 365))
    path = written(cohort, tmp_path / "site.csv")
    banded, exact = (
        last(*ASK, *source)["result"][-1] for source in (workers(*network.sites([path])), [path])
    )
    assert banded["time"] == 365 and banded["survival"] == approx(exact["survival"], abs=0.01)


def test_common_times_leave_as_they_are_unless_a_group_is_thin_at_one(network, tmp_path):
    cells = [(t, d, arm) for t in (6, 12, 18) for d in (0, 1) for arm in "ab"]
    table = pd.DataFrame(cells, columns=["time", "dead", "arm"]).loc[
        np.repeat(range(12), range(11, 23))
    ]
    table = table.reset_index(drop=True)
    table["sex"] = np.where(
        (table.time == 6) & (table.index % 9 > 0) | (table.index % 2 > 0), "f", "m"
    )
    table.loc[(table.time == 6) & (table.dead == 0), "sex"] = "f"
    path = written(table, tmp_path / "site.csv")
    site = workers(*network.sites([path]))
    answer = last(*ASK, "--group-by=arm", *site)
    assert "withheld" not in answer
    assert answer["result"] == last(*ASK, "--group-by=arm", path)["result"]

    # The exact count of women's events at 6, taken from everyone's, would give the few men's.
    # So their counts follow from their total alone.
    early = table.query("time == 6 and dead == 1").sex.value_counts()
    women = last(*ASK, "--group-by=sex", *site)["result"]["f"]
    assert 0 < early["m"] < 10 and [line["time"] for line in women] == [6, 12, 18]
    assert sum(line["events"] % 10 > 0 for line in women) <= 1 and women[0]["events"] != early["f"]


@pytest.mark.long
def test_no_difference_of_answers_is_a_small_count(network, tmp_path):
    cohort = make_cohort(10, 500, sites=1)
    deaths = cohort.index[cohort.dead == 1]
    cohort["ward"] = np.where(cohort.index.isin(deaths[:4]), "rare", cohort.sex)
    cohort["mild"] = np.where(cohort.index.isin(deaths[4:]), "no", cohort.arm)
    cohort["gappy"] = cohort.arm.mask(cohort.index < 3)
    cohort["part"] = (~cohort.index.isin([*deaths[:2], *cohort.index[cohort.dead == 0][:20]])) * 1
    site = workers(*network.sites([written(cohort, tmp_path / "site.csv")], "--offer-where=part=1"))

    def totals(*flags):
        done = run(*ASK, *flags, *site, "--json", status=None)
        assert done.returncode == 0 or "fewer than 10" in done.stderr, done.stderr
        answer = json.loads(done.stdout or '{"rows": 0, "events": 0, "medians": []}')
        assert "rare" not in done.stdout
        for each in answer["medians"]:
            assert_not_thin(each["events"], each["rows"] - each["events"])
        return np.array([answer["events"], answer["rows"] - answer["events"]])

    everyone, part = totals(), totals("--where=part=1")
    assert list(everyone) == [len(deaths), 500 - len(deaths)]
    assert_not_thin(*(everyone - part))
    for groups in "mild", "sex,ward", "gappy", "ward":
        assert_not_thin(*(part - totals(f"--group-by={groups}", "--where=part=1")))
        assert_not_thin(*(everyone - (kept := totals(f"--group-by={groups}"))))
    assert kept.sum() > 440


def test_a_site_with_few_events_gives_nothing(network, tmp_path):
    cohort = make_cohort(11, 300, sites=2)
    small = cohort.index[cohort.site == "s1"]
    cohort.loc[small, "dead"] = (np.arange(len(small)) < 4) * 1
    sites = network.sites(split_by_site(cohort, tmp_path))
    answer = last(*ASK, *workers(*sites))
    assert answer["rows"] == 300 - len(small) and "left out a group" in answer["withheld"][1]
    for flags in [], ["--group-by=sex"]:
        assert "fewer than 10" in refused(*ASK, *flags, *workers(sites[1]))


def test_sites_of_every_kind_answer_together(network, tmp_path):
    """One demands masks, one trusts its coordinator, and one has too few events to give any."""
    cohort = make_cohort(14)
    cohort.loc[cohort.site == "s3", "dead"] = (np.arange((cohort.site == "s3").sum()) < 3) * 1
    files = split_by_site(cohort, tmp_path)
    flags = [["--require-secure-aggregation"], ["--trust-coordinator"], [], []]
    sites = workers(
        *(network.serve("--data", f, *own) for f, own in zip(files, flags, strict=True))
    )
    answer = last(*ASK, "--group-by=sex", *sites, "--secure-aggregation")
    exact = last(*ASK, "--group-by=sex", *files[:3])
    assert answer["events"] == exact["events"] and len(answer["withheld"]) >= 2
    for found, wanted in zip(answer["medians"], exact["medians"], strict=True):
        assert found["median"] == approx(wanted["median"], rel=0.15)
    assert "secure" in refused(*ASK, *sites, status=None)
