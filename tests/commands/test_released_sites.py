"""What a hub and its sites stored, in tests/fixtures/saved/5, must serve in every later release.

Its keys guard nothing, and its certificates were made to last until 2123.
"""

import hashlib
import json
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, last, lines, refused, run
from hubs import Process, readdress
from servers import distance, workers

SAVED = ROOT / "tests/fixtures/saved/5"
NAMES = ["north", "south", "west"]
FILES = [f"{name}.csv" for name in NAMES]
RESULTS = json.loads((SAVED / "consortium/results.json").read_text())


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED / "consortium", tmp_path / "saved"))


@pytest.fixture
def hub(hubs, tmp_path):
    """The saved hub, on a free port. Its open invitation has been given another day."""
    path = shutil.copytree("hub", tmp_path / "hub0") / "hub.json"
    registry = json.loads(path.read_text())
    for invitation in registry["invitations"].values():
        invitation["expires"] = int(time.time()) + 24 * 3600
    path.write_text(json.dumps(registry))
    return hubs()


def owner(*words):
    return lines("site", *words, "--state=north")


def saved_part(found, expected):
    """A later release may say more."""
    return {key: found.get(key) for key in expected}


def test_an_owner_reads_the_status_the_requests_and_the_log():
    status = RESULTS["status"] | {
        "epsilon_spent": pytest.approx(RESULTS["status"]["epsilon_spent"], 0.01)
    }
    assert saved_part(owner("status")[0], status) == status
    for found, request in zip(owner("requests", "--all"), RESULTS["requests"], strict=True):
        assert saved_part(found, request) == request
    written = Path("north/log.jsonl").read_bytes().splitlines()
    assert owner("log") == [json.loads(line) for line in written]

    (waiting,) = owner("requests")
    owner("approve", waiting["id"])
    assert owner("requests") == []
    *_, added = owner("log")
    assert (
        added["previous"]
        == hashlib.blake2b(written[-1].split(b',"hash"')[0], digest_size=32).hexdigest()
    )
    run("site", "report", "--state=north", "-o", "report.html")
    assert added["hash"] in Path("report.html").read_text()


@pytest.mark.long
def test_the_sites_reconnect_and_their_masked_runs_resume(hub):
    for name in NAMES:
        readdress(Path(name, "hub/membership.json"), hub.address)
        site = Process(
            Path(f"{name}.log").absolute(), "serve", f"--data={name}.csv", f"--state={name}"
        )
        hub.others.append(site)
    for site in hub.others:
        site.says("Connected")
    assert hub.status()["roster_code"] == RESULTS["status"]["roster_code"]
    assert owner("status")[0]["min_rows"] == 5

    resume = ["train", *hub.flag, "--resume", "--rounds=3"]
    assert [line["round"] for line in lines(*resume, "--out=run")] == [3]
    flags = ["--label=outcome", "--algorithm=scaffold", "--batch-size=40", "--rounds=3"]
    run("train", *FILES, *flags, "--out=whole")
    assert distance(Path("whole"), Path("run")) < 1e-4
    # Each site remembers which fifth of its rows it held out.
    assert last("eval", "run", *hub.flag, "--secure-aggregation")["examples"] == 60

    spent = last("privacy", "--sampling-rate=0.1", "--noise-multiplier=2", "--rounds=15")["epsilon"]
    assert last(*resume, "--out=private-run")["epsilon"] == pytest.approx(spent, 1e-3)
    assert owner("status")[0]["epsilon_spent"] == pytest.approx(spent, 1e-3)

    spent = last("privacy", "--noise-multiplier=2", "--rounds=3")["epsilon"]
    assert last(*resume, "--out=shared-noise-run")["epsilon"] == pytest.approx(spent, 1e-3)
    assert len(Path("shared-noise-run/ledger.csv").read_text().splitlines()) == 1 + 3


def test_an_open_invitation_works_and_a_used_one_does_not(hub):
    def serve(name):
        invitation = readdress(hub.folder / f"invitations/{name}.json", hub.address)
        return hub.serve(Path("north.csv"), invitation)

    invited, removed = serve("east"), serve("gone")
    invited.says("Connected")
    assert "already been used" in removed.ends(1)
    assert sorted(hub.registry()["sites"]) == ["east", *NAMES]


def test_keys_and_their_pins_still_work(network):
    shutil.copytree(SAVED / "keys", "keys")
    site = network.serve("--data", "north.csv", "--tls", "keys/north")
    mean = ["analyze", "mean", "--column=age", *workers(site), "--tls=keys/coordinator"]
    assert last(*mean)["result"] == pytest.approx(pd.read_csv("north.csv")["age"].mean())
    run("certs", "request", "keys/south")
    run("certs", "sign", "keys/south", "--authority=keys/authority")
    assert Path("keys/south/ca.pem").read_text() == Path("keys/north/ca.pem").read_text()


def test_a_site_finds_what_it_spent_on_its_rows_under_another_name(network, state_home):
    """It answered one query at an epsilon of 1, with no --state."""
    shutil.copytree(SAVED / "budget", state_home)
    shutil.copy("north.csv", "renamed.csv")
    flags = ["--data=renamed.csv", "--schema=schema.json", "--max-epsilon=1.2", "--insecure"]
    site = network.serve(*flags)
    mean = ["analyze", "mean", "--column=age", "--range=20,90", "--privacy-unit=example"]
    assert "past its budget" in refused(*mean, *workers(site), "--epsilon=1")
    assert last(*mean, *workers(site), "--epsilon=0.2")["private"]
