"""Kills a hub or a site in each phase of a job, and holds the result against an unbroken run."""

import pandas as pd
import pytest
from conftest import last, run, site_files, write_schema
from hubs import Watcher, until
from servers import distance

FILES = site_files("hospitals")[:3]
FIRST = ["Identify", "Outline", "GetExecutor", "Propose"]
OF_A_ROUND = ["CreateValue", "CreateCall", "CreateSelection", "Keep"]
MASKS = [f"Mask{phase}" for phase in range(5)]


class Killer:
    """Acts once in each of the phases, at one site. With `spares`, at most once in a round."""

    def __init__(self, phases, act, spares=False):
        self.left, self.act, self.spares = list(phases), act, spares
        self.is_training, self.may_act, self.has_just_acted = False, True, False

    def answered(self, site, phase):
        self.is_training |= phase == "Propose"
        self.may_act |= (site, phase) == ("north", "Keep") and not self.has_just_acted
        self.has_just_acted &= site != "north"

    def __call__(self, site, phase):
        is_due = phase in FIRST or (self.is_training and self.may_act)
        if site != "north" or phase not in self.left or not is_due:
            return False
        self.left.remove(phase)
        self.may_act, self.has_just_acted = not self.spares or phase in FIRST, True
        self.act()
        return True

    def once_answered(self, site, phase):
        self.answered(site, phase)
        return self(site, phase)


@pytest.mark.long
@pytest.mark.parametrize("answer_is_lost", [False, True])
def test_a_masked_run_goes_on_when_the_hub_is_killed(hubs, tmp_path, answer_is_lost):
    hub = hubs()
    hub.join(FILES, "--label=ill")
    train = ["train", "--algorithm=scaffold", "--rounds=2", "--secure-aggregation", "--out"]
    run(*train, tmp_path / "whole", *hub.flag)
    killer = Killer([*FIRST, *OF_A_ROUND, *MASKS], hub.restart)
    hooks = (
        {"after": killer.once_answered}
        if answer_is_lost
        else {"before": killer, "after": killer.answered}
    )
    run(*train, tmp_path / "broken", *Watcher(hub, **hooks).flag)
    assert killer.left == [] and distance(tmp_path / "whole", tmp_path / "broken") == 0


@pytest.mark.long
@pytest.mark.parametrize("masks", [["--secure-aggregation"], []], ids=["masked", "plain"])
def test_a_run_goes_on_when_a_site_is_killed(hubs, tmp_path, masks):
    hub = hubs()
    north = hub.join(FILES, "--label=ill")[1]
    train = ["train", "--algorithm=scaffold", "--rounds=10", *masks, "--out"]
    run(*train, tmp_path / "whole", *hub.flag)
    killer = Killer([*FIRST, *OF_A_ROUND, *(MASKS if masks else ["Compute"])], north.restart, True)
    run(*train, tmp_path / "broken", *Watcher(hub, killer, killer.answered).flag)
    assert killer.left == [] and distance(tmp_path / "whole", tmp_path / "broken") == 0
    run("site", "log", "--state", north.state)


def test_a_private_run_stops_when_a_site_is_killed_and_resumes(hubs, tmp_path):
    hub = hubs()
    north = hub.join(FILES[:2], "--label=ill", confirms=False)[1]
    schema = write_schema(tmp_path / "schema.json", age=(0, 100), ill=["no", "yes"])
    train = ["train", "--privacy-unit=example", "--noise-multiplier=9", "--rounds=2", *schema]
    train += ["--out", tmp_path / "run"]
    killer = Killer(["Compute"], north.restart)
    run(*train, *Watcher(hub, killer, killer.answered).flag, status=1)
    resumed = last(*train, *hub.flag, "--resume")
    # The round that was lost has been paid for, by the run and at the site.
    assert resumed["round"] == 2 and resumed["epsilon"] > last(*train[:-2], *hub.flag)["epsilon"]


def test_a_call_that_is_sent_again_spends_no_more_privacy(hubs, tmp_path):
    hub = hubs()
    schema = write_schema(tmp_path / "schema.json", age=(0, 100), ill=["no", "yes"])
    sites = hub.join(FILES[:2], "--label=ill", *schema, "--max-epsilon=5", confirms=False)
    killer = Killer(["CreateCall", "Compute"], hub.restart)
    watcher = Watcher(hub, after=killer.once_answered)
    spent = last("train", *watcher.flag, "--privacy-unit=example", "--epsilon=2", "--rounds=2")
    assert killer.left == []
    for site in sites:
        assert len(pd.read_csv(site.state / "ledger.csv", skiprows=1, header=None)) == 2
        assert site.status()["epsilon_spent"] == pytest.approx(spent["epsilon"])
        assert site.status()["epsilon_left"] == pytest.approx(5 - spent["epsilon"])
        assert site.owner("log")[-1]["epsilon_spent"] == pytest.approx(spent["epsilon"])


def test_either_side_may_be_killed_while_a_site_joins_or_a_job_waits(hubs):
    hub = hubs()
    (invitation,) = hub.invite("east")
    hub.kill()
    site = hub.serve(FILES[0], invitation)
    site.says("cannot reach the hub")
    site.kill()
    site.start()
    hub.restart()
    site.says("Connected")
    command = hub.command("analyze", "count", "--where=age>55", "--json")
    request = site.waiting()
    hub.restart()
    site.restart()
    site.says("Connected")
    assert site.waiting() == request
    site.owner("approve", request["id"])
    assert f'"result":{len(pd.read_csv(FILES[0]).query("age > 55"))},' in command.ends(0)


@pytest.mark.long
def test_masked_rounds_go_on_while_sites_drop_out(hubs, tmp_path):
    hub = hubs()
    files = site_files("hospitals")
    west = hub.join(files, "--label=ill")[3]

    def before(*call):
        if call == ("west", "Mask2") and ("west", "Propose") in watcher.calls:
            west.kill()

    watcher = Watcher(hub, before)
    train = ["train", "--algorithm=fedavg", "--rounds=3", "--secure-aggregation", "--min-sites=3"]
    done = run(*train, *watcher.flag, "--json")
    assert "site 'west'" in done.stderr and '"round":3' in done.stdout
    until(lambda: not hub.status()["sites"][3]["connected"])
    mean = last("analyze", "mean", "--column=weight", *train[-2:], *hub.flag)["result"]
    assert mean == pytest.approx(pd.concat(map(pd.read_csv, files[:3]))["weight"].mean())
