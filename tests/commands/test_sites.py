"""Sites that hold their own rows, against the simulation of the same files."""

import json
import re
import signal
import socket
import subprocess

import numpy as np
import pytest
from conftest import BUILD, ROOT, hospitals, last, lines, refused, run, save_arrays, shared
from servers import distance, workers

CLASSIFY = ["--label", "outcome", "--drop", "score"]


def description(folder):
    return json.loads((folder / "run.json").read_text())["data"]


@pytest.mark.parametrize(
    ("at_sites", "at_both"),
    [
        (CLASSIFY, []),
        ([], [*CLASSIFY, "--algorithm", "scaffold", "--seed", 4, "--clients-per-round", 3]),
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
    sites = network.sites(clinics[::-1], *at_sites)
    remote = last("train", *workers(*sites), *common, "--out", tmp_path / "remote")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5
    assert remote == pytest.approx({**local, "seconds": remote["seconds"]}, rel=1e-5, abs=1e-5)
    ours, theirs = description(tmp_path / "remote"), description(tmp_path / "local")
    for a, b in zip(
        [ours["label"], *ours["columns"]], [theirs["label"], *theirs["columns"]], strict=True
    ):
        assert a == {k: pytest.approx(v, 1e-9) if type(v) is float else v for k, v in b.items()}


def test_sites_of_arrays(network, toy, tmp_path):
    folders = [save_arrays(tmp_path / str(i), x=x, y=y) for i, (x, y) in enumerate(toy.clients)]
    run("train", toy.folder, "--rounds", 5, "--out", tmp_path / "local")
    run("train", *workers(*network.sites(folders)), "--rounds", 5, "--out", tmp_path / "remote")
    assert distance(tmp_path / "local", tmp_path / "remote") < 1e-5


@pytest.mark.parametrize("secure", [[], ["--secure-aggregation"]])
def test_analytics_match_the_simulation(network, clinics, secure):
    sites = [*workers(*network.sites(clinics)), *secure]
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
    sites = workers(*network.sites(clinics, *CLASSIFY))
    assert re.search("site 'south' .* lacks the column 'dose'", refused("train", *sites))
    assert last("train", *sites, "--features", "age,arm", "--rounds", 20)["test_accuracy"] > 0.7
    assert "leave DATA out" in refused("train", clinics[0], *CLASSIFY, *sites, status=2)
    assert "same name" in refused("train", *workers(*network.sites([clinics[0]] * 2)))


def test_a_round_goes_on_without_a_late_site(network, clinics, tmp_path):
    sites = network.sites(clinics, *CLASSIFY, "--test-fraction", 0)

    def stall(method, request):
        if method == "CreateValue" and b"federated_aggregate" in request:
            sites[0].process.send_signal(signal.SIGSTOP)

    words = ["--rounds", 2, "--deadline", 2, *workers(network.proxy(sites[0], stall), *sites[1:])]
    done = run("train", *words, "--min-sites", 3, "--json")
    assert [json.loads(line)["examples"] for line in done.stdout.splitlines()] == [55 + 70 + 85] * 2
    assert "going on without site 'east'" in done.stderr
    sites[0].process.send_signal(signal.SIGCONT)
    assert "--min-sites" in refused("train", *words, "--noise-multiplier", 1)


def test_sites_keep_their_memory_across_a_restart_and_a_resume(network, clinics, tmp_path):
    words = ["--algorithm", "scaffold", "--batch-size", 8, "--checkpoint-every", 3]
    run("train", *clinics, *CLASSIFY, *words, "--rounds", 12, "--out", tmp_path / "local")
    sites = network.sites(clinics, *CLASSIFY)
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
    assert len(list(sites[0].folder.glob("memory-1/*/*"))) <= 3
    assert "has changed" in refused(
        "train", *workers(*sites[1:]), "--resume", "--rounds", 13, "--out", tmp_path / "remote"
    )


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def test_the_walk_through(network, tmp_path):
    for file in shared("data/heart-disease").glob("*.data"):
        (tmp_path / file.name).symlink_to(file)
    page = (ROOT / "docs/deploy.md").read_text().split("## Four hospitals")[1].split("\n## ")[0]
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
    for name, words in [("plain", []), ("secure", ["--secure-aggregation"])]:
        run("train", *hospitals(), *words, "--rounds", 30, "--out", tmp_path / name)
        assert distance(tmp_path / name, tmp_path / "runs" / name) < 1e-5
    assert distance(tmp_path / "plain", tmp_path / "runs/secure") < 1e-4
    assert len(list(tmp_path.glob(".local/state/hansa/*/ledger.csv"))) == 4
    predicted = np.genfromtxt(tmp_path / "predictions.csv", delimiter=",", names=True, dtype=None)
    assert len(predicted) == 303
