"""Trees at sites, workers and ranks, and what a default site's histograms can show."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from conftest import last, run
from forests import assert_same_trees, make_rows, weights_of
from safetensors.numpy import load_file
from servers import status_of, workers
from test_cluster import on_ranks
from test_cluster import pytestmark as needs_mpi
from wire import Executor, Message, array, channel_to, field, placed, read_array

TREES = ["--model=trees", "--test-every=5", "--set=depth=3"]


def site_tables(folder, rows, count=4):
    x, signal = make_rows(rows)
    table = x.assign(y=np.where(signal > 0.8, "ill", "well")).sort_values("age", kind="stable")
    site = (np.arange(rows) * count // rows + np.arange(rows) % 3) % count
    for i in range(count):
        table[site == i].to_csv(folder / f"s{i}.csv", index=False)
    return [folder / f"s{i}.csv" for i in range(count)]


def test_four_sites_that_withhold_nothing_grow_the_simulation_s_trees_under_masks(
    network, tmp_path
):
    files, flags = site_tables(tmp_path, 400), [*TREES, "--set=bins=16", "--rounds=2"]
    sites = workers(*network.trusting_sites(files, "--label=y"))
    done = run("train", *sites, *flags, "--out", tmp_path / "sites")
    assert "with every sum masked" in done.stderr
    run("train", *files, "--label=y", *flags, "--out", tmp_path / "here")
    assert_same_trees(tmp_path / "sites", tmp_path / "here")


@pytest.mark.long
def test_four_default_sites_reach_the_simulation_s_loss_and_resume_and_score(network, tmp_path):
    files, flags = site_tables(tmp_path, 6000), [*TREES, "--set=bins=64"]
    servers = network.sites(files, "--label=y")
    sites = workers(*servers)
    here = last("train", *files, "--label=y", *flags, "--rounds=12")
    whole = last("train", *sites, *flags, "--rounds=12", "--out", tmp_path / "whole")
    assert whole["test_loss"] == pytest.approx(here["test_loss"], rel=0.02)
    assert last("eval", tmp_path / "whole", *sites)["loss"] == pytest.approx(
        whole["test_loss"], 0.01
    )
    run("train", *sites, *flags, "--rounds=2", "--out", tmp_path / "broken")
    servers[1].kill(), servers[1].start()
    run("train", *sites, "--resume", "--rounds=3", "--out", tmp_path / "broken")
    first, resumed = weights_of(tmp_path / "whole"), weights_of(tmp_path / "broken")
    np.testing.assert_array_equal(first["leaves"][:3], resumed["leaves"])


def arrays_in(value):
    if 6 in value:
        yield read_array(value[6])
    for part in value[3].each(1):
        yield from arrays_in(part[2])
    for member in value[5].each(2):
        yield from arrays_in(member)


def given_by(proxy):
    replies = [Message(reply)[1] for method, _, reply in proxy.calls if method == "Compute"]
    return [each for reply in replies for each in arrays_in(reply)]


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--set=sample_rows=0.97"], marks=pytest.mark.long)]
)
def test_no_cell_or_node_that_leaves_has_a_few_rows(network, tmp_path, flags):
    x, signal = make_rows(150)
    # The coordinator would love a split that sets these two rows apart.
    x.loc[:1, "age"], signal[:2] = 110, 40
    x.assign(y=signal).to_csv(tmp_path / "one.csv", index=False)
    greedy = ["--model=trees", "--set=min_weight=0", "--set=l2=0", "--set=depth=4", "--rounds=2"]
    fewest = {}
    for name, policy in ("default", []), ("trusting", ["--trust-coordinator"]):
        proxy = network.proxy(network.serve("--data", tmp_path / "one.csv", "--label=y", *policy))
        run(
            "train", *workers(proxy), *greedy, *flags, "--test-fraction=0", "--out", tmp_path / name
        )
        state = load_file(next((tmp_path / name / "checkpoints").glob("round-*")))
        # In regression, each row adds 1 to the second channel, so that channel counts rows.
        sums = [
            a[..., 1] * state["units.curvature"]
            for a in given_by(proxy)
            if a.ndim == 4 and a.shape[3] == 2
        ]
        leaves = [a[..., 1] * state["units.curvature"] for a in given_by(proxy) if a.ndim == 3]
        assert len(sums) == 2 * 4 and len(leaves) == 2
        nodes = [level.sum(2) / x.shape[1] for level in sums[:4]] + leaves[:1]
        for parents, children in pairwise(nodes):
            np.testing.assert_array_equal(parents, np.add(*np.split(children, 2, 1)))
        left_out = 150 - nodes[0].item()
        covers = weights_of(tmp_path / name)["covers"]
        counts = np.concatenate([*(each.ravel() for each in [*sums, *leaves, covers]), [left_out]])
        fewest[name] = counts[counts > 0].min()
        own_numbers = np.isin(state["edges"][1], x.dose.dropna())
        assert own_numbers.any() == (name == "trusting")
    assert fewest == {"default": 10, "trusting": 1}


@pytest.mark.long
def test_a_sample_of_a_few_rows_gives_nothing(network, tmp_path):
    sites = workers(*network.sites(site_tables(tmp_path, 150, count=1), "--label=y"))
    run("train", *sites, *TREES, "--set=sample_rows=0.02", "--rounds=3", "--out", tmp_path / "run")
    weights = weights_of(tmp_path / "run")
    assert not weights["covers"].any() and not weights["leaves"].any()


@pytest.mark.long
def test_the_misses_of_a_quantile_leave_only_in_tens(network, tmp_path):
    x, signal = make_rows(200)
    x.assign(y=signal).to_csv(tmp_path / "one.csv", index=False)
    proxy = network.proxy(network.serve("--data", tmp_path / "one.csv", "--label=y"))
    flags = ["--task=quantile", "--set=quantiles=[0.5]", "--rounds=1", "--test-fraction=0"]
    run("train", *workers(proxy), "--model=trees", "--set=depth=2", *flags)
    misses = [a[..., 0] for a in given_by(proxy) if a.ndim == 4 and a.shape[2:] == (512, 2)]
    assert len(misses) == 3
    for jumps in misses:
        assert jumps[jumps > 0].min() >= 10 * jumps.sum() / 200


def test_one_site_needs_no_masks_however_its_address_is_typed(network, tmp_path):
    site = network.sites(site_tables(tmp_path, 100, count=1), "--label=y")[0]
    done = run("train", "--workers", f" {site.address},", *TREES, "--set=bins=4", "--rounds=1")
    assert "1 of 1 sites a round." in done.stderr


def test_a_site_takes_no_rows_or_nodes_from_its_caller(network, tmp_path):
    site = network.sites(site_tables(tmp_path, 100, count=1), "--label=y")[0]
    with channel_to(site.address) as channel:
        nodes = placed([field(6, array(np.zeros((1, 100), np.int32)))])
        code, message = status_of(lambda: Executor(channel, 1).value(nodes))
    assert code == "PERMISSION_DENIED" and "but its own" in message


@pytest.fixture
def words(tmp_path):
    files = site_tables(tmp_path, 400)
    words = ["train", *files, "--label=y", *TREES, "--set=sample_rows=0.8", "--rounds=4", "--out"]
    run(*words, tmp_path / "here")
    return words


@pytest.mark.long
def test_a_worker_that_restarts_in_a_round_loses_nothing(network, tmp_path, words):
    first, second, calls = network.serve(), network.serve(), []

    def restart_once(method, request):
        calls.append(method)
        if method == "Compute" and calls.count(method) == 22:
            second.kill(), second.start()

    run(*words, tmp_path / "workers", *workers(network.proxy(first, restart_once), second))
    assert calls.count("Compute") > 22
    assert_same_trees(tmp_path / "here", tmp_path / "workers")


@pytest.mark.long
def test_a_site_that_misses_part_of_a_tree_joins_the_next(network, tmp_path):
    servers, calls = network.sites(site_tables(tmp_path, 1000), "--label=y"), []

    def restart_once(method, request):
        calls.append(method)
        if method == "Compute" and calls.count(method) == 16:
            servers[1].kill(), servers[1].start()

    sites = workers(network.proxy(servers[0], restart_once), *servers[1:])
    flags = ["--min-sites=3", "--secure-aggregation=false", "--rounds=8", "--out", tmp_path / "run"]
    run("train", *sites, *TREES, *flags)
    rounds = pd.read_csv(tmp_path / "run/metrics.csv")
    assert rounds.examples.min() < rounds.examples.iloc[-1] == rounds.examples.max()
    assert rounds.train_loss.iloc[-1] < 0.8 * rounds.train_loss[0]


@needs_mpi
@pytest.mark.long
def test_ranks_grow_the_same_trees(tmp_path, words):
    on_ranks(3, *words, tmp_path / "ranks")
    assert_same_trees(tmp_path / "here", tmp_path / "ranks")
