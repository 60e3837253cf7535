"""Joining a hub: invitations, rosters, certificates, proxies, and callers that misbehave."""

import base64
import hashlib
import json
import re
import shlex
import shutil
import stat
import threading
from urllib.parse import unquote_to_bytes

import grpc
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from conftest import ROOT, last, refused, run, shared, site_files
from hubs import HUB, VERSION, Process, Relay, listening_ports, readdress, until
from servers import enrol, free_ports, status_of, workers
from wire import channel_to, field

FILES = site_files("hospitals")
MEAN = ["analyze", "mean", "--column=weight"]
MASKED = [*MEAN, "--secure-aggregation"]


def mean_of(files):
    return pytest.approx(pd.concat(map(pd.read_csv, files))["weight"].mean())


@pytest.mark.long
def test_sites_that_listen_on_nothing_give_the_pooled_masked_fit(hubs, tmp_path):
    hub = hubs()
    sites = hub.join(FILES, "--label=ill", "--require-secure-aggregation")
    words = ["--formula=ill ~ age + marker", "--family=binomial", "--secure-aggregation"]
    fit = last("fit", "glm", *hub.flag, *words, "--out", tmp_path / "fit")
    rows = pd.concat(map(pd.read_csv, FILES)).eval("ill = ill == 'yes'").astype({"ill": int})
    expected = smf.logit("ill ~ age + marker", rows).fit(disp=0)
    assert [each["estimate"] for each in fit["coefficients"]] == pytest.approx([*expected.params])
    assert last("eval", tmp_path / "fit", *hub.flag, "--secure-aggregation")["auc"] > 0.9
    assert "demands secure aggregation" in refused(*MEAN, *hub.flag)
    assert [listening_ports(site.process.pid) for site in sites] == [[]] * 4
    assert listening_ports(hub.process.pid) == [int(hub.address.rsplit(":")[-1])]
    for path in [*hub.folder.rglob("*"), *sites[0].state.rglob("*")]:
        if path.is_dir() or any(word in path.read_bytes() for word in (b"PRIVATE KEY", b'"token"')):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert "PRIVATE KEY" not in (hub.folder / "invitations/east.json").read_text()
    assert (sites[0].state / "hub/key.pem").read_text() not in json.dumps(hub.registry())


