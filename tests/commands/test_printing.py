"""`print` in a program: what it shows, how often, and where it shows nothing."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from conftest import refused, run, write_schema
from servers import distance, workers

MODEL = """import layers
pub fn create(example, outputs) {
  let shown = layers.fixed(fn(x) { SHOWN })
  layers.model(example, layers.chain([layers.dense(2), shown, layers.dense(outputs)]))
}"""
TABLE = ["--client-column", "site", "--label", "outcome", "--drop", "score"]


@pytest.fixture
def call(tmp_path):
    def run_source(source, *words):
        (tmp_path / "main.hansa").write_text(source)
        done = run("run", tmp_path / "main.hansa", *words)
        return json.loads(done.stdout), done.stderr.splitlines()

    return run_source


def model(folder, shown='print(x, "hidden")'):
    path = folder / f"model{len(shown)}.hansa"
    path.write_text(MODEL.replace("SHOWN", shown))
    return ["--model", path]


@pytest.mark.parametrize(
    "flags", [[], ["--executor", "reference"], ["--executor", "layered"], ["--max-fanout", 2]]
)
def test_each_client_and_the_server_show_values_that_nothing_uses(call, flags):
    source = """pub fn main(xs: {int32}@CLIENTS) {
      let total = federated_sum(xs)
      print(federated_map(fn(x, total) { total - x }, (xs, federated_broadcast(total))), "rest")
      let _ = federated_map(fn(total) { print(2 * total) }, total)
      total
    }"""
    result, shown = call(source, "--arg", "[1, 2, 4]", *flags)
    expected = [f"client {i}: rest = int32 {rest}" for i, rest in enumerate([6, 5, 3])]
    assert (result, sorted(shown)) == (7, [*expected, "int32 14"])


def test_values_of_each_kind_are_written_out_and_large_ones_shortened(call):
    source = """pub fn main() {
      print((a = [0.5, nan, -infinity], b = ("two", true), c = zeros([0, 3])), "all")
      print(cast(1.5, float16))
      print(reshape(iota(1000), [10, 100]))
      length(range(print(3)))
    }"""
    assert call(source) == (
        3,
        [
            'all = (a = float32[3] [0.5, nan, -inf], b = (str "two", bool true), '
            "c = float32[0,3] [])",
            "float16 1.5",
            "int32[10,100] [[0, 1, 2, ..., 97, 98, 99], ..., [900, 901, 902, ..., 997, 998, 999]]",
            "int32 3",
        ],
    )


def test_a_gradient_passes_through_and_its_way_back_shows_nothing_again(call):
    source = """pub fn main(w: float32, steps: float32*) {
      grad(fn(w) {
        let last = for step in steps with x = w { print(x * step, "loop") }
        if last > 0 { print(last * w, "branch") } else { print(last, "other") }
      })(w)
    }"""
    shown = ["loop = float32 10", "loop = float32 30", "branch = float32 150"]
    assert call(source, "--arg", "[5, [2, 3]]") == (2 * 5 * 2 * 3, shown)


def test_a_programs_own_print_comes_first_and_a_sequence_is_refused(call, tmp_path):
    assert call("fn print(x) { x + 1 }\npub fn main() { print(1) }") == (2, [])
    (tmp_path / "bad.hansa").write_text("pub fn main(x: float32*) { print(x) }")
    assert "a tensor or a struct of tensors" in refused("check", tmp_path / "bad.hansa")


def test_a_training_names_the_round_and_the_client_and_its_model_can_be_used(table, tmp_path):
    flags = [table, *TABLE, "--rounds", 2, "--batch-size", 100, "--eval-every", 0]
    done = run("train", *flags, *model(tmp_path), "--out", tmp_path / "shown")
    places = re.findall(r"(?m)^(.*): hidden = float32\[\d+,2\] \[\[", done.stderr)
    expected = [f"round {r}, client '{c}'" for r in (1, 2) for c in ("north", "south", "west")]
    assert Counter(places) == Counter([*expected, "test after round 2"])
    run("train", *flags, *model(tmp_path, "x"), "--out", tmp_path / "plain")
    assert np.isclose(distance(tmp_path / "shown", tmp_path / "plain"), 0, atol=1e-6)
    assert "hidden = float32[" in run("predict", tmp_path / "shown", table).stderr
    assert "hidden" not in run("export", tmp_path / "shown", "-o", tmp_path / "m.onnx").stderr


def test_a_private_training_may_print(table, tmp_path):
    flags = ["--noise-multiplier", 1, "--clip", 1, "--delta", 1e-5, "--rounds", 1]
    flags += write_schema(tmp_path / "public.json", age=(20, 80), outcome=["well", "ill"])
    flags += ["--client-column", "site", "--label", "outcome", *model(tmp_path)]
    assert "round 1, client 'north': hidden" in run("train", table, *flags).stderr


def test_nothing_is_shown_at_a_worker_or_a_site(network, clinics, table, tmp_path):
    worker = network.serve()
    flags = ["--label", "outcome", "--drop", "score"]
    sites = network.trusting_sites(clinics[:2], *flags)
    for data, servers in ([table, *TABLE], [worker]), ([], sites):
        said = run("train", *data, *model(tmp_path), "--rounds", 1, *workers(*servers)).stderr
        assert "`print` shows nothing at a site" in said
        assert "hidden =" not in said + "".join(server.log() for server in servers)


def test_a_budget_refuses_what_could_fail_on_a_row_though_it_only_prints(network, table, tmp_path):
    schema = write_schema(tmp_path / "public.json", age=(20, 80), outcome=["well", "ill"])
    flags = ["--label=outcome", *schema, "--max-epsilon=9", "--trust-coordinator"]
    words = ["train", *workers(network.serve("--data", table, *flags)), "--rounds=1"]
    words += ["--noise-multiplier=5", "--privacy-unit=example", "--clip=1", "--sampling-rate=0.5"]
    run(*words, *model(tmp_path))
    probe = "print(gather(iota(1), cast(x, int32)))"
    loop = f"let _ = for _ in unstack(iota(1)) with none = () {{ {probe}\n none }}\n x"
    assert "gather could fail on some rows" in refused(*words, *model(tmp_path, loop))


def test_a_personal_test_names_each_client(table, tmp_path):
    flags = [table, *TABLE, "--rounds=1", "--algorithm=ditto", "--clients-per-round=1"]
    said = run("train", *flags, *model(tmp_path)).stderr
    tested = re.findall(r"(?m)^.*test.*client '(.*)': hidden", said)
    assert set(tested) == {"north", "south", "west"}
