"""Sites that hold their own rows, against the simulation of the same files."""

import json
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from conftest import (
    BUILD,
    ROOT,
    hospitals,
    last,
    lines,
    refused,
    run,
    save_arrays,
    shared,
    site_files,
    write_schema,
)
from servers import distance, free_ports, workers

CLASSIFY = ["--label", "outcome", "--drop", "score"]


def description(folder):
    return json.loads((folder / "run.json").read_text())["data"]


@pytest.mark.parametrize(
    ("at_sites", "at_both"),
    [
        (CLASSIFY, []),
        ([], [*CLASSIFY, "--algorithm", "scaffold", "--seed", 4, "--clients-per-round", 3]),
        (CLASSIFY, ["--algorithm", "scaffold", "--clients-per-round", 1]),
        (["--label", "score"], ["--test-every", 4, "--where", "age>25", "--epochs", 2]),
        (
            ["--label", "age", "--positive", ">65"],
            ["--algorithm", "ditto", "--aggregator", "adaptive-clip"],
        ),
        (["--label", "arm"], ["--secure-aggregation", "--features", "age,ward"]),
        (["--label", "score"], ["--secure-aggregation", "--algorithm", "scaffold"]),
        (CLASSIFY, ["--secure-aggregation", "--epsilon", 20, "--noise-seed", 1]),
    ],
)
def test_sites_match_the_simulation(network, clinics, tmp_path, at_sites, at_both):
    common = ["--rounds", 6, "--batch-size", 8, *at_both]
    local = last("train", *clinics, *at_sites, *common, "--out", tmp_path / "local")
    sites = network.trusting_sites(clinics[::-1], *at_sites)
    remote = last("train", *workers(*sites), *common, "--out", tmp_path / "remote")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5
    assert remote == pytest.approx({**local, "seconds": remote["seconds"]}, rel=1e-5, abs=1e-5)
    ours, theirs = description(tmp_path / "remote"), description(tmp_path / "local")
    for a, b in zip(
        [ours["label"], *ours["columns"]], [theirs["label"], *theirs["columns"]], strict=True
    ):
        # Each takes its own origin off large numbers, and rounds what is left to float32.
        close = 1e-7 if (a.pop("origin", 0), b.pop("origin", 0)) != (0, 0) else 1e-9
        assert a == {k: pytest.approx(v, close) if type(v) is float else v for k, v in b.items()}


def test_sites_of_arrays(network, toy, tmp_path):
    folders = [save_arrays(tmp_path / str(i), x=x, y=y) for i, (x, y) in enumerate(toy.clients)]
    run("train", toy.folder, "--rounds", 5, "--out", tmp_path / "local")
    run(
        "train",
        *workers(*network.trusting_sites(folders)),
        "--rounds",
        5,
        "--out",
        tmp_path / "remote",
    )
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5


@pytest.mark.parametrize("secure", [[], ["--secure-aggregation"]])
@pytest.mark.long
def test_analytics_match_the_simulation(network, clinics, secure):
    sites = [*workers(*network.trusting_sites(clinics)), *secure]
    for words in [
        ["count", "--group-by", "arm"],
        ["sum", "--column", "age", "--where", "age>75"],
        ["heavy-hitters", "--column", "ward", "--words"],
        ["distinct", "--column", "ward", "--group-by", "outcome"],
        ["histogram", "--column", "arm"],
        ["quantiles", "--column", "dose", "--range", "0,5"],
        ["count", "--epsilon", 5, "--noise-seed", 1],
    ]:
        assert last("analyze", *words, *sites) == last("analyze", words[0], *clinics, *words[1:])
    words = ["--column", "score", "--group-by", "arm"]
    assert last("analyze", "variance", *words, *sites)["result"] == pytest.approx(
        last("analyze", "variance", *clinics, *words)["result"], 1e-9
    )
    if secure:
        assert "--range" in refused("analyze", "histogram", "--column", "score", *sites)
    else:
        assert last("analyze", "histogram", *words, *sites) == last(
            "analyze", "histogram", *clinics, *words
        )


