"""`hansa site`: what an owner is shown, what a decision does, and the log."""

import hashlib
import json
import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from conftest import last, lines, refused, run, site_files
from frozen import Frozen
from servers import distance, workers

FILES = site_files("hospitals")
OLDER = ["analyze", "mean", "--column=weight", "--group-by=ill", "--where=age>50"]
TRICK = "\x1b[2J\nRequest 0, approved</td><script>alert(1)</script>\u202e"


def owner(server, *words):
    return lines("site", *words, "--state", server.folder)


def shown(server, *words, status=0):
    done = run("site", *words, "--state", server.folder, status=status)
    return done.stdout + done.stderr


def test_with_workers_a_job_is_refused_at_once_and_runs_after_approval(network):
    site = network.serve("--data", FILES[0], "--min-rows=5")
    assert owner(site, "requests") == []
    hint = refused(*OLDER, *workers(site))
    refused(*OLDER, *workers(site))
    (request,) = owner(site, "requests")
    assert f"`hansa site approve` or --allow {request['id']}" in hint
    assert request["asks"] == "the mean of 'weight', for each 'ill'"
    assert (
        request["columns"] == ["weight", "ill", "age"] and request["rows"] == "those where 'age>50'"
    )
    assert "at least 5 rows" in request["leaves"] and request["asks"] in shown(site, "requests")
    assert "no request" in shown(site, "approve", request["id"], "0" * 12, status=1)
    assert owner(site, "status")[0]["waiting"] == 1
    owner(site, "approve", request["id"].upper())
    means = pd.read_csv(FILES[0]).query("age > 50").groupby("ill")["weight"].mean()
    assert last(*OLDER, *workers(site))["result"] == pytest.approx(means.to_dict())
    assert owner(site, "requests") == [] != owner(site, "requests", "--all")
    assert "does not offer" in refused(*OLDER[:-1], "--where=age>51", *workers(site))
    owner(site, "deny", request["id"])
    assert "has denied this job" in refused(*OLDER, *workers(site))
    verdicts = [e.get("verdict") or e.get("decision") for e in owner(site, "log")]
    expected = ["waiting", "waiting", "approved", "accepted", "waiting", "denied", "refused"]
    assert [each for each in verdicts if each] == expected


def test_through_a_hub_the_analyst_waits_and_is_told_for_whom(hubs):
    hub = hubs()
    east, north = hub.join(FILES[:2], "--label=ill", confirms=False)
    command = hub.command("train", "--where=age>45", "--rounds=2")
    for name in "east", "north":
        command.says(f"waiting for the owner of site '{name}' to approve")
    request = east.waiting()
    assert "the hub at" in request["who"] and "'linear' to predict 'ill'" in request["asks"]
    assert request["columns"] == ["ill", "age", "marker", "weight", "diagnosis"]
    east.owner("approve", request["id"])
    assert command.process.poll() is None
    assert all(e["event"] != "release" for e in north.owner("log"))
    north.owner("approve", north.waiting()["id"])
    assert "train loss" in command.ends(0)

    command = hub.command(*OLDER)
    east.waiting()
    north.owner("deny", north.waiting()["id"])
    said = command.ends(1)
    assert "'north'" in said and "has denied this job" in said
    said = refused(*OLDER, *hub.flag, "--sites=east", "--deadline=1")
    assert "has not approved the job within --deadline" in said and "does not offer" in said


def test_an_owner_can_ask_to_approve_every_job_and_can_stop_one(network):
    site = network.serve("--data", FILES[0], "--label=ill", "--approve-each")
    fit = ["fit", "glm", "--formula=weight ~ log(age) + `marker`", *workers(site)]
    assert "only with the owner's approval" in refused(*fit)
    (request,) = owner(site, "requests")
    assert request["columns"] == ["weight", "age", "marker"]
    owner(site, "approve", request["id"])
    assert last(*fit)["rows"] == 60

    run("data", *workers(site), status=None)
    (request,) = owner(site, "requests")
    assert request["asks"] == "a description of the columns"
    owner(site, "approve", request["id"])
    assert "diagnosis" in run("data", *workers(site)).stdout
    assert "only with the owner's approval" in refused("train", *workers(site))

    train = ["train", "--algorithm=fedavg", "--rounds=5"]
    digest = re.search(r"--allow (\w+)", refused(*train, *workers(site)))[1]
    owner(site, "approve", digest)

    def deny_in_round_two(method, request):
        if method == "Compute" and sum(m == "Propose" for m, *_ in proxy.calls):
            owner(site, "deny", digest)

    proxy = network.proxy(site, deny_in_round_two)
    assert "has denied this job" in refused(*train, *workers(proxy))


