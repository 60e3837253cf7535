"""Whom a site answers, and each kind of request that it refuses."""

import json
import re
import stat

import grpc
import numpy as np
import pytest
from conftest import last, lines, refused, run
from servers import enrol, status_of, workers
from test_workers import compiled, number
from wire import Executor, Message, channel_to, field, placed

CLASSIFY = ["--label", "outcome", "--drop", "score"]
PRIVATE = ["--privacy-unit", "example", "--noise-multiplier", 2, "--rounds", 3]


@pytest.fixture
def schema(tmp_path):
    columns = {"age": {"min": 20, "max": 90}, "outcome": {"levels": ["well", "ill"]}}
    (tmp_path / "schema.json").write_text(json.dumps({"columns": columns}))
    return ["--schema", tmp_path / "schema.json", "--label", "outcome"]


def credentials(folder, trusted=None):
    files = [(trusted or folder) / "ca.pem", folder / "key.pem", folder / "cert.pem"]
    return grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))


def test_only_the_pinned_coordinator_gets_in(network, clinics, tmp_path):
    names = ["site", "peer", "coordinator", "forged", "stranger"]
    site, peer, coordinator, forged, stranger = (tmp_path / name for name in names)
    for name in ["ca", "other"]:
        run("certs", "authority", tmp_path / name)
    pins = {folder: enrol(folder, tmp_path / "ca") for folder in (site, peer, coordinator, forged)}
    pins[stranger] = enrol(stranger, tmp_path / "other")
    assert stat.S_IMODE((site / "key.pem").stat().st_mode) == 0o600
    assert "pins no coordinator" in refused("serve", "--tls", site)
    run(
        "certs",
        "pin",
        site,
        "--coordinator",
        pins[coordinator].upper(),
        "--coordinator",
        pins[stranger],
        "--site",
        pins[peer],
    )
    server = network.serve("--data", clinics[0], "--tls", site)

    def knock(given):
        return status_of(lambda: Executor(channel_to(server.address, given), 1))[0]

    assert Executor(channel_to(server.address, credentials(coordinator)), 1).id
    assert knock(None) == "UNAVAILABLE"
    assert knock(grpc.ssl_channel_credentials((site / "ca.pem").read_bytes())) == "UNAVAILABLE"
    assert knock(credentials(stranger, trusted=site)) == "UNAVAILABLE"
    assert knock(credentials(peer)) == "PERMISSION_DENIED"
    assert knock(credentials(forged)) == "PERMISSION_DENIED"
    count = ["analyze", "count", *workers(server), "--tls", coordinator, "--deadline", 1]
    run("certs", "pin", coordinator, "--site", pins[peer])
    assert "pin each other" in refused(*count)
    pinned = (coordinator / "sites.txt").read_text()
    (coordinator / "sites.txt").write_text(f"\ufeff# ours\r\n {pins[site]} east\r\n{pinned}")
    assert last(*count)["result"] == 40


def test_a_secure_sum_takes_only_enough_pinned_sites(network, clinics, tmp_path):
    run("certs", "authority", tmp_path / "ca")
    folders = [tmp_path / f"tls{i}" for i in range(5)]
    pins = [enrol(folder, tmp_path / "ca") for folder in folders]
    for folder in folders:
        known = pins[:3] if folder == folders[0] else pins[:4]
        run("certs", "pin", folder, "--coordinator", pins[4], *(f"--site={pin}" for pin in known))
    assert "3 are pinned" in refused(
        "serve", "--data", clinics[0], "--tls", folders[0], "--min-sites", 4
    )
    sites = [
        network.serve("--data", file, "--tls", folder, "--min-sites", 3 + (i == 3))
        for i, (file, folder) in enumerate(zip(clinics, folders, strict=False))
    ]
    count = ["analyze", "count", "--tls", folders[4]]
    assert "add --secure-aggregation" in refused(*count, *workers(*sites[:3]))
    count.append("--secure-aggregation")
    assert last(*count, *workers(*sites[:3]))["result"] == 40 + 55 + 70
    assert "has 2 sites left, and needs 3" in refused(*count, *workers(*sites[1:3]))
    assert "has 3 sites left, and needs 4" in refused(*count, *workers(*sites[1:]))
    assert f"{pins[3]}, which this site has not pinned" in refused(*count, *workers(*sites))