def test_a_site_whose_columns_differ_is_named(network, clinics):
    clinics[2].write_text(clinics[2].read_text().replace("dose", "dosage", 1))
    sites = workers(*network.trusting_sites(clinics, *CLASSIFY))
    assert re.search("site 'south' .* lacks the column 'dose'", refused("train", *sites))
    assert last("train", *sites, "--features", "age,arm", "--rounds", 20)["test_accuracy"] > 0.7
    assert "leave DATA out" in refused("train", clinics[0], *CLASSIFY, *sites, status=2)
    assert "same name" in refused("train", *workers(*network.trusting_sites([clinics[0]] * 2)))


@pytest.mark.long
def test_a_round_goes_on_without_a_late_site(network, clinics):
    sites = network.trusting_sites(clinics, *CLASSIFY, "--test-fraction", 0)

    def stall(method, request):
        if method == "CreateValue" and b"federated_aggregate" in request:
            sites[0].process.send_signal(signal.SIGSTOP)

    words = ["--algorithm", "fedavg", "--rounds", 2, "--deadline", 2]
    words += workers(network.proxy(sites[0], stall), *sites[1:])
    done = run("train", *words, "--min-sites", 3, "--json")
    assert [json.loads(line)["examples"] for line in done.stdout.splitlines()] == [55 + 70 + 85] * 2
    assert "going on without site 'east'" in done.stderr
    sites[0].process.send_signal(signal.SIGCONT)
    assert "--min-sites" in refused("train", *words, "--noise-multiplier", 1, "--noise-seed", 1)


def test_sites_keep_their_memory_across_a_restart_and_a_resume(network, clinics, tmp_path):
    words = ["--algorithm", "scaffold", "--batch-size", 8, "--checkpoint-every", 3]
    run("train", *clinics, *CLASSIFY, *words, "--rounds", 12, "--out", tmp_path / "local")
    sites = network.trusting_sites(clinics, *CLASSIFY)
    run("train", *workers(*sites), *words, "--rounds", 8, "--out", tmp_path / "remote")
    (tmp_path / "remote/checkpoints/round-000008.safetensors").unlink()
    sites[1].kill()
    sites[1].start()
    resumed = lines(
        "train", *workers(*sites), "--resume", "--rounds", 12, "--out", tmp_path / "remote"
    )
    assert resumed[0]["round"] == 7
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5
    run("train", *workers(*sites), "--algorithm", "scaffold", "--rounds", 2)
    assert len(list(sites[0].folder.glob("memory-1/*/round-*"))) <= 3
    assert "has changed" in refused(
        "train", *workers(*sites[1:]), "--resume", "--rounds", 13, "--out", tmp_path / "remote"
    )


@pytest.mark.parametrize("change", ["rows", "state", "memory"])
@pytest.mark.long
def test_a_site_that_restarts_as_another_is_noticed(network, tmp_path, change):
    files = [shutil.copy(file, tmp_path) for file in site_files("hospitals")]
    sites = network.sites(files, "--label", "ill")
    words = ["train", *workers(*sites), "--algorithm", "scaffold", "--out", tmp_path / "run"]
    run(*words, "--rounds", 2)
    sites[0].kill()
    if change == "rows":
        # The scaling and the levels stay as they were, so only the site can tell.
        text = (tmp_path / "east.csv").read_text()
        (tmp_path / "east.csv").write_text(text.replace("diabetes,no", "diabetes,yes", 1))
    else:
        shutil.rmtree(sites[0].folder / "memory-1")
        (sites[0].folder / "secret").unlink() if change == "state" else None
    sites[0].start()
    message = refused(*words, "--rounds", 4, "--resume")
    assert "site 'east'" in message and "--init" in message
    assert ("rows have changed" if change == "rows" else "lost the state") in message


def test_rows_that_change_in_the_middle_of_a_run_are_noticed(network, tmp_path):
    files = [shutil.copy(file, tmp_path) for file in site_files("hospitals")[:2]]
    sites, seen = network.sites(files, "--label", "ill"), []

    def swap_rows(method, request):
        seen.append(method)
        if "Propose" in seen and seen[seen.index("Propose") :].count("Compute") == 4:
            seen.append("Compute")
            sites[0].kill()
            shutil.copy(site_files("hospitals")[2], files[0])
            sites[0].start()

    proxy = network.proxy(sites[0], swap_rows)
    assert "rows have changed" in refused(
        "train", *workers(proxy, sites[1]), "--min-sites", 1, "--rounds", 9999
    )


