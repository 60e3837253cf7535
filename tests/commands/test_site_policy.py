"""Whom a site answers, and each kind of request that it refuses."""

import json
import os
import re
import shutil
import stat
import subprocess

import grpc
import numpy as np
import pytest
from conftest import HANSA, last, lines, overriding, refused, run, site_files, write_schema
from servers import enrol, status_of, workers
from test_workers import compiled, number
from wire import Executor, Message, channel_to, field, placed

CLASSIFY = ["--label", "outcome", "--drop", "score"]
PRIVATE = ["--privacy-unit", "example", "--noise-multiplier", 2, "--rounds", 3]


@pytest.fixture
def schema(tmp_path):
    flags = write_schema(tmp_path / "schema.json", age=(20, 90), outcome=["well", "ill"])
    return [*flags, "--label", "outcome"]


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


@pytest.mark.long
def test_a_site_that_requires_masks_sums_over_its_whole_roster(network, clinics, tmp_path):
    run("certs", "authority", tmp_path / "ca")
    folders = [tmp_path / f"tls{i}" for i in range(5)]
    pins = [enrol(folder, tmp_path / "ca") for folder in folders]
    for folder in folders:
        run("certs", "pin", folder, "--coordinator", pins[4], *(f"--site={p}" for p in pins[:4]))
    sites = [
        network.serve("--data", file, "--tls", folder, "--require-secure-aggregation", *CLASSIFY)
        for file, folder in zip(clinics, folders, strict=False)
    ]
    masked = ["--tls", folders[4], "--secure-aggregation"]
    count = ["analyze", "count", *masked]
    assert "all 4 sites of its roster, and 3 were asked" in refused(*count, *workers(*sites[1:]))
    assert last(*count, *workers(*sites))["result"] == 40 + 55 + 70 + 85
    train = ["train", *masked, *workers(*sites), "--features=age", "--rounds=1"]
    assert "3 were asked" in refused(*train, "--clients-per-round=3")
    sites[0].kill()
    assert "3 were asked" in refused(*count, *workers(*sites), "--min-sites=3", "--deadline=1")


def test_with_no_pins_the_roster_is_the_largest_that_was_asked(network, clinics):
    sites = network.sites(clinics, "--require-secure-aggregation")
    count = ["analyze", "count", "--secure-aggregation"]
    assert last(*count, *workers(*sites))["result"] == 250
    assert "3 were asked" in refused(*count, *workers(*sites[:3]))


def test_a_site_needs_credentials_even_on_loopback(network, clinics):
    message = refused("serve", "--data", clinics[0], "--listen=127.0.0.1:0", status=2)
    assert "--tls" in message and "--insecure" in message


def test_a_trusting_site_with_no_credentials_answers_only_its_own_user(network, clinics):
    site = network.serve("--data", clinics[0], "--trust-coordinator", "--insecure=false")
    assert last("analyze", "count", *workers(site))["result"] == 40
    if os.geteuid() != 0:
        pytest.skip("only root can call as another user")
    # The socket belongs to the user who is in effect when it is made.
    os.seteuid(65534)
    try:
        code, message = status_of(lambda: Executor(channel_to(site.address), 1))
    finally:
        os.seteuid(0)
    assert code == "PERMISSION_DENIED" and "only its own user" in message


def test_only_its_owner_can_enter_a_sites_state(network):
    sites = network.sites(site_files("hospitals"), "--label=ill")
    run(
        "train",
        *workers(*sites),
        "--algorithm=scaffold",
        "--rounds=2",
        "--out",
        network.folder / "run",
    )
    folders = [sites[0].folder, *(p for p in sites[0].folder.rglob("*") if p.is_dir())]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in folders] == [0o700] * 3


def test_a_site_runs_no_stage_but_those_that_it_builds(network, tmp_path):
    site = network.serve("--data", site_files("hospitals")[0], "--label=ill")
    executor = Executor(channel_to(site.address), 1)
    total = executor.function(
        compiled(tmp_path, "pub fn f(x: int32) { federated_sum(federated_value(x, CLIENTS)) }")
    )
    assert "but its own" in status_of(lambda: executor.value(placed([number(5)])))[1]
    result = executor.call(total, executor.value(number(5)))
    assert "builds from a job" in status_of(lambda: executor.compute(result))[1]

    def name_another_rate(method, request):
        return request.replace(b"0.25", b"0.75") if b"client-lr" in request else None

    lying = workers(network.proxy(site, name_another_rate))
    assert "builds from a job" in refused("train", *lying, "--client-lr=0.25")


