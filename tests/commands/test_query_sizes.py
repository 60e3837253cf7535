"""Queries over many clients, groups and keys: pandas's answers, in memory that follows the data."""

import numpy as np
import pandas as pd
import pytest
from conftest import SANITIZED, last, peak_bytes, write_schema

GROUPS = 600
NAMES = [f"g{i}" for i in range(GROUPS)]


def write_rows(path, clients, groups, keys):
    random, rows = np.random.default_rng(0), len(clients)
    frame = pd.DataFrame(
        {
            "client": clients,
            "group": [f"g{i}" for i in random.integers(groups, size=rows)],
            "key": [f"k{i}" for i in random.integers(keys, size=rows)],
            "x": (random.normal(size=rows) * 10.0 ** random.integers(-3, 3, rows)).round(6),
        }
    )
    frame.to_csv(path, index=False)
    return frame, [path, "--client-column", "client"]


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """A few clients have many rows, and several of them in one group."""
    clients = np.concatenate([np.arange(3000) // 3, np.arange(3000) % 3])
    frame, words = write_rows(tmp_path_factory.mktemp("crowd") / "rows.csv", clients, GROUPS, 5000)

    def ask(query, *flags):
        return last("analyze", query, *words, "--group-by", "group", *flags)["result"]

    return frame, ask


def test_counts_and_keys(crowd):
    frame, ask = crowd
    groups = frame.groupby("group")
    assert ask("count", "--count", "clients") == groups.client.nunique().to_dict()
    assert ask("distinct", "--column", "key") == groups.key.nunique().to_dict()
    found = ask("heavy-hitters", "--column", "key", "--top", 100)
    counts = {(group, x["key"]): x["count"] for group, all in found.items() for x in all}
    assert counts == frame.groupby(["group", "key"]).size().to_dict()


def test_quantiles_and_moments(crowd):
    frame, ask = crowd
    quantiles, table = ask("quantiles", "--column", "x"), ask("describe", "--column", "x")
    for group, x in frame.groupby("group").x:
        expected = np.quantile(x, [0, 0.25, 0.5, 0.75, 1], method="inverted_cdf")
        assert [each["value"] for each in quantiles[group]] == list(expected)
        own = table["x"]["groups"][group]
        assert own["rows"] == len(x) and own["mean"] == pytest.approx(x.mean(), 1e-12)
        assert len(x) == 1 or own["sd"] == pytest.approx(x.std(), 1e-12)


def test_each_client_is_bounded_in_each_group(crowd, tmp_path):
    frame, ask = crowd
    flags = ["--column=x", "--range=-1,1", "--noise-multiplier=0", "--max-per-client=200"]
    flags += write_schema(tmp_path / "schema.json", group=NAMES)
    kept = frame.groupby("client").head(200)
    groups = kept.x.clip(-1, 1).groupby(kept.group)
    sums = groups.sum().reindex(NAMES, fill_value=0)
    assert ask("sum", *flags) == pytest.approx(sums.to_dict(), abs=2e-4)
    means = groups.mean().reindex(NAMES, fill_value=0)
    assert ask("mean", *flags) == pytest.approx(means.to_dict(), abs=2e-4)


def test_seeded_noise_on_keys_does_not_depend_on_the_table(tmp_path):
    _, words = write_rows(tmp_path / "rows.csv", np.arange(2000), 1, 10)
    words += ["--column=key", "--count=clients", "--max-per-client=1", "--epsilon=2"]
    small, large = (
        last("analyze", "heavy-hitters", *words, "--noise-seed=1", "--capacity", capacity)["result"]
        for capacity in (20, 5000)
    )
    assert len(small) == 10 and small == large


@pytest.mark.skipif(SANITIZED, reason="the sanitizers take memory of their own")
@pytest.mark.parametrize(
    ("query", "clients", "groups", "keys", "megabytes"),
    [
        ("distinct --column=key", np.arange(160_000) % 100, 1, 10**7, 150),
        ("quantiles --column=x --group-by=group", np.arange(20_000) % 100, 5000, 1, 120),
        ("quantiles --column=x", np.repeat(np.arange(200), np.arange(200) + 1), 1, 1, 80),
    ],
    ids=["many keys", "many groups", "many sizes of client"],
)
def test_memory(tmp_path, query, clients, groups, keys, megabytes):
    _, words = write_rows(tmp_path / "rows.csv", clients, groups, keys)
    name, *flags = query.split()
    assert peak_bytes("analyze", name, *words, *flags, "--threads=1", "--json") < megabytes * 2**20