@pytest.mark.parametrize("flags", [[], ["--secure-aggregation"], ["--positive", "yes"]])
def test_labels_that_sites_spell_differently_are_refused(network, flags):
    sites = workers(*network.sites(site_files("labels-by-site"), "--label", "ill"))
    message = refused("train", *sites, *flags)
    assert "'no', 'yes'" in message and "'N', 'Y'" in message and "--map 'ill:Y=yes'" in message


@pytest.mark.parametrize(
    "flags", [([], ["--map=ill:Y=yes", "--map=ill:N=no"]), (["--positive=yes"], ["--positive=Y"])]
)
def test_a_site_maps_its_spelling(network, flags):
    files = site_files("labels-by-site")
    sites = [
        network.serve("--data", file, "--label=ill", *own)
        for file, own in zip(files, flags, strict=True)
    ]
    assert last("train", *workers(*sites))["test_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ("female male", "F M", True),
        ("ja nein", "oui non", True),
        ("verylow high unknown", "very_low high unknown", True),
        ("low mid high", "I II III", True),
        ("A O", "AB O", False),
        ("Oslo", "Bergen", False),
    ],
)
def test_levels_that_sites_spell_differently_are_refused(
    network, tmp_path, first, second, is_refused
):
    for name, levels in ("a", first.split()), ("b", second.split()):
        rows = [f"{i % 7},{levels[i % len(levels)]},{i // 45}\n" for i in range(90)]
        (tmp_path / f"{name}.csv").write_text("x,kind,y\n" + "".join(rows))
    sites = workers(*network.sites([tmp_path / "a.csv", tmp_path / "b.csv"], "--label=y"))
    said = run("train", *sites, "--rounds=1", status=int(is_refused)).stderr
    assert all(f"'{level}'" in said for level in f"{first} {second}".split()) == is_refused
    schema = write_schema(tmp_path / "schema.json", kind=first.split(), y=["0", "1"])
    said = run("train", *sites, "--rounds=1", *schema, status=None).stderr
    assert ("site 'b'" in said and "--map" in said) == (first != "A O")


def test_a_simulation_and_its_run_take_a_map(tmp_path):
    files, maps = site_files("labels-by-site"), ["--map=ill:Y=yes", "--map=ill:N=no"]
    run("train", *files, "--label=ill", *maps, "--out", tmp_path / "run")
    assert description(tmp_path / "run")["label"]["classes"] == ["no", "yes"]
    assert last("eval", tmp_path / "run", files[1])["accuracy"] > 0.7
    assert "COLUMN:FROM=TO" in refused("train", *files, "--label=ill", "--map=Y=yes", status=2)


@pytest.mark.long
def test_the_walk_through(network, tmp_path):
    for file in shared("data/heart-disease").glob("*.data"):
        (tmp_path / file.name).symlink_to(file)
    page = (ROOT / "docs/deploy.md").read_text().split("## Sites that listen")[1].split("\n## ")[0]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    for index, port in enumerate(free_ports(4)):
        script = script.replace(f":{10001 + index}", f":{port}")
    setup = (
        "set -e; trap 'kill $(jobs -p) 2>/dev/null || :' EXIT\n"
        f"PATH={BUILD}:$PATH; HOME=$PWD; unset XDG_STATE_HOME\n"
    )
    done = subprocess.run(
        ["bash", "-c", setup + script], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert "trust-coordinator" not in script and "--insecure" not in script
    assert distance(tmp_path / "runs/plain", tmp_path / "runs/secure") < 1e-4
    run("train", *hospitals(), "--rounds", 30, "--out", tmp_path / "simulated")
    simulated, plain = (
        last("eval", tmp_path / name, *hospitals()[:4], "--no-header", "--all-rows")["accuracy"]
        for name in ("simulated", "runs/plain")
    )
    assert plain == pytest.approx(simulated, abs=0.02)
    assert len(list(tmp_path.glob(".local/state/hansa/*/ledger.csv"))) == 4
    predicted = np.genfromtxt(tmp_path / "predictions.csv", delimiter=",", names=True, dtype=None)
    assert len(predicted) == 303
