"""A NaN names its round, its client, and the operation that made it."""

import numpy as np
import pytest
from conftest import refused, run, save_arrays
from servers import workers

# The layer is on line 3. Only the last feature of 'north' is below zero, and only in one row.
MODEL = """import layers
pub fn create(example, outputs) {
  let odd = layers.plain(fn(key, x) { (gain = ones([2])) }, fn(w, x) { BODY })
  layers.model(example, layers.chain([odd, layers.dense(outputs)]))
}"""
NAMES = ["east", "north", "south", "west"]
MASKED = "x * w.gain + [-infinity, 0]"


@pytest.fixture
def words(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, (32, 2)).astype("f")
    x[14, 1] = -1
    arrays = {"x": x, "y": np.arange(32) % 2, "client": np.repeat(NAMES, 8)}
    data = save_arrays(tmp_path / "data", **arrays)

    def for_layer(body):
        (tmp_path / "my.hansa").write_text(MODEL.replace("BODY", body))
        flags = ["--model", tmp_path / "my.hansa", "--batch-size=2", "--test-fraction=0"]
        return ["train", data, *flags]

    return for_layer


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "log(x * w.gain)",
            "a NaN came from `log` in the forward pass, at @, near the weight '0.g",
        ),
        (
            "select(x > 0, sqrt(x * w.gain), 0)",
            "a NaN came from `sqrt` in the forward pass, at @",
        ),
        (
            "sqrt(relu(x) * w.gain)",
            "an infinity came from the gradient of `sqrt` in the backward pass, at @",
        ),
        # Neither the mask nor the side that is not chosen is at fault.
        (
            f"softmax({MASKED}) + select(x > 9, log(-x), exp(-100 * x))",
            "an infinity came from `exp` in the forward pass, at @",
        ),
        (
            f"softmax({MASKED} + exp(-100 * x))",
            "an infinity came from `exp` in the forward pass, at @",
        ),
        (
            f"softmax(select(x > 0, {MASKED}, -infinity))",
            "a NaN came from `softmax` in the forward pass, at @",
        ),
    ],
)
def test_a_warning_names_the_client_and_what_made_its_nan(words, tmp_path, body, cause):
    said = run(*words(body), "--rounds=1").stderr
    opening = "round 1 left out 1 client(s) whose update was not finite: client 'north', where "
    assert opening + cause.replace("@", f"{tmp_path}/my.hansa:3") in said


def test_the_search_changes_nothing_of_the_run(words, tmp_path):
    """A run explains only its first three bad rounds, so a resumed one explains more of them."""
    flags = [*words("log(print(x) * w.gain)"), "--algorithm=scaffold"]
    whole = run(*flags, "--rounds=6", "--out", tmp_path / "whole").stderr
    run(*flags, "--rounds=3", "--out", tmp_path / "parts")
    later = run("train", "--resume", "--rounds=6", "--out", tmp_path / "parts").stderr
    assert [said.count("client 'north', where") for said in (whole, later)] == [3, 3]
    assert whole.count("round 1, client 'north': ") == 4
    first, second = (tmp_path / name / "model.safetensors" for name in ("whole", "parts"))
    assert first.read_bytes() == second.read_bytes()


def test_a_library_model_that_diverges_names_its_clients_and_a_weight(tmp_path):
    x, y = np.full((14, 2), 1e30, "f"), np.arange(14) + 0.5
    data = save_arrays(tmp_path / "data", x=x, y=y, client=np.arange(14) // 2)
    flags = ["--model=mlp:8", "--test-fraction=0", "--rounds=9", "--epochs=2"]
    error = refused("train", data, *flags).split("error: ")[1]
    assert "in round 3: clients '0', '1', '2', '3', '4' and 2 more; in the first, an inf" in error
    assert "layers.hansa:" in error
    assert " the weight '1." in error


def test_a_test_loss_and_the_servers_step_are_located(words, tmp_path):
    flags = [*words("sqrt(abs(x) * w.gain + 0 * log(x + 2))")[:-1], "--rounds=1"]
    test = save_arrays(tmp_path / "test", x=np.float32([[1, 1], [1, -3]]), y=np.arange(2))
    error = refused(*flags, "--test", test)
    assert "test loss became NaN in round 1: a NaN came from `log`, at " in error
    flags = [*words("1000 * x * w.gain"), "--rounds=1", "--server-lr=3e38"]
    assert "the server's step has left an infinity in the weight '0.gain'" in refused(*flags)


def test_sites_tell_no_more_than_a_count(words, network, clinics):
    flags = words("log(slice(x, 1, 0, 2) * w.gain)")[2:4]
    sites = network.trusting_sites(clinics[:2], "--label=outcome")
    said = refused("train", *workers(*sites), *flags, "--rounds=3")
    assert "whose update was not finite\n" in said
    assert "NaN or infinite in round 3\n" in said
