"""Custom placements on the command line, and wherever a command can run."""

import json

import numpy as np
import pytest
from conftest import ROOT, last, refused, run
from servers import status_of, workers
from wire import Executor, array, channel_to, field, placed, read_array

HOSPITALS = ROOT / "examples/hospitals.hansa"
CENSUS = """pub fn main(x: {int32}@CLIENTS) {
  federated_sum(federated_sum(federated_broadcast(x, CLIENTS.DEVICES)))
}"""


def program(folder, source):
    (folder / "program.hansa").write_text(source)
    return folder / "program.hansa"


def test_the_example_with_each_executor_and_from_a_file(tmp_path):
    random = np.random.default_rng(1)
    run("compile", HOSPITALS, "-o", tmp_path / "hospitals.pb")
    for words in (
        [HOSPITALS, "--threads=2"],
        [HOSPITALS, "--executor=reference"],
        [tmp_path / "hospitals.pb", "--executor=layered", "--max-fanout=2", "--subrounds=2"],
    ):
        readings = [random.normal(70, 9, size).tolist() for size in random.integers(1, 6, 4)]
        found = last("run", *words, "--arg", json.dumps(readings))["result"]
        assert found["by_hospital"] == pytest.approx(list(map(np.mean, readings)))
        assert found["overall"] == pytest.approx(np.concatenate(readings).mean())
        for offsets, own in zip(found["offsets"], readings, strict=True):
            assert offsets == pytest.approx(own - np.mean(own), abs=1e-4)


def test_a_flag_gives_the_size_that_no_argument_shows(tmp_path):
    words = ["run", program(tmp_path, CENSUS), "--arg=[1,10]"]
    assert last(*words, "--cardinality", "CLIENTS.DEVICES=3")["result"] == 33
    assert last(*words, "--cardinality", "CLIENTS.DEVICES=[2, 5]")["result"] == 52
    assert "--cardinality CLIENTS.DEVICES=3" in refused(*words)
    assert "CLIENTS has 2 members, but" in refused(*words, "--cardinality=CLIENTS.DEVICES=[2]")
    assert "at most 1000000000" in refused(*words, "--cardinality=CLIENTS.DEVICES=999999999")
    for text, message in [
        ("CLIENTS.DEVICE=3", "where the function has no value"),
        ("CLIENTS=2", "not a custom placement"),
        ("devices=2", "in capitals"),
        *((f"CLIENTS.DEVICES{end}", "cannot read") for end in ("", "=", "=1,2", "=[1,]", "=2x")),
    ]:
        assert message in refused(*words, "--cardinality", text, status=2)
    twice = ["--cardinality=CLIENTS.DEVICES=1"] * 2
    assert "two cardinalities" in refused(*words, *twice, status=2)


def test_a_number_of_clients_that_disagrees_is_an_error(tmp_path):
    words = ["run", ROOT / "examples/spread.hansa", "--arg=[[1], [3]]"]
    assert last(*words, "--num-clients=2")["result"] == {"mean": 2, "deviation": 1}
    for count in (0, 1, 3):
        done = run(*words, "--num-clients", count, status=1)
        assert f"the argument has 2 clients, but --num-clients is {count}" in done.stderr
        assert done.stdout == ""
    source = program(tmp_path, "pub fn main() { federated_sum(federated_value(1, CLIENTS.X)) }")
    words = ["run", source, "--cardinality=CLIENTS.X=[4,5]"]
    assert run(*words).stdout == "[4,5]\n"
    assert "--cardinality has 2 clients, but --num-clients is 3" in refused(
        *words, "--num-clients=3"
    )


def test_so_is_one_that_disagrees_with_the_cohorts(tmp_path):
    (tmp_path / "cohorts").write_text("0,1\n1,2\n0,1,2\n")
    words = ["train", "synthetic:3", "--eval-every=0", "--cohorts", tmp_path / "cohorts"]
    run(*words, "--rounds=2", "--clients-per-round=2")
    message = refused(*words, "--rounds=3", "--clients-per-round=2")
    assert "a cohort of 3 for round 3, but --clients-per-round is 2" in message


def test_a_print_says_which_device(tmp_path):
    source = program(tmp_path, 'pub fn main(x: {int32}@WARDS.BEDS) { print(x, "x") }')
    done = run("run", source, "--arg=[[], [7, 8]]")
    assert done.stderr == "WARDS 1, BEDS 0: x = int32 7\nWARDS 1, BEDS 1: x = int32 8\n"


def test_the_audit_and_the_sizes_claim_nothing():
    assert "flows" not in last("check", HOSPITALS)
    assert "no stages to list" in run("check", HOSPITALS).stdout
    assert "cannot be cut into stages" in refused("check", HOSPITALS, "--dot")
    assert "custom placement" in refused("run", HOSPITALS, "--arg=[[1]]", "--sizes", status=2)


def test_workers_are_left_idle(network, tmp_path):
    words = ["run", program(tmp_path, CENSUS), "--arg=[1,10]", "--cardinality=CLIENTS.DEVICES=3"]
    done = run(*words, *workers(network.serve()))
    assert done.stdout == "33\n"
    assert "runs in this process alone" in done.stderr


def test_a_worker_that_is_sent_one_runs_it_and_a_site_refuses(network, clinics, tmp_path):
    source = "pub fn main(x: {int32}@CLIENTS.DEVICES) { federated_sum(federated_sum(x)) }"
    run("compile", program(tmp_path, source), "-o", tmp_path / "program.pb")
    devices = placed([field(6, array(np.array(x, "<i4"))) for x in (3, 4)], "DEVICES")
    kind = field(1, field(2, field(1, "CLIENTS.DEVICES"))) + field(3, field(4, field(1, 3)))

    def call(server):
        executor = Executor(channel_to(server.address), 1)
        argument = executor.value(field(5, field(1, kind) + field(2, devices)))
        function = executor.function((tmp_path / "program.pb").read_bytes())
        return read_array(executor.compute(executor.call(function, argument))[5][2][6])

    assert call(network.serve()) == 7
    site = network.serve("--data", clinics[0], "--trust-coordinator")
    assert "only CLIENTS and SERVER" in status_of(lambda: call(site))[1]


def test_no_privacy_check_is_passed_through_one(tmp_path):
    source = run("show", "fedsgd").stdout.replace(
        "federated_broadcast(state.round)",
        "federated_max(federated_broadcast(state.round, CLIENTS.DEVICES))",
    )
    words = ["train", "synthetic:5", "--rounds=1", "--algorithm", program(tmp_path, source)]
    assert "only CLIENTS and SERVER" in refused(*words, "--noise-multiplier=1")
    assert "how many participants CLIENTS.DEVICES has" in refused(*words)