def test_requests_that_a_site_never_grants(network, clinics, tmp_path):
    site = network.serve("--data", clinics[1], *CLASSIFY)
    executor = Executor(channel_to(site.address), 1)
    own = executor.value(placed([number(5)]))
    same = compiled(tmp_path, "pub fn f(x: {int32}@CLIENTS) { (federated_sum(x), x) }")
    both = executor.call(executor.function(same), own)
    assert 5 in executor.compute(executor.select(both, 0))
    collect = compiled(tmp_path, "pub fn f(x: {int32}@CLIENTS) { federated_collect(x) }")
    external = field(1, Message(compiled(tmp_path, "pub fn f(x: int32) { x }")).get(1)) + field(
        2, b"graph"
    )

    def outline(name, value):
        recipe = field(1, 1) + field(3, field(1, name) + field(2, str(value)))
        return executor.channel.unary_unary("/hansa.v1.Site/Outline")(recipe)

    for request, reason in [
        (lambda: executor.compute(own), "value at the clients"),
        (lambda: executor.compute(both), "value at the clients"),
        (lambda: executor.function(collect), "federated_collect"),
        (lambda: executor.function(external), "external function"),
        (lambda: outline("data", clinics[0]), "no --data"),
        (lambda: outline("test", clinics[0]), "no --test"),
        (lambda: outline("schema", clinics[0]), "no --schema"),
        (lambda: outline("skip-lines", 1), "--skip-lines"),
        (lambda: outline("label", "arm"), "of its own"),
    ]:
        code, message = status_of(request)
        assert code == "PERMISSION_DENIED"
        assert reason in message
    assert re.search(r"program [0-9a-f]{64}\n.*federated_sum", site.log(), re.S)
    assert "never gives out a value at the clients" in refused(
        "train", *workers(site), "--aggregator", "median"
    )
    masked = Executor(
        channel_to(network.serve("--data", clinics[1], "--require-secure-aggregation").address), 1
    )
    assert "has masked" in status_of(lambda: masked.compute(masked.value(number(1))))[1]


def test_a_site_keeps_its_columns_and_its_cells(network, clinics):
    dropping = workers(network.serve("--data", clinics[1], "--drop", "score"))
    offering = workers(
        network.serve("--data", clinics[1], "--label", "outcome", "--features", "age")
    )
    for site in (dropping, offering):
        for words in (
            ["--column", "score"],
            ["--column", "age", "--group-by", "SCORE"],
            ["--column", "age", "--where", "score>1"],
        ):
            assert "withholds the column 'score'" in refused("analyze", "mean", *words, *site)
    assert "withholds" in refused("train", "--categorical", "score", *offering)
    assert "has no column 'agee'" in refused("analyze", "mean", "--column", "agee", *dropping)
    message = refused("analyze", "mean", "--column", "ward", *dropping)
    assert "old wing" not in message
    assert "old wing" in network.started[0].log()


def test_only_approved_programs_run(network, clinics, schema):
    words = ["train", "--rounds", 2, "--aggregator", "adaptive-clip"]
    sites = network.sites(clinics[:2], *schema, "--allow", "0" * 64)
    digests = [
        d for line in lines(*words, *workers(*sites), "--dry-run") for d in line["stage_digests"]
    ]
    assert f"{digests[0]} has not been approved" in refused(*words, *workers(*sites))
    sites = workers(*network.sites(clinics[:2], *schema, *(f"--allow={d}" for d in digests)))
    assert last(*words, *sites)["round"] == 2
    assert "not been approved" in refused(*words, *sites, "--client-lr", 0.2)
    assert "not been approved" in refused("analyze", "count", *sites)
    assert "only this site" in refused(*words, *sites, "--where", "age=44")


def test_a_budget_lasts_across_runs_and_restarts(network, clinics, schema, tmp_path):
    def epsilon(steps):
        return last("privacy", "--sampling-rate", 0.1, "--noise-multiplier", 2, "--rounds", steps)[
            "epsilon"
        ]

    assert "needs --schema" in refused("serve", "--data", clinics[0], "--max-epsilon", 1, status=2)
    servers = network.sites(clinics[:2], *schema, "--max-epsilon", epsilon(75))
    sites = workers(*servers)
    for words in ([], ["--epsilon", 1], [*PRIVATE, "--test-fraction", 0.2]):
        assert "error[policy]" in refused("train", *sites, *words)
    assert "only in private training" in refused("analyze", "count", *sites)
    assert "past its budget" in refused("train", *sites, *PRIVATE, "--noise-multiplier", 0)
    assert "--noise-seed" in refused("train", *sites, *PRIVATE, "--noise-seed", 1, status=2)
    for name in "ab":
        found = last("train", *sites, *PRIVATE, "--out", tmp_path / name)
        assert found.keys() == {"round", "seconds", "epsilon"}
        assert found["epsilon"] == pytest.approx(epsilon(30))
    assert (tmp_path / "a/model.safetensors").read_bytes() != (
        tmp_path / "b/model.safetensors"
    ).read_bytes()
    servers[0].kill()
    servers[0].start()
    done = run("train", *sites, *PRIVATE, "--json", status=1)
    assert len(done.stdout.splitlines()) == 1
    assert "past its budget" in done.stderr
    charges = np.loadtxt(servers[0].folder / "ledger.csv", delimiter=",")
    assert charges[:, 3].sum() == 70


def test_privacy_for_sites_trusts_the_coordinator_and_has_no_sampling(network, clinics):
    sites = workers(*network.sites(clinics, *CLASSIFY))
    done = run("train", *sites, "--noise-multiplier", 5, "--rounds", 4, "--min-sites", 2, "--json")
    assert "trusts the coordinator" in done.stderr
    unsampled = last("privacy", "--sampling-rate", 1, "--noise-multiplier", 5, "--rounds", 4)
    assert json.loads(done.stdout.splitlines()[-1])["epsilon"] == pytest.approx(
        unsampled["epsilon"]
    )
    assert "who answers" in refused(
        "train", *sites, "--epsilon", 1, "--clients-per-round", 2, status=2
    )