def approval_of(*words):
    return re.search(r"--allow ([0-9a-f]{64})", refused(*words))[1]


def test_an_approval_covers_the_whole_job(network, tmp_path):
    files, own = site_files("hospitals")[:2], tmp_path / "my.hansa"
    own.write_text(run("show", "fedavg").stdout)
    train = ["train", "--algorithm", own, "--rounds=2", "--batch-size=12", "--steps=2"]
    query = ["analyze", "mean", "--column=weight", "--where=age>55"]
    plain = workers(*network.sites(files, "--label=ill"))
    digests = [approval_of(*words, *plain) for words in (train, query)]
    assert f"--allow {digests[0]}" in run(*train, *plain, "--dry-run").stdout
    assert f"job {digests[1]}: analyze" in network.started[0].log()
    sites = workers(*network.sites(files, "--label=ill", *(f"--allow={d}" for d in digests)))
    assert last(*overriding(train, "--rounds=3", "--seed=0.0"), *sites)["round"] == 3
    rows = np.concatenate([np.loadtxt(f, delimiter=",", skiprows=1, usecols=(2, 4)) for f in files])
    assert last(*query, *sites)["result"] == pytest.approx(rows[rows[:, 0] > 55, 1].mean())
    for other in "--batch-size=13", "--steps=3", "--features=age", "--client-lr=1", "--seed=1":
        assert approval_of(*overriding(train, other), *sites) not in digests
    others = [[*query, "--group-by=ill"], [*query, "--where=age>56"]]
    for other in [overriding(query, "--column=marker"), *others]:
        assert approval_of(*other, *sites) not in digests
    own.write_text(
        own.read_text().replace("model.weights - trained", "2 * model.weights - trained")
    )
    assert approval_of(*train, *sites) not in digests


@pytest.mark.long
def test_a_large_model_needs_privacy_or_approval(network, tmp_path):
    files = site_files("hospitals")[:2]
    train = ["train", "--model=mlp:500", "--rounds=2"]
    sites = workers(*network.sites(files, "--label=ill"))
    message = refused(*train, *sites)
    assert "--privacy-unit example" in message and "allows 20" in message
    approved = network.sites(files, "--label=ill", "--allow", approval_of(*train, *sites))
    assert last(*train, *workers(*approved))["round"] == 2
    schema = write_schema(tmp_path / "schema.json", age=(0, 100), ill=["no", "yes"])
    private = [*train, *sites, *schema, "--privacy-unit=example"]
    assert last(*private, "--epsilon=8")["epsilon"] <= 8
    for token in "--epsilon=1000", "--noise-multiplier=0", "--noise-multiplier=0.01":
        assert "counts only up to 10" in refused(*private, token)
    assert "allows 20" in refused(*train, *sites, *schema, "--epsilon=1")


@pytest.mark.parametrize(
    ("features", "classes", "fits"), [(19, 2, True), (20, 2, False), (5, 3, True), (6, 3, False)]
)
def test_a_model_has_one_number_for_three_rows(network, tmp_path, features, classes, fits):
    rows = np.c_[np.random.default_rng(0).normal(size=(60, features)), np.arange(60) % classes]
    header = ",".join([*(f"x{i}" for i in range(features)), "y"])
    np.savetxt(tmp_path / "wide.csv", rows, "%.4g", ",", header=header, comments="")
    site = network.serve("--data", tmp_path / "wide.csv", "--label=y")
    said = run("train", *workers(site), "--rounds=1", status=1 - fits).stderr
    assert ("allows 20" in said) != fits