def test_a_job_of_the_log_can_be_stopped_whatever_its_caller_asks_next(network):
    site = network.serve("--data", FILES[0])

    def ask_another_and_deny(method, request):
        if method == "Compute":
            job = re.findall(r"ACCEPTED job (\w+)", shown(site, "log"))[0]
            outline = next(sent for name, sent, _ in proxy.calls if name == "Outline")
            proxy.channel.unary_unary("/hansa.v1.Site/Outline")(
                outline.replace(b"weight", b"marker")
            )
            owner(site, "deny", job)

    proxy = network.proxy(site, ask_another_and_deny)
    assert "has denied" in refused("analyze", "mean", "--column=weight", *workers(proxy))
    assert all(entry.get("what") != "sums" for entry in owner(site, "log"))
    assert "the mean of 'weight'" in shown(site, "requests", "--all")


def test_an_approval_does_not_reach_a_column_that_the_table_gains(network, tmp_path):
    rows = pd.read_csv(FILES[0])
    rows.to_csv(file := tmp_path / "east.csv", index=False)
    site = network.serve("--data", file, "--approve-each")
    jobs = [
        ["analyze", *words, *workers(site)] for words in (["describe"], ["mean", "--column=age"])
    ]
    for job in jobs:
        refused(*job)
        owner(site, "approve", owner(site, "requests")[0]["id"])
        run(*job)
    rows.assign(hiv=["neg", "pos"] * 30).to_csv(file, index=False)
    assert "only with the owner's approval" in refused(*jobs[0])
    assert "hiv" in owner(site, "requests")[0]["columns"]
    assert last(*jobs[1])["result"] == pytest.approx(rows["age"].mean())


def test_an_owner_is_not_asked_about_a_filter_that_could_never_run(network):
    site = network.serve("--data", FILES[0])
    for test in "agee>3", "name=Patient E0001":
        assert "lacks or withholds" in refused("analyze", "count", "--where", test, *workers(site))
    assert owner(site, "requests") == []
    assert "--allow" in refused("analyze", "count", "--where", " AGE >= 3", *workers(site))


@pytest.fixture
def own_code(tmp_path):
    """An algorithm that imports a file, with line ends of every kind."""
    (tmp_path / "step.hansa").write_bytes(b"# a comment\rpub let share = 0.5\r\n")
    source = run("show", "fedavg").stdout.replace(
        "import rounds", 'import rounds\nimport "step.hansa" as own'
    )
    source = source.replace(
        "model.weights - trained.model.weights",
        "own.share * (model.weights - trained.model.weights)",
    )
    (tmp_path / "my.hansa").write_text(source)
    return ["train", "--algorithm", tmp_path / "my.hansa", "--rounds=2", "--features=age,marker"]


def test_the_callers_source_is_shown_and_is_what_runs(network, own_code, tmp_path):
    site = network.serve("--data", FILES[0], "--label=ill", "--test-fraction=0")
    refused(*own_code, *workers(site))
    text = shown(site, "requests")
    assert "  | # a comment\n  | pub let share = 0.5\n" in text and "own.share * (model" in text
    owner(site, "approve", owner(site, "requests")[0]["id"])
    run(*own_code, *workers(site), "--out", tmp_path / "there")
    run(
        *own_code,
        FILES[0],
        "--label=ill",
        "--test-fraction=0",
        "--client-column=@file",
        "--out",
        tmp_path / "here",
    )
    assert distance(tmp_path / "there", tmp_path / "here") < 1e-5

    def show_another(method, request):
        return request.replace(b"share = 0.5", b"share = 0.1")

    other = network.serve("--data", FILES[0], "--label=ill")
    refused(*own_code, *workers(network.proxy(other, show_another)))
    assert "share = 0.1" in shown(other, "requests")
    owner(other, "approve", owner(other, "requests")[0]["id"])
    assert "not those of the source" in refused(*own_code, *workers(other))


def test_shown_source_opens_no_file_of_the_site(network, own_code, tmp_path):
    site = network.serve("--data", FILES[0], "--label=ill")

    def hide_the_import(method, request):
        return request.replace(b"/step.hansa\x1a", b"/stop.hansa\x1a")

    refused(*own_code, *workers(network.proxy(site, hide_the_import)))
    owner(site, "approve", owner(site, "requests")[0]["id"])
    assert "is not among the sources" in refused(*own_code, *workers(site))


@pytest.mark.long
def test_every_kind_of_part_can_be_approved_from_its_source(network, tmp_path):
    site = network.serve("--data", FILES[0], "--label=ill")
    parts = {
        "model": "mlp",
        "task": "classification",
        "aggregator": "mean",
        "client-optimizer": "sgd",
    }
    flags = []
    for flag, name in parts.items():
        (path := tmp_path / f"my_{name}.hansa").write_text(run("show", name).stdout)
        flags.append(f"--{flag}={'clip,' * (name == 'mean')}{path}{':2' * (name == 'mlp')}")
    train = ["train", *flags, "--rounds=1", *workers(site)]
    refused(*train)
    (request,) = owner(site, "requests")
    assert request["parts"].keys() == parts.keys() and len(request["sources"]) == 4
    owner(site, "approve", request["id"])
    assert last(*train)["round"] == 1


