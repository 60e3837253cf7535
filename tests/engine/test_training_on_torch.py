"""The library's algorithms, tasks and models train alike on both engines."""

import re

import pytest
import torch
from clients import uneven_clients
from conftest import ROOT, run, write_schema, write_table

import hansa

pytestmark = pytest.mark.filterwarnings("ignore::hansa.HansaWarning")
CATALOGUE = re.findall(r"^(\S+) +(Algorithm|Aggregator|Optimizer)", run("show").stdout, re.M)
FIVE_ROUNDS = {"rounds": 5, "progress": False}
NO_TIME = {"seconds": 0}
OF_CLIENTS = {"batch_size": 4, "clients_per_round": 7}


def names(kind):
    return [name for name, own in CATALOGUE if own == kind]


def assert_alike(data, device, tolerance=1e-4, **options):
    options = FIVE_ROUNDS | options
    native = hansa.train(*data, engine="native", **options)
    other = hansa.train(*data, engine="torch", device=device, **options)
    assert (native.engine, other.engine, other.engine.device[:3]) == ("native", "torch", device[:3])
    for ours, theirs in zip(other.history, native.history, strict=True):
        assert ours | NO_TIME == pytest.approx(theirs | NO_TIME, abs=tolerance, rel=tolerance)
    return other, native


@pytest.mark.parametrize("algorithm", names("Algorithm"))
def test_every_algorithm(algorithm, device):
    data, options = uneven_clients(), {"model": "mlp:5", **OF_CLIENTS}
    if algorithm in ("k-means", "lbfgs"):
        options = {}
    assert_alike(data, device, algorithm=algorithm, **options)


@pytest.mark.parametrize("aggregator", names("Aggregator"))
def test_every_aggregator(aggregator):
    assert_alike(uneven_clients(), "cpu", 1e-3, aggregator=aggregator, **OF_CLIENTS)


@pytest.mark.parametrize("optimizer", names("Optimizer"))
def test_every_optimizer(optimizer, device):
    options = {"client_optimizer": optimizer, "client_lr": 0.01, "client_clip": 1}
    assert_alike(uneven_clients(), device, 1e-3, epochs=2, **options, **OF_CLIENTS)


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 7, "client_momentum": 0.9},
        {"dropout_rate": 0.3, "straggler_rate": 0.5},
        {"fine_tune": True, "class_weight": "balanced"},
        {"secure_aggregation": True},
        {"max_fanout": 3},
        {"subrounds": 2},
        {"noise_multiplier": 0.5, "noise_seed": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_ways_to_train(options, device):
    assert_alike(uneven_clients(), device, algorithm="fedavg", **options, **OF_CLIENTS)


def test_examples_are_clipped_and_the_noise_is_hansas(device, tmp_path):
    private = {"privacy_unit": "example", "noise_multiplier": 1, "clip": 0.1, "model": "mlp:5"}
    private |= {"sampling_rate": 0.4, "steps": 3}
    private["schema"] = write_schema(tmp_path / "schema.json", label=["0", "1", "2"])[1]
    seeded, _ = assert_alike(uneven_clients(), device, noise_seed=3, **private)
    # With no seed it is secret, so PyTorch's own seed does not repeat it. Small noise would
    # now and then round a weight to the same float32 twice.
    private["noise_multiplier"] = 10000
    found = []
    for _ in range(2):
        torch.manual_seed(0)
        options = {"engine": "torch", "device": device, "rounds": 1, "progress": False}
        found.append(hansa.train(*uneven_clients(), **private, **options).model.weights)
    assert all((found[0][name] != found[1][name]).all() for name in seeded.model.weights)


@pytest.mark.parametrize("model", ["cnn", "lenet", "resnet"])
def test_models_of_images(model, device):
    data = uneven_clients((16, 16, 1), 3)
    assert_alike(data, device, 1e-3, model=model, batch_size=8, client_lr=0.01, steps=2, rounds=1)


def test_trees(device):
    assert_alike(uneven_clients(count=8), device, model="trees", set={"depth": 2}, rounds=2)


@pytest.mark.parametrize(
    "options",
    [
        {"task": "regression", "label": "a"},
        {"task": "multi-regression", "label": "a,b"},
        {"task": "quantile", "label": "a"},
        {"task": "poisson", "label": "count"},
        {"task": "multi-label", "label": "yes,no"},
        {"task": "cox", "label": "count,yes", "batch_size": None},
        {"text": "text", "sequence_length": 6, "model": "lstm:4,6", "steps": 1, "drop": None},
    ],
    ids=lambda options: options.get("task", "text"),
)
def test_every_task(options, device, tmp_path):
    x, y, client = uneven_clients(count=5)
    columns = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "count": 1 + y + client % 2}
    columns |= {"yes": x[:, 3] > 0, "no": x[:, 4] > 0, "text": ["abcabd"[at:] * 3 for at in y]}
    table = write_table(tmp_path / "rows.csv", site=client, **columns)
    options = {"client_column": "site", "batch_size": 8, "drop": "text", "rounds": 3} | options
    assert_alike([table], device, algorithm="fedavg", **options)


def test_an_edited_copy_of_an_algorithm(device, tmp_path):
    source = next((ROOT / "library").rglob("fedprox.hansa")).read_text()
    (edited := tmp_path / "mine.hansa").write_text(source.replace("mu * ", "mu * 50 * "))
    assert edited.read_text() != source
    assert_alike(uneven_clients(), device, algorithm=edited, **OF_CLIENTS)


def test_bfloat16_is_near_float32(device):
    options = {"model": "mlp:16", "device": device, "engine": "torch", **OF_CLIENTS, **FIVE_ROUNDS}
    wide, narrow = (
        hansa.train(*uneven_clients(), precision=each, **options)
        for each in ("float32", "bfloat16")
    )
    assert repr(narrow.engine).endswith(" in bfloat16")
    assert 0 < abs(wide.history[-1]["test_loss"] - narrow.history[-1]["test_loss"]) < 0.02
