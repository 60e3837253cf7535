"""Queries that protect each row, and a site's budget for them."""

import math
import re
import struct

import numpy as np
import pytest
from conftest import last, lines, refused, run, write_schema, write_table
from servers import enrol, workers
from test_shared_noise import MASKED, assert_deviation, gaussian_epsilon
from wire import field

EXAMPLE = ["--privacy-unit=example"]
ROWS = 3000


class Study:
    """Four files, in each of which one row has a ward of its own."""

    def __init__(self, folder):
        random = np.random.default_rng(5)
        self.age = random.integers(20, 90, (4, ROWS))
        self.arm = random.choice(["a", "b"], (4, ROWS), p=[0.7, 0.3])
        self.ill = random.choice(["no", "yes"], (4, ROWS))
        self.ward = random.choice(["east", "west"], (4, ROWS)).astype(object)
        self.ward[:, 0] = [f"secret{i}" for i in range(4)]
        self.files = [
            write_table(folder / f"{i}.csv", age=age, arm=arm, ill=ill, ward=ward)
            for i, (age, arm, ill, ward) in enumerate(
                zip(self.age, self.arm, self.ill, self.ward, strict=True)
            )
        ]
        self.schema = write_schema(
            folder / "schema.json", age=(20, 90), arm=["a", "b", "c"], ill=["no", "yes"]
        )


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def counts(entries):
    return {each["key"]: each["count"] for each in entries}


def ledger(site):
    return np.loadtxt(site.folder / "ledger.csv", delimiter=",", ndmin=2)