def test_code_that_has_no_source_is_shown_as_it_would_run(network, tmp_path):
    site = network.serve("--data", FILES[0], "--label=ill")
    model = Frozen(tmp_path / "frozen", inputs=1, width=3, outputs=2).model
    train = ["train", "--model", model, "--features=age", "--rounds=1", "--out", tmp_path / "run"]
    for words in train, ["eval", tmp_path / "run"]:
        refused(*words, *workers(site))
        (request,) = owner(site, "requests")
        assert "sources" not in request and "matmul" in shown(site, "requests", request["id"])
        owner(site, "approve", request["id"])
        run(*words, *workers(site))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.words += data


def test_a_callers_text_stays_text(network, own_code, tmp_path):
    site = network.serve("--data", FILES[0], "--label=ill")
    with (tmp_path / "my.hansa").open("a") as source:
        source.write("# " + TRICK.replace("\n", "\n# ") + "\n")
    refused(*own_code, *workers(site))
    refused("analyze", "mean", f"--column={TRICK}", f"--where=age={TRICK}", *workers(site))
    assert len(owner(site, "requests")) == 2
    for text in shown(site, "requests"), shown(site, "log"), site.log():
        assert "alert(1)" in text and not re.search("[\x1b\u202e]|^Request 0", text, re.M)
    shown(site, "report", "-o", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert "script" not in page.tags and page.words.count("<script>alert(1)</script>") >= 4
    assert "\u202e" not in page.words and owner(site, "log")[-1]["hash"] in page.words


def test_the_log_has_what_left_and_is_a_chain(network):
    site = network.serve("--data", FILES[0], "--label=ill")
    proxy = network.proxy(site)
    run("train", *workers(proxy), "--rounds=2")
    refused("analyze", "mean", "--column=name", *workers(proxy))
    entries, previous = owner(site, "log"), ""
    digests = [
        hashlib.blake2b(reply, digest_size=32).hexdigest()
        for m, _, reply in proxy.calls
        if m == "Compute"
    ]
    assert [e["digest"] for e in entries if e.get("what") == "sums"] == digests != []
    assert sum(e.get("what") == "columns" for e in entries) == 1
    assert entries[-1]["verdict"] in ("refused", "failed") and "'name'" in entries[-1]["reason"]
    for line in (site.folder / "log.jsonl").read_bytes().splitlines():
        body = line.rpartition(b',"hash":"')[0]
        assert json.loads(line)["previous"] == previous
        previous = hashlib.blake2b(body, digest_size=32).hexdigest()
        assert json.loads(line)["hash"] == previous
    assert b"Patient" not in (site.folder / "log.jsonl").read_bytes()


def test_a_damaged_log_is_noticed_and_stays_so(network, tmp_path):
    site = network.serve("--data", FILES[0])
    count = ["analyze", "count", *workers(site)]
    run(*count)
    path, head = site.folder / "log.jsonl", site.folder / "log.head"
    whole, whole_head = path.read_bytes().splitlines(True), head.read_bytes()
    for damaged, why in [
        ([whole[0], whole[1].replace(b"accepted", b"refused"), *whole[2:]], "line 2 has been"),
        ([whole[0], *whole[2:]], "line 2 does not follow"),
        ([whole[1], whole[0], *whole[2:]], "line 1 does not follow"),
        (whole[:-1], f"has {len(whole) - 1} lines, and had {len(whole)}"),
        ([*whole[:-1], whole[-1][:-20]], f"line {len(whole)} has been"),
        ([], "has 0 lines"),
    ]:
        path.write_bytes(b"".join(damaged))
        head.write_bytes(whole_head)
        assert why in shown(site, "log", status=1)
        run(*count)
        assert "damaged" in shown(site, "log", status=1)
    assert "damaged" in shown(site, "report", "-o", tmp_path / "page.html", status=1)
    assert "The log is damaged" in (tmp_path / "page.html").read_text()
    site.kill()
    site.start()
    assert "is damaged" in site.log()
    for goes_on in lambda: None, lambda: run(*count), lambda: (site.kill(), site.start()):
        for file in path, head:
            file.unlink(missing_ok=True)
        goes_on()
        assert "damaged" in shown(site, "log", status=1)


def test_nothing_leaves_that_cannot_be_logged(network):
    site = network.serve("--data", FILES[0])
    (site.folder / "log.jsonl").unlink()
    (site.folder / "log.jsonl").mkdir()
    said = refused("analyze", "count", *workers(site))
    assert "cannot write its log" in said and str(site.folder) not in said


def test_a_job_is_approved_by_its_digest_before_it_comes(network):
    first, second = network.sites([FILES[0]] * 2, "--min-rows=5")
    refused(*OLDER, *workers(first))
    owner(second, "approve", owner(first, "requests")[0]["job"].upper())
    means = pd.read_csv(FILES[0]).query("age > 50").groupby("ill")["weight"].mean()
    assert last(*OLDER, *workers(second))["result"] == pytest.approx(means.to_dict())
    assert [each["decision"] for each in owner(second, "requests", "--all")] == ["approved"]
    assert "approved" in shown(second, "requests", "--all")