def test_requests_that_a_site_never_grants(network, clinics, tmp_path):
    site = network.serve("--data", clinics[1], *CLASSIFY, "--trust-coordinator")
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
        request = field(1, 1) + field(3, field(1, name) + field(2, str(value)))
        return executor.channel.unary_unary("/hansa.v1.Site/Outline")(request)

    for request, reason in [
        (lambda: executor.compute(own), "value at the clients"),
        (lambda: executor.compute(both), "value at the clients"),
        (lambda: executor.function(collect), "federated_collect"),
        (lambda: executor.function(external), "external function"),
        (lambda: outline("data", clinics[0]), "no --data"),
        (lambda: outline("test", clinics[0]), "no --test"),
        (lambda: outline("schema", clinics[0]), "no --schema"),
        (lambda: outline("algorithm", tmp_path / "my.hansa"), "no --algorithm"),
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
    trusting = ["--data", clinics[1], "--trust-coordinator"]
    dropping = workers(network.serve(*trusting, "--drop", "score"))
    offering = workers(network.serve(*trusting, "--label", "outcome", "--features", "age"))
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


def test_a_trusting_site_can_list_the_only_stages_that_run(network, clinics, schema):
    words = ["train", "--rounds", 2, "--aggregator", "adaptive-clip"]
    sites = network.trusting_sites(clinics[:2], *schema, "--allow", "0" * 64)
    digests = [
        d for line in lines(*words, *workers(*sites), "--dry-run") for d in line["stage_digests"]
    ]
    assert f"{digests[0]} has not been approved" in refused(*words, *workers(*sites))
    sites = workers(
        *network.trusting_sites(clinics[:2], *schema, *(f"--allow={d}" for d in digests))
    )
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
    assert "past its budget" in refused(
        "train", *sites, *overriding(PRIVATE, "--noise-multiplier", 0)
    )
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
    assert done.stdout == "" and "past its budget" in done.stderr
    assert last("train", *sites, *overriding(PRIVATE, "--rounds", 1))["round"] == 1
    charges = np.loadtxt(servers[0].folder / "ledger.csv", delimiter=",")
    assert charges[:, 3].sum() == 70


def test_privacy_for_sites_trusts_the_coordinator_and_has_no_sampling(network, clinics, schema):
    sites = workers(*network.sites(clinics, *schema))
    done = run("train", *sites, "--noise-multiplier", 5, "--rounds", 4, "--min-sites", 2, "--json")
    assert "trusts the coordinator" in done.stderr
    unsampled = last("privacy", "--sampling-rate", 1, "--noise-multiplier", 5, "--rounds", 4)
    assert json.loads(done.stdout.splitlines()[-1])["epsilon"] == pytest.approx(
        unsampled["epsilon"]
    )
    assert "who answers" in refused(
        "train", *sites, "--epsilon", 1, "--clients-per-round", 2, status=2
    )


def start_with_default_state(file, *words):
    command = [HANSA, "serve", "--json", "--listen=127.0.0.1:0", "--insecure", "--data", file]
    site = subprocess.Popen(list(map(str, [*command, *words])), stdout=subprocess.PIPE)
    with site.stdout as output:
        return site, ["--workers", json.loads(output.readline())["listening"]]


def test_a_ledger_survives_a_renamed_file(network, clinics, schema, tmp_path):
    flags = [*schema, "--max-epsilon=1"]
    header, *rows = clinics[0].read_text().splitlines(keepends=True)
    for name, status in ("east.csv", 0), ("renamed.csv", 1), ("export.csv", 1), ("other.csv", 0):
        if name == "export.csv":
            (tmp_path / name).write_text(header + "".join(sorted(rows[5:])) + "50,,a,ward,ill,1\n")
        elif name == "other.csv":
            shutil.copy(clinics[1], tmp_path / name)
        else:
            clinics[0] = shutil.move(clinics[0], tmp_path / name)
        site, address = start_with_default_state(tmp_path / name, *flags)
        with site:
            done = run(
                "train",
                *address,
                "--privacy-unit=example",
                "--epsilon=0.9",
                "--rounds=2",
                status=None,
            )
            site.kill()
        assert done.returncode == status and ("past its budget" in done.stderr) == bool(status)
    (tmp_path / "edited.csv").write_text((header + "".join(rows)).replace(",", ";"))
    (tmp_path / "export.csv").unlink()
    message = refused("serve", "--data", tmp_path / "edited.csv", "--insecure", *flags)
    assert "hansa/east" in message and "--state" in message


SAMPLE = "private_sample(client.rows, 1, client.key)"
OLD = "cast(reduce_max(one.x) > 1.5, int32)"
ROWS, LONGER = "unstack(one.x)", "concatenate(all, one.x)"
ANY = "cast(reduce_max(one.x), int32)"
STEP = f"(i = s.i + {OLD}, t = gather(zeros([1]), s.i))"


def summed(term):
    return f"private_sum(for one in {SAMPLE} {{ {term} }}, 9, client.key)"


# What an edited algorithm adds to its update, and the word that its refusal has.
AROUND_THE_BUDGET = {
    summed("reduce_sum(one.x)"): None,
    summed(f"gather(zeros([1]), {OLD})"): "gather",
    summed(f"gather(zeros([2]), {OLD})"): None,
    summed("reduce_sum(gather(zeros([2]), one.y))"): None,
    summed("reduce_sum(gather(zeros([2]), one.y + 1))"): "gather",
    summed("reduce_sum(gather(zeros([2]), one.y - one.y))"): "gather",
    summed(f"gather(zeros([3]), minimum(maximum({ANY}, 0), 2))"): None,
    summed(f"gather(zeros([3]), minimum(maximum({ANY}, 0), 3))"): "gather",
    summed(f"gather(zeros([3]), minimum({ANY}, 2))"): "gather",
    summed(f"gather(zeros([3]), {ANY} % 3)"): None,
    summed(f"gather(zeros([3]), {ANY} % -3)"): "gather",
    summed(f"gather(zeros([3]), select({ANY} > 0, 2, 3))"): "gather",
    summed("gather(zeros([3]), cast(minimum(maximum(reduce_max(one.x), 0), 9), int32))"): "gather",
    # These wrap, in the sum, the product and the cast.
    summed(f"gather(zeros([3]), minimum(maximum({ANY}, 0) + 1, 2))"): "gather",
    summed(f"gather(zeros([3]), minimum({OLD} * 65536 * 32768, 2))"): "gather",
    summed(
        f"gather(zeros([3]), minimum(cast(maximum(cast({ANY}, int64), 0), int32), 2))"
    ): "gather",
    # A loop's index starts in range, and leaves it.
    summed(f"(for _ in unstack(iota(3)) with s = (i = 0, t = 0.0) {{ {STEP} }}).t"): "gather",
    summed(f"reduce_sum(scatter_add(reduce_max(one.x), {ANY}, zeros([3])))"): "scatter_add",
    summed(f"reduce_sum(scatter_max(zeros([2, 1]), {OLD}, zeros([2]), 1))"): "scatter_max",
    summed(f"reduce_sum(scatter_max(zeros([1, 2]), {OLD}, zeros([1]), -1))"): None,
    # Loops over an example's own axes have a fixed length.
    summed(f"reduce_sum(stack(sequence_reverse({ROWS})))"): None,
    summed(f"reduce_sum(stack(sequence_zip({ROWS}, {ROWS}))[0])"): None,
    summed(f"reduce_sum(stack(sequence_zip({ROWS}, unstack(iota(2))))[0])"): "sequence_zip",
    summed("reduce_sum(stack(unstack((one.x, zeros([2]))))[0])"): "unstack",
    summed(f"reduce_sum(for x in unstack(iota(2)) with all = one.x {{ {LONGER} }})"): "concatenate",
    # A public index would fail only if the sample has a row.
    summed("reduce_sum(gather(one.x, 99, 1))"): "gather",
    summed("reduce_sum(gather(one.x, iota(1), 1))"): None,
    f"gather(zeros([2]) + {summed('reduce_sum(one.x)')}, cast(client.key[0], int32) * 0)": None,
    summed("reduce_sum(softmax_cross_entropy(one.x, one.y))"): "softmax_cross_entropy",
    summed("reduce_sum(reshape(one.x, [7]))"): "reshape",
    summed("while t < reduce_max(one.x) with t = 0.0 { t + 1 }"): "while",
    f"cast({summed('cast(reduce_sum(one.x), float64)')}, float32)": "float64",
}


@pytest.mark.parametrize("edit", AROUND_THE_BUDGET, ids=range(len(AROUND_THE_BUDGET)))
@pytest.mark.long
def test_no_program_goes_around_a_budget(network, clinics, schema, tmp_path, edit):
    change, own = "model.weights - trained.model.weights", tmp_path / "my.hansa"
    own.write_text(run("show", "fedavg").stdout.replace(change, f"{change} + ({edit})"))
    site = network.serve("--data", clinics[0], *schema, "--max-epsilon=50", "--trust-coordinator")
    word = AROUND_THE_BUDGET[edit]
    done = run("train", *workers(site), *PRIVATE, "--algorithm", own, status=int(word is not None))
    assert word is None or (f"and {word}" in done.stderr or f"in {word}" in done.stderr)


@pytest.mark.parametrize(
    "flags",
    ["--model=mlp:4", "--algorithm=ditto", "--algorithm=scaffold", "--client-optimizer=adam"],
)
def test_the_library_passes_a_budgets_check(network, clinics, schema, flags):
    site = network.serve("--data", clinics[0], *schema, "--max-epsilon=50")
    assert last("train", *workers(site), *PRIVATE, flags)["round"] == 3