@pytest.mark.long
def test_the_manuals_four_hospitals(network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = sorted(shared("data/heart-disease").glob("*.data"))
    for file in files:
        (tmp_path / file.name).symlink_to(file)
    page = (ROOT / "docs/hub.md").read_text().split("## Four hospitals")[1].split("\n## ")[0]
    page = page.replace(":10443", f":{free_ports(1)[0]}").replace("\\\n", "")
    start, invite, serve, confirm, fit = re.findall(r"(?m)^\$ hansa (.*)", page)
    names = [file.name.split(".")[1] for file in files]

    def background(name, command):
        network.started.append(Process(tmp_path / f"{name}.log", *shlex.split(command)))
        return network.started[-1]

    background("hub", start).says("Listening")
    run(*invite.split())
    sites = [background(name, re.sub(r"\bva\b", name, serve)) for name in names]
    for site in sites:
        site.says("the roster has 4 sites")
    (code,) = {re.findall(r"Its code is ([\w-]+)", site.log())[-1] for site in sites}
    for name in names:
        run(*re.sub(r"\S+ --state va", f"{code} --state {name}", confirm).split())
    fitted = last(*shlex.split(fit))
    assert "--secure-aggregation" in fit
    assert [listening_ports(site.process.pid) for site in sites] == [[]] * 4
    rows = pd.concat(pd.read_csv(file, header=None, na_values="?") for file in files)
    expected = smf.ols("rate ~ age", rows.rename(columns={7: "rate", 0: "age"})).fit()
    # Two sites lack one heart rate, and each leaves out up to ten more rows, at random, to hide it.
    assert 0 <= expected.nobs - fitted["rows"] <= 20
    assert fitted["coefficients"][1]["estimate"] == pytest.approx(expected.params["age"], abs=0.06)


def test_an_invitation_works_once_and_for_a_time(hubs, tmp_path):
    hub = hubs()
    (invitation,) = hub.invite("east")
    assert "no column 'il'" in hub.serve(FILES[0], invitation, "--label=il").ends(1)
    # As it may come out of a mailbox.
    mailed = tmp_path / "east.json"
    mailed.write_bytes(b"\xef\xbb\xbf" + invitation.read_bytes().replace(b"\n", b"\r\n"))
    site = hub.serve(FILES[0], mailed)
    site.says("Connected")
    assert "has already been used" in hub.serve(FILES[1], invitation, name="thief").ends(1)
    assert "already running" in refused(*site.later)
    # It was killed before it could save its certificate.
    site.kill()
    (site.state / "hub/membership.json").unlink()
    site.start()
    site.says("Connected")
    assert last(*MEAN, *hub.flag)["result"] == mean_of(FILES[:1])

    (expired,) = hub.invite("north", "--days=0")
    assert "the invitation expired at 2" in hub.serve(FILES[1], expired).ends(1)
    first = shutil.copy(hub.invite("south")[0], tmp_path / "first.json")
    hub.invite("south")
    assert "replaced, withdrawn" in hub.serve(FILES[2], first).ends(1)
    assert "'south' is invited but has not joined" in run(*MEAN, *hub.flag).stderr
    run("hub", hub.folder, "--remove=south")
    assert "withdrawn" in hub.serve(FILES[2], hub.folder / "invitations/south.json").ends(1)
    mailed.write_text(invitation.read_text()[:200])
    assert "just as it was sent" in hub.serve(FILES[0], mailed, name="cut").ends(1)
    for name in "../x", "a,b", "", "x\x1b[2J", "EAST":
        assert run("invite", hub.folder, name, status=2).stdout == ""
    assert [each["name"] for each in hub.status()["sites"]] == ["east"]


def test_a_site_from_another_hub_is_told_so(hubs):
    first, second = hubs(), hubs()
    (site,) = first.join(FILES[:1], confirms=False)
    stray = readdress(first.invite("north")[0], second.address)
    said = second.serve(FILES[1], stray).ends(1)
    assert "its certificate is from another authority" in said and "another hub" in said
    site.kill()
    assert "a site of another hub" in refused(*site.later, "--join", second.invite("east")[0])
    readdress(site.state / "hub/membership.json", second.address)
    site.restart()
    site.says("another hub")
    assert not site.status()["connected"] and "another authority" in site.status()["problem"]
    # One that trusts the second hub gets no further.
    own = json.loads((site.state / "hub/membership.json").read_text())["certificate"]
    pems = second.registry()["authority"], (site.state / "hub/key.pem").read_text(), own
    credentials = grpc.ssl_channel_credentials(*(pem.encode() for pem in pems))
    poll = channel_to(second.address, credentials).unary_unary(HUB + "Poll")
    assert "may be from another hub" in status_of(lambda: poll(VERSION))[1]
    assert second.status()["sites"] == []


def code_of(roster):
    """As docs/protocol.md describes it."""
    texts = ["hansa roster 1", *(site[key] for site in roster for key in ("name", "key"))]
    digest = hashlib.blake2b(b"".join(text.encode() + b"\0" for text in texts), digest_size=32)
    alphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
    return "".join("-" if i % 5 == 4 else alphabet[digest.digest()[i] % 32] for i in range(29))


def test_no_masked_sum_is_given_to_a_roster_that_is_not_confirmed(hubs):
    hub = hubs()
    sites = hub.join(FILES[:3], confirms=False)
    assert "has not confirmed the roster" in refused(*MASKED, *hub.flag)
    assert last(*MEAN, *hub.flag)["result"] == mean_of(FILES[:3])
    status = until(lambda: (s := sites[0].status()) and len(s["roster"]) == 3 and s)
    code = status["roster_code"]
    assert code == code_of(status["roster"]) and not status["confirmed"]
    for wrong in code[:-1], code + "0", code[:-1] + ("0" if code[-1] != "0" else "2"):
        assert "nothing is confirmed" in refused(
            "site", "confirm", wrong, "--state", sites[0].state
        )
    sites[0].owner("confirm", *code.lower().replace("0", "o").replace("1", "l").split("-"))
    assert sites[0].status()["confirmed"]
    assert "site 'north'" in refused(*MASKED, *hub.flag)
    hub.confirm()
    assert last(*MASKED, *hub.flag)["result"] == mean_of(FILES[:3])

    hub.join(FILES[3:], confirms=False)
    until(lambda: all(site.status()["roster_code"] != code for site in hub.sites))
    assert "roster has changed" in refused(*MASKED, *hub.flag, "--sites=east,north,south")
    assert "nothing is confirmed" in refused("site", "confirm", code, "--state", sites[0].state)
    hub.confirm()
    assert last(*MASKED, *hub.flag)["result"] == mean_of(FILES)
    masked = [e for e in sites[0].owner("log") if e.get("masked")]
    confirmed = [e["entry"] for e in sites[0].owner("log") if e["event"] == "confirm"]
    assert masked and min(e["entry"] for e in masked) > confirmed[0]


def test_a_hub_that_lies_about_a_key_cannot_get_one_code_everywhere(hubs):
    hub = hubs()
    east, north = hub.join(FILES[:2])
    code, registry = east.status()["roster_code"], hub.registry()
    registry["sites"]["north"]["key"] = "ab" * 32
    (hub.folder / "next").write_text(json.dumps(registry))
    (hub.folder / "next").replace(hub.folder / "hub.json")
    until(lambda: east.status()["roster_code"] != code)
    north.says("lacks this site's key")
    assert "roster_code" not in north.status()
    assert "gives no masked sum" in refused(*MASKED, *hub.flag)


def test_the_hub_shows_who_is_connected_and_removes_a_site(hubs):
    hub = hubs()
    east, north, south = hub.join(FILES[:3])
    north.kill()
    until(lambda: [s["connected"] for s in hub.status()["sites"]] == [True, False, True])
    assert not north.status()["connected"] and east.status()["connected"]
    assert "site 'north': it is not connected" in refused(*MEAN, *hub.flag, "--deadline=0.3")
    for words in "--min-sites=2", "--sites=east, south":
        assert last(*MEAN, *hub.flag, words)["result"] == mean_of(FILES[:3:2])
    assert "no site 'west'" in refused(*MEAN, *hub.flag, "--sites=west", status=2)
    assert "already running" in refused("hub", hub.folder)
    command = hub.command(*MEAN, "--sites=south", "--where=age>50")
    south.waiting()
    run("hub", hub.folder, "--remove=south")
    assert "the hub has removed it" in command.ends(1)
    assert "has removed this site" in south.ends(1)
    assert "has removed this site" in south.status()["problem"]
    until(lambda: len(east.status()["roster"]) == 2 and not east.status()["confirmed"])
    hub.kill()
    assert not hub.status()["running"]
    until(lambda: "cannot reach" in east.status().get("problem", ""))


def test_a_later_start_keeps_the_limits_of_the_first(hubs):
    hub = hubs()
    (site,) = hub.join(FILES[:1], "--min-rows=25", "--drop=marker", confirms=False)

    def limits_after(*words):
        site.restart(*words)
        site.says("Connected")
        return site.status()["min_rows"], set(site.status()["kept"]) & {"marker", "age"}

    assert limits_after() == (25, {"marker"})
    assert "withholds" in refused("analyze", "mean", "--column=marker", *hub.flag)
    assert limits_after("--join", *hub.invite("east")) == (25, {"marker"})
    site.restart("--join", *hub.invite("east", "--days=0"))
    site.ends(1)
    assert limits_after("--min-rows=20", "--drop=age") == (20, {"marker", "age"})
    assert limits_after("--forget-flags", "--trust-coordinator") == (0, set())
    assert limits_after("--min-rows=15") == (15, set())


@pytest.mark.long
def test_a_certificate_is_renewed_and_an_expired_one_is_named(hubs):
    hub = hubs(f"--certificate-days={4 / 86400}")
    east, north = hub.join(FILES[:2])
    north.kill()
    code = east.status()["roster_code"]
    until(lambda: east.log().count("has renewed") >= 3)
    assert last(*MEAN, *hub.flag, "--sites=east")["result"] == mean_of(FILES[:1])
    assert "certificate expired at" in refused(*north.later)
    poll = hub.channel(north).unary_unary(HUB + "Poll")
    assert "certificate expired at" in status_of(lambda: poll(VERSION))[1]
    # Its key is the same, so the owners have nothing new to confirm.
    north.restart("--join", hub.invite("north")[0])
    north.says("Connected")
    assert last(*MASKED, *hub.flag)["result"] == mean_of(FILES[:2])
    assert north.status()["roster_code"] == code


def test_the_certificates_of_a_site_that_listens_are_named_too(network, tmp_path):
    for authority in "ours", "theirs":
        run("certs", "authority", tmp_path / authority)
    site, caller = (enrol(tmp_path / name, tmp_path / "ours") for name in ("site", "caller"))
    run("certs", "pin", tmp_path / "site", "--coordinator", caller)
    run("certs", "pin", tmp_path / "caller", "--site", caller)
    server = network.serve("--data", FILES[0], "--tls", tmp_path / "site")
    ask = [*MEAN, *workers(server), "--tls", tmp_path / "caller", "--deadline=1"]
    assert f"key {site}, which is not pinned" in refused(*ask)
    run("certs", "pin", tmp_path / "caller", "--site", site)
    run("certs", "sign", tmp_path / "caller", "--authority", tmp_path / "ours", "--days=9")
    assert "expires at" in run(*ask[:-1]).stderr
    assert "the coordinator 'caller'" in run("site", "log", "--state", server.folder).stdout
    run("certs", "sign", tmp_path / "caller", "--authority", tmp_path / "theirs")
    assert "its certificate is from another authority" in refused(*ask)
    shutil.copy(tmp_path / "ours/ca.pem", tmp_path / "caller")
    assert "the certificate is from another authority" in refused(*ask)


@pytest.mark.parametrize(
    ("variable", "login"),
    [("HTTPS_PROXY", "ann:secret"), ("https_proxy", "ann%40clinic:secret@1#%2f%zz%")],
)
def test_a_site_dials_through_the_proxy_that_the_environment_names(hubs, variable, login):
    # Nothing resolves this name: the proxy takes every tunnel to the hub.
    hub = hubs("--address=hub.invalid:443")
    proxy = Relay(hub.address, is_proxy=True)
    hub.others.append(proxy)
    env = {variable: f"http://{login}@{proxy.address}/"}
    east, north = hub.invite("east", "north")
    site = hub.serve(FILES[0], east, env=env)
    direct = {**env, "NO_PROXY": "example.org, 127.0.0.1"}
    hub.serve(FILES[1], readdress(north, hub.address), env=direct).says("Connected")
    site.says("Connected")
    assert last(*MEAN, *hub.flag)["result"] == mean_of(FILES[:2])
    assert {asked.split()[1] for asked in proxy.asked} == {"hub.invalid:443"}
    assert base64.b64encode(unquote_to_bytes(login)).decode() in proxy.asked[0]
    proxy.cut()
    assert last(*MEAN, *hub.flag)["result"] == mean_of(FILES[:2])
    assert "secret" not in site.log()
    site.env[variable] = f"socks5://{proxy.address}"
    site.restart()
    assert "http://HOST:PORT" in site.ends(1)


def test_versions_that_cannot_work_together_say_so(hubs):
    hub = hubs()
    (site,) = hub.join(FILES[:1], confirms=False)
    later = field(1, field(1, 2) + field(2, "9.1")) + field(2, "a field with a new type")
    for channel, method in (hub.channel(site), "Poll"), (hub.channel(), "Relay"):
        code, message = status_of(lambda c=channel, m=method: c.unary_unary(HUB + m)(later))
        assert code == "UNIMPLEMENTED" and "cannot work with Hansa '9.1'" in message
    identify = hub.channel().unary_unary("/hansa.v1.Site/Identify")
    assert "this is a hub" in status_of(lambda: identify(b""))[1]
    (invitation,) = hub.invite("north")
    invitation.write_text(json.dumps({**json.loads(invitation.read_text()), "format_version": 2}))
    assert "format version 2" in hub.serve(FILES[1], invitation).ends(1)


def test_only_the_hubs_own_coordinator_sends_jobs(hubs):
    hub = hubs()
    east, _ = hub.join(FILES[:2], confirms=False)
    call = VERSION + field(2, "north") + field(4, 1) + field(7, "/hansa.v1.Site/Identify")
    assert b"north" in hub.channel().unary_unary(HUB + "Relay")(call)
    for caller, methods in (east, "Relay Status"), (False, "Relay Status Poll Answer Enrol"):
        for method in methods.split():
            ask = hub.channel(caller).unary_unary(HUB + method)
            assert status_of(lambda ask=ask: ask(call))[0] == "PERMISSION_DENIED"


def test_a_slow_or_flooding_caller_does_not_starve_the_others(hubs):
    hub = hubs()
    *_, rogue = hub.join(FILES[:3], confirms=False)
    rogue.kill()
    done, codes = threading.Event(), set()

    def never_send():
        done.wait()
        yield from ()

    def flood():
        ask = hub.channel(False).unary_unary(HUB + "Enrol")
        while not done.is_set():
            codes.update(call.code().name for call in [ask.future(b"x" * 9999) for _ in range(50)])

    # These are more than a hub that shared its threads out first come, first served, would have.
    stall = hub.channel(rogue).stream_unary(HUB + "Answer")
    stalled = [stall.future(never_send()) for _ in range(600)]
    flooder = threading.Thread(target=flood)
    flooder.start()
    try:
        until(lambda: codes and sum(call.done() for call in stalled) == 600 - 32)
        hub.join(FILES[3:], confirms=False)
        others = "--sites=east,north,west"
        assert last(*MEAN, *hub.flag, others)["result"] == mean_of([*FILES[:2], FILES[3]])
        assert {call.code().name for call in stalled if call.done()} == {"UNAVAILABLE"}
    finally:
        done.set()
        flooder.join()
    assert codes == {"PERMISSION_DENIED"}


def test_a_reports_command_asks_the_same_sites(hubs, tmp_path):
    hub = hubs()
    hub.join(FILES[:2], "--label=ill", confirms=False)
    for words in ["fit", "glm", "--formula=marker ~ age"], ["train", "--rounds=1"]:
        run(*words, *hub.flag, "--sites", FILES[0].stem, "--out", out := tmp_path / words[0])
        shown = re.findall(r"<pre>(hansa .*)</pre>", (out / "report.html").read_text())[-1]
        assert shown.endswith(f" --hub {hub.folder} --sites {FILES[0].stem}")


def test_flags_that_do_not_go_with_a_hub(hubs, tmp_path):
    hub = hubs()
    assert "no site has joined" in refused(*MEAN, *hub.flag)
    assert "not the folder of a hub" in refused(*MEAN, "--hub", tmp_path)
    assert "not the folder of a hub" in refused("invite", tmp_path, "east")
    assert "has other files in it" in refused("hub", tmp_path, "--listen=127.0.0.1:0")
    for words, reason in [
        ([*MEAN, FILES[0], *hub.flag], "leave out DATA"),
        ([*MEAN, *hub.flag, "--workers=127.0.0.1:1"], "do not go together"),
        ([*MEAN, FILES[0], "--sites=east"], "needs --hub"),
        (["serve", "--data", FILES[0], "--join", *hub.invite("east")], "needs --state"),
        (["hub", tmp_path / "new"], "needs --listen"),
    ]:
        assert reason in refused(*words, status=2)
