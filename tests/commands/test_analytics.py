import csv
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from conftest import ROOT, last, refused, run, shared, write_schema


def result(query, *words):
    return last("analyze", query, *words)["result"]


def counts(entries):
    return {entry["key"]: entry["count"] for entry in entries}


@pytest.fixture
def asked(table):
    rows = list(csv.DictReader(table.read_text().splitlines()))
    return [table, "--client-column", "site"], {k: np.array([r[k] for r in rows]) for k in rows[0]}


@pytest.mark.parametrize(
    ("query", "numpy"),
    [
        ("count", len),
        ("sum", np.sum),
        ("mean", np.mean),
        ("variance", np.var),
        ("distinct", lambda x: len(set(x))),
    ],
)
def test_numbers_match_numpy(asked, query, numpy):
    words, columns = asked
    score = columns["score"].astype(float)
    assert result(query, *words, "--column", "score") == pytest.approx(numpy(score), 1e-12)
    expected = {arm: numpy(score[columns["arm"] == arm]) for arm in "ab"}
    assert result(query, *words, "--column", "score", "--group-by", "arm") == pytest.approx(
        expected, 1e-12
    )


def test_quantiles_and_histograms_match_numpy(asked):
    words, columns = asked
    dose = columns["dose"].astype(float)
    found = result("quantiles", *words, "--column", "dose", "--group-by", "arm")["b"]
    assert [e["value"] for e in found] == list(
        np.quantile(dose[1::2], [0, 0.25, 0.5, 0.75, 1], method="inverted_cdf")
    )
    # A dose written on an edge starts that bin, which only exact arithmetic can say.
    exact = [Fraction(text) for text in columns["dose"]]
    low, high = min(exact), max(exact)
    bins = [min((x - low) * 10 // (high - low), 9) for x in exact]
    assert [e["count"] for e in result("histogram", *words, "--column", "dose")] == list(
        np.bincount(bins)
    )
    assert counts(result("histogram", *words, "--column", "arm")) == {"a": 60, "b": 60}
    assert result("count", *words, "--count", "clients", "--group-by", "arm") == {"a": 3, "b": 3}
    assert result("count", *words, "--where", "age>999") == 0
    assert "█" in run("analyze", "histogram", *words, "--column", "outcome").stdout


def test_totals_are_exact_or_an_error(tmp_path):
    path = tmp_path / "big.csv"
    path.write_text(f"c,x\na,{2**62 + 1}\nb,{2**62 - 2}\nb,-7\nb,7\n")
    assert result("sum", path, "--client-column", "c", "--column", "x") == 2**63 - 1
    path.write_text(path.read_text() + "a,1\n")
    assert "overflows" in refused("analyze", "sum", path, "--client-column", "c", "--column", "x")
    path.write_text(path.read_text() + "a,many\n")
    assert "line 7" in refused("analyze", "sum", path, "--client-column", "c", "--column", "x")


def test_a_small_table_reports_what_it_lost(tmp_path):
    path = tmp_path / "keys.csv"
    path.write_text("c,x\n" + "".join(f"{i % 5},clé {i}\n" for i in range(3000)))
    words = [
        "analyze",
        "heavy-hitters",
        path,
        "--client-column",
        "c",
        "--column",
        "x",
        "--top",
        5000,
    ]
    assert set(counts(last(*words)["result"])) == {f"clé {i}" for i in range(3000)}
    cramped = last(*words, "--capacity", 1000)
    assert cramped["undecoded"] > 0 and cramped["undecoded"] + len(cramped["result"]) == 3000
    private = last(*words, "--capacity", 1, "--max-per-client", 600, "--noise-multiplier", 0)
    assert "undecoded" not in private and private["result"] == []
    found = result(
        "distinct", *words[2:7], "--capacity=1", "--max-per-client=600", "--noise-multiplier=0"
    )
    assert found == 3000


@pytest.fixture
def crowd(tmp_path):
    """400 clients with one row each, and one with 1,000 extreme rows and a group of its own."""
    path = tmp_path / "crowd.csv"
    rows = [f"{i},{'ab'[i % 2]},{i % 10}\n" for i in range(400)] + ["odd,secret,1e30\n"] * 1000
    path.write_text("c,g,x\n" + "".join(rows))
    return [path, "--client-column", "c", "--column", "x", "--max-per-client", 2]


def test_one_client_is_bounded_and_rare_groups_are_withheld(crowd):
    plain = ["--range", "0,10", "--noise-multiplier", 0]
    assert result("sum", *crowd, *plain) == pytest.approx(1800 + 2 * 10, 1e-4)
    assert result("count", *crowd, *plain) == 402
    assert set(result("mean", *crowd, "--range", "0,10", "--epsilon", 4, "--group-by", "g")) == {
        "a",
        "b",
    }
    assert "--range" in refused("analyze", "mean", *crowd, "--epsilon", 1, status=2)


@pytest.mark.parametrize(
    ("query", "expected"), [("mean", 4.5), ("variance", 8.3), ("distinct", 11)]
)
def test_private_answers_are_near(crowd, query, expected):
    assert result(
        query, *crowd, "--range", "0,10", "--epsilon", 20, "--noise-seed", 1
    ) == pytest.approx(expected, 0.15)


@pytest.mark.parametrize("flags", [[], ["--max-per-client=1"]])
def test_a_private_mean_is_hardly_noisier_than_one_sum(tmp_path, flags):
    """With one row to a client, a sum alone would have noise of the multiplier times the radius."""
    path, groups = tmp_path / "people.csv", 300
    rows = [f"{i},g{i % groups},{40 + i // groups % 2 * 20}\n" for i in range(200 * groups)]
    path.write_text("c,g,x\n" + "".join(rows))
    schema = write_schema(tmp_path / "s.json", x=(0, 100), g=[f"g{i}" for i in range(groups)])
    words = [path, "--client-column=c", "--column=x", "--group-by=g", *schema, *flags]
    means = np.array(
        list(result("mean", *words, "--noise-multiplier=2", "--noise-seed=1").values())
    )
    assert means.mean() == pytest.approx(50, abs=0.1)
    assert 1 < means.std() / (2 * 50 / 200) < 1.25


def test_a_private_mean_weighs_clients_by_their_rows(tmp_path):
    path = tmp_path / "visits.csv"
    rows = [f"{i},{10 if i % 2 else 90}\n" * (1 if i % 2 else 7) for i in range(4000)]
    path.write_text("c,x\n" + "".join(rows))
    words = [
        path,
        "--client-column=c",
        "--column=x",
        "--range=0,100",
        "--epsilon=2",
        "--noise-seed=1",
    ]
    assert result("mean", *words) == pytest.approx(80, abs=0.5)
    assert result("variance", *words) == pytest.approx(700, 0.05)


def test_noise_has_the_stated_deviation_and_is_charged(crowd, tmp_path):
    words = [
        "analyze",
        "histogram",
        *crowd,
        "--range=-2,-1",
        "--bins",
        10000,
        "--noise-multiplier",
        1.5,
    ]
    first, second = (last(*words, "--ledger", tmp_path / "ledger") for _ in range(2))
    assert first["result"] != second["result"] and first["private"]
    assert first["epsilon"] == first["ledger_epsilon"] < second["ledger_epsilon"]
    seeded = last(*words, "--noise-seed", 0)
    noise = np.array([entry["count"] for entry in seeded["result"][:-1]])
    assert (
        not seeded["private"] and noise.std() == pytest.approx(3, 0.03) and abs(noise.mean()) < 0.1
    )
    assert (noise == 0).mean() == pytest.approx(1 / (3 * (2 * np.pi) ** 0.5), abs=0.01)


def plays():
    files = sorted(shared("data/shakespeare-plays").glob("*.csv"))
    return [
        *files,
        "--client-column",
        "@file",
        "--client-column",
        "character",
        "--column",
        "dialogue",
        "--words",
        "--where",
        "character!=[stage direction]",
    ]


def figures(text):
    return {key: int(count) for key, count in map(str.split, text.split(","))}


BY_CLIENTS = figures("the 154,and 147,to 147,i 137,is 134,a 133,of 127,in 126,not 122,that 120")


@pytest.mark.long
def test_the_plays_give_their_readmes_figures():
    assert counts(result("heavy-hitters", *plays())) == figures(
        "the 3771,and 3421,i 3061,to 2771,of 2167,you 1943,a 1851,my 1680,that 1680,in 1496"
    )
    assert counts(result("heavy-hitters", *plays(), "--count", "clients")) == BY_CLIENTS
    assert (result("count", *plays()), result("distinct", *plays())) == (118197, 8972)


@pytest.mark.long
def test_privacy_finds_most_of_the_top_ten():
    flags = ["--count", "clients", "--epsilon", 4, "--delta", 1e-5, "--max-per-client", 32]
    found = [
        counts(result("heavy-hitters", *plays(), *flags, "--noise-seed", s)) for s in range(10)
    ]
    average = np.mean([len(top.keys() & {*BY_CLIENTS, "you"}) for top in found])
    print("of the top ten:", average)
    assert average >= 8


def test_other_real_data_gives_its_readmes_figures(tmp_path):
    data, speeches = shared("data"), tmp_path / "speeches.csv"
    script = [sys.executable, ROOT / "examples/speeches.py", data / "tiny-shakespeare/input.txt"]
    speeches.write_bytes(subprocess.run(script, capture_output=True, check=True).stdout)
    found = result(
        "heavy-hitters", speeches, "--client-column", "speaker", "--column", "speech", "--words"
    )
    assert counts(found) == figures(
        "the 6285,and 5690,i 5111,to 4934,of 3536,you 3211,my 3120,a 3012,that 2664,in 2403"
    )
    assert result("sum", *data.glob("heart-disease/*.data"), "--no-header", "--column", 1) == 49230
    assert result(
        "sum",
        *data.glob("parkinsons*/*.data"),
        "--client-column",
        "subject#",
        "--column",
        "total_UPDRS",
    ) == pytest.approx(170486.2859, 1e-12)
    assert result(
        "count",
        *data.glob("indo*/*.csv"),
        "--client-column",
        "site",
        "--where",
        "outcome=1_yes",
        "--group-by",
        "rx",
    ) == {"0_placebo": 52, "1_indomethacin": 27}


def test_edges_empty_groups_and_idle_flags(tmp_path):
    path, schema = tmp_path / "edges.csv", tmp_path / "schema.json"
    path.write_text("c,g,x\n" + "".join(f"{i},{'ab'[i // 9]},0.{i}\n" for i in range(10)))
    schema.write_text('{"columns": {"g": {"levels": ["a", "none"]}}}')
    words = [path, "--client-column", "c", "--column", "x"]
    assert [e["count"] for e in result("histogram", *words, "--range", "0,1")] == [1] * 10
    grouped = [*words, "--group-by", "g", "--schema", schema]
    found = result("quantiles", *grouped, "--quantiles", 0.5)
    assert {group: entries[0]["value"] for group, entries in found.items()} == {
        "a": 0.4,
        "none": None,
    }
    assert {group: len(keys) for group, keys in result("histogram", *grouped).items()} == {
        "a": 9,
        "none": 0,
    }
    assert "no effect" in refused("analyze", "mean", *words, "--top", 3, status=2)


def test_a_private_query_tells_nothing_exact_and_its_ledger_holds_all(crowd, tmp_path):
    words = ["analyze", "heavy-hitters", *crowd, "--epsilon", 4]
    assert run(*words, "--where", "x>5").stderr == ""
    first, second = (last(*words, "--ledger", tmp_path / "ledger") for _ in range(2))
    assert (first["ledger_epsilon"], first["ledger_delta"]) == (first["epsilon"], 1e-5)
    assert second["ledger_delta"] == pytest.approx(1.5e-5)
    refused(*words, "--ledger", tmp_path / "ledger", "--noise-seed", 1, status=2)


def test_long_keys_that_begin_alike_stay_apart(tmp_path):
    path = tmp_path / "long.csv"
    texts = ["é" * 600 + ending for ending in "aaabbc"]
    path.write_text("c,x\n" + "".join(f"{i % 2},{text}\n" for i, text in enumerate(texts)))
    words = [path, "--client-column=c", "--column=x"]
    assert result("distinct", *words) == 3
    found = counts(result("histogram", *words))
    assert sorted(found.values()) == [1, 2, 3]
    assert all(key.startswith("é" * 400) and len(key.encode()) <= 1000 for key in found)


def test_a_zero_byte_does_not_cut_a_cell_short(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(b"key,n\np\0q,1\np\0r,1\np\0\0,1\np,1\n")
    assert counts(result("histogram", path, "--column=key")) == {"p q": 1, "p r": 1, "p": 2}


def test_the_mean_of_no_rows_is_a_dash(asked):
    printed = run("analyze", "mean", *asked[0], "--column=age", "--where=age<-1").stdout
    assert printed == "mean of age: -\n"


def test_row_names_with_no_heading_are_named_as_the_cause(tmp_path):
    (path := tmp_path / "rows.csv").write_text('"x","y"\n"1",1.5,2\n"2",2.5,3\n"3",1,3\n')
    assert "write.table" in refused("analyze", "count", path)