def is_unspent(site):
    return len((site.folder / "ledger.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize("where", ["files", "sites", "masked sites"])
@pytest.mark.long
def test_answers_are_near_the_truth(network, study, where):
    budget = [*study.schema, "--max-epsilon=1000", "--offer=age,arm,ill,ward"]
    data = study.files if where == "files" else workers(*network.sites(study.files, *budget))
    flags = [*data, *study.schema, *EXAMPLE, "--epsilon=2", *[MASKED] * (where == "masked sites")]

    def ask(query, *words):
        found = last("analyze", query, *flags, *words)
        assert found["unit"] == "example" and found["epsilon"] <= 2 and "withheld" not in found
        return found["result"]

    # No count's noise has a deviation above 7.
    age, near = study.age, {"abs": 45}
    assert ask("count") == pytest.approx(age.size, **near)
    assert ask("sum", "--column=age") == pytest.approx(age.sum(), abs=45 * 90)
    assert ask("variance", "--column=age") == pytest.approx(age.var(), 0.03)
    assert ask("mean", "--column=age", "--group-by=ward") == pytest.approx(
        {ward: age[study.ward == ward].mean() for ward in ("east", "west")}, abs=0.5
    )
    median = ask("quantiles", "--column=age", "--quantiles=0.5")[0]["value"]
    assert median == pytest.approx(np.median(age), abs=2.5)
    assert [each["count"] for each in ask("histogram", "--column=age", "--bins=7")] == (
        pytest.approx(np.histogram(age, 7, (20, 90))[0], **near)
    )
    table = ask("histogram", "--column=arm", "--group-by=ill")
    for ill in "no", "yes":
        expected = {arm: np.sum((study.arm == arm) & (study.ill == ill)) for arm in "abc"}
        assert counts(table[ill]) == pytest.approx(expected, **near)
    assert counts(ask("heavy-hitters", "--column=ward")) == pytest.approx(
        {ward: np.sum(study.ward == ward) for ward in ("east", "west")}, **near
    )


def test_one_file_needs_no_clients_and_has_a_ledger_of_its_own(study, tmp_path):
    words = ["analyze", "histogram", study.files[0], "--column=age", "--range=100,200"]
    words += ["--bins=4000", "--noise-multiplier=6", "--ledger", tmp_path / "ledger.csv"]
    assert_deviation(np.array([each["count"] for each in last(*words, *EXAMPLE)["result"][1:]]), 6)
    assert "this unit" in refused(*words, "--client-column=arm")
    distinct = ["analyze", "distinct", study.files[0], "--column=age", "--epsilon=9", *EXAMPLE]
    assert last(*distinct)["result"] == pytest.approx(70, abs=4)


def test_one_row_moves_a_sum_by_no_more_than_its_noise_is_made_for(tmp_path):
    def ask(query, values):
        table = write_table(tmp_path / "table.csv", x=values)
        words = [query, table, "--column=x", "--range=-2,5", *EXAMPLE, "--noise-multiplier=0"]
        return last("analyze", *words)["result"]

    assert ask("sum", [1] * 50 + [1e12]) - ask("sum", [1] * 50) == pytest.approx(5, abs=1e-5)
    assert ask("mean", [1] * 50 + [-1e12]) == pytest.approx(48 / 51, abs=1e-5)


def test_what_one_row_could_change_freely_is_refused(study, network):
    words = ["analyze", "histogram", *study.files, "--column=ward", "--epsilon=1", *EXAMPLE]
    for flag in "--words", "--count=clients", "--max-per-client=5", "--max-per-key=5":
        assert "does not go with --privacy-unit example" in refused(*words, flag, status=2)
    assert "no effect" in refused("analyze", "count", *study.files, *EXAMPLE, status=2)
    at_site = [*workers(*network.sites(study.files[:1])), "--epsilon=1", *EXAMPLE]
    for words in ["count", "--noise-seed=1"], ["count", "--central-noise"]:
        assert "draw their own" in refused("analyze", *words, *at_site, status=2)
    assert "exact keys" in refused("analyze", "distinct", "--column=ward", *at_site, status=2)


def test_queries_and_training_share_one_budget(network, study):
    limit = gaussian_epsilon(4 / math.sqrt(3.5), 1e-5)
    [site] = network.sites(study.files[:1], *study.schema, "--label=ill", "--max-epsilon", limit)
    noised = [*workers(site), *EXAMPLE, "--noise-multiplier=4"]
    train = ["train", *noised, "--rounds=1", "--steps=1", "--sampling-rate=1"]
    run("analyze", "count", *noised)
    run(*train)
    site.kill()
    site.start()
    run("analyze", "mean", "--column=age", "--range=20,90", *noised)
    for words in ["analyze", "count", *noised], train:
        assert "past its budget" in refused(*words)
    assert ledger(site).tolist() == [[4, 1, 0, 1, 0]] * 3


def test_a_refusal_comes_before_any_site_has_paid(network, study):
    rich, poor = (
        network.serve("--data", file, *study.schema, "--max-epsilon", limit)
        for file, limit in zip(study.files, (9, 1), strict=False)
    )
    # Finding the groups is affordable by itself.
    words = ["analyze", "count", "--group-by=arm", *EXAMPLE, "--epsilon=1.3"]
    assert "past its budget" in refused(*words, *workers(rich, poor))
    assert is_unspent(rich) and is_unspent(poor)


@pytest.mark.parametrize("trust", [[], ["--trust-coordinator"]])
def test_nothing_exact_leaves_a_site_with_a_budget(network, study, trust):
    [site] = network.sites(study.files[:1], *study.schema, "--max-epsilon=5", *trust)
    for words in [
        ["count"],
        ["count", "--epsilon=1"],
        ["histogram", "--column=arm"],
        ["histogram", "--column=arm", "--epsilon=1"],
        ["quantiles", "--column=age"],
        ["describe"],
        ["crosstab", "--column=arm,ill"],
        ["correlation"],
        ["survival", "--time=age", "--event=ill"],
    ]:
        assert "has a budget" in refused("analyze", *words, *workers(site))
    private = ["analyze", "count", *workers(site), *EXAMPLE]
    assert "past its budget" in refused(*private, "--noise-multiplier=0")
    assert "past its budget" in refused(*private, "--epsilon=1", "--delta=0.9")
    assert "only this site" in refused(*private, "--epsilon=1", "--where=age=44")
    assert "only this site" in refused(*private, "--epsilon=1", "--map=arm:a=b")
    assert "delta" in refused(*private, "--epsilon=0.1", "--delta=0.01", "--group-by=arm")
    assert is_unspent(site)


@pytest.mark.parametrize("trust", [[], ["--trust-coordinator"]])
def test_a_question_that_is_changed_after_the_proposal_is_refused(network, study, trust):
    [site] = network.sites(study.files[:1], *study.schema, "--max-epsilon=50", *trust)
    words = ["analyze", "count", "--group-by=arm", *study.schema, *EXAMPLE, "--noise-multiplier=7"]
    seven, tiny = struct.pack("<d", 7), struct.pack("<d", 1e-9)
    asks = field(1, "count") + field(2, 1)
    changes = [
        (b"\x31" + seven, b"\x31" + tiny, "would not protect"),  # the question's multiplier
        (asks, field(1, "count") + field(2, 0), "has a budget"),
        (field(14, 3), field(14, 1), "would not protect"),  # fewer groups than names
        (struct.pack("<d", 7 * 1024), tiny, "only the stages that it builds"),  # the program's
    ]
    for old, new, reason in changes:

        def change(method, request, old=old, new=new):
            return request.replace(old, new) if method == "CreateValue" else None

        assert reason in refused(*words, *workers(network.proxy(site, change)))
    assert is_unspent(site)


def test_an_owner_can_approve_weaker_noise_but_no_other(network, study):
    [site] = network.sites(study.files[:1])
    words = ["analyze", "count", *workers(site), *EXAMPLE]
    request = re.search(r"--allow (\w+)", refused(*words, "--epsilon=30"))[1]
    run("site", "approve", request, "--state", site.folder)
    assert last(*words, "--epsilon=30")["result"] == pytest.approx(ROWS, abs=3)
    assert "only up to 10" in refused(*words, "--epsilon=31")


def test_a_rare_key_never_reaches_the_coordinator(network, study):
    """It is not enough that the answer leaves it out."""
    flags = [*study.schema, "--max-epsilon=50", "--offer=age,arm,ill,ward"]
    [site] = network.sites(study.files[:1], *flags)
    proxy = network.proxy(site)
    for words in ["histogram", "--column=ward"], ["count", "--group-by=ward"]:
        assert (
            "secret" not in run("analyze", *words, *workers(proxy), *EXAMPLE, "--epsilon=3").stdout
        )
    replies = b"".join(reply for _, _, reply in proxy.calls)
    assert b"east" in replies and b"secr" not in replies
    assert "Outline" not in {method for method, _, _ in proxy.calls}
    assert ledger(site)[:, 4].tolist() == pytest.approx([1e-8, 1e-8, 0])


def test_no_row_decides_whether_a_query_is_answered(network, tmp_path):
    """The files differ in cells that another query would refuse, and in what a filter keeps."""
    schema = write_schema(tmp_path / "schema.json", age=(20, 90))
    odd = ["high", "9" * 30, "7 lb", "1,234", "1,5"]
    plain = {"age": [30] * 40, "dose": ["1 kg"] * 40}
    tables = [plain, {"age": [*plain["age"], *[85] * len(odd)], "dose": [*plain["dose"], *odd]}]
    flags = [*schema, "--max-epsilon=50", "--offer=age,dose", "--offer-where=age>80"]
    for i, columns in enumerate(tables):
        site = network.serve("--data", write_table(tmp_path / f"{i}.csv", **columns), *flags)
        for words in [], ["--where=age>80"]:
            for query in ["mean", "--range=0,5"], ["histogram"]:
                asked = [*query, "--column=dose", *words, *workers(site), *EXAMPLE, "--epsilon=1"]
                done = run("analyze", *asked)
                assert done.stderr == "" and "Withheld" not in done.stdout


def test_a_site_with_no_budget_lets_no_noise_be_averaged_away(network, study):
    [site] = network.sites(study.files[:1])
    words = ["analyze", "count", "--group-by=arm", *study.schema, *workers(site), *EXAMPLE]
    for token in "--epsilon=1000", "--noise-multiplier=0":
        assert "only up to 10 as privacy" in refused(*words, token)
    statuses = [run(*words, "--noise-multiplier=0.9", status=None).returncode for _ in range(4)]
    assert gaussian_epsilon(0.9 / math.sqrt(3), 1e-5) < 10 < gaussian_epsilon(0.9 / 2, 1e-5)
    assert statuses == [0, 0, 0, 1]
    assert len(ledger(site)) == 3


def test_a_site_counts_only_on_the_noise_of_pinned_peers(network, study, tmp_path):
    run("certs", "authority", tmp_path / "ca")
    folders = [tmp_path / f"tls{i}" for i in range(5)]
    pins = [enrol(folder, tmp_path / "ca") for folder in folders]
    for folder in folders:
        run("certs", "pin", folder, "--coordinator", pins[4], *(f"--site={p}" for p in pins[:4]))
    budget = [*study.schema, "--max-epsilon=50"]
    pinned = [
        network.serve("--data", file, "--tls", folder, *budget)
        for file, folder in zip(study.files, folders, strict=False)
    ]
    words = ["analyze", "count", MASKED, *EXAMPLE, "--noise-multiplier=6"]
    for flags in [], ["--max-colluders=0"], ["--max-colluders=0", "--min-sites=3"]:
        run(*words, *workers(*pinned), "--tls", folders[4], *flags)
    # One of the four may collude, whatever the coordinator says.
    assert ledger(pinned[0])[:, 0] == pytest.approx(6 * np.sqrt([1, 3 / 4, 2 / 3]))
    unpinned = network.sites(study.files, *budget)
    run(*words, *workers(*unpinned))
    assert ledger(unpinned[0])[:, 0] == pytest.approx([6 / math.sqrt(3)])


def test_a_hubs_sites_count_on_a_roster_only_once_it_is_confirmed(hubs, study):
    hub = hubs()
    sites = hub.join(study.files, *study.schema, "--max-epsilon=5", confirms=False)
    words = ["analyze", "count", *hub.flag, MASKED, *EXAMPLE, "--noise-multiplier=6"]
    assert "has not confirmed the roster" in refused(*words)
    assert sites[0].status()["epsilon_spent"] == 0
    hub.confirm()
    assert last(*words)["result"] == pytest.approx(4 * ROWS, abs=45)
    spent = pytest.approx(gaussian_epsilon(6, 1e-5), 1e-4)
    assert sites[0].status()["epsilon_spent"] == spent
    logged = lines("site", "log", "--state", sites[0].state)
    assert [each["epsilon_spent"] for each in logged if "epsilon_spent" in each] == [spent]
    accepted = {each["job"] for each in logged if each.get("verdict") == "accepted"}
    assert {each["job"] for each in logged if each["event"] == "release"} == accepted


def test_a_site_with_no_label_answers_queries_and_says_what_training_needs(network, study):
    [site] = network.sites(study.files[:1], *study.schema, "--max-epsilon=5")
    private = [*workers(site), *EXAMPLE, "--epsilon=1"]
    assert last("analyze", "count", *private)["result"] == pytest.approx(ROWS, abs=30)
    assert "start the site with --label" in refused("train", *private)
    assert "only this site may give itself --label" in refused("train", *private, "--label=ill")
