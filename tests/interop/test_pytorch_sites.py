"""Modules and adapters at sites that `hansa.serve` runs, against a simulation of the same rows."""

import re

import numpy as np
import pytest
import torch
from conftest import BUILD, ROOT, run, run_python
from python_sites import PRELUDE, PythonSites
from safetensors.numpy import save_file
from servers import status_of
from site_models import LENGTH, Recommender, adapted, loss, ratings, texts, tokenizer
from wire import Executor, channel_to

import hansa
from hansa.errors import HansaError, ProgramError

SITES = """
import torch
from site_models import *
words = {"tokenizer": tokenizer(), "sequence_length": LENGTH}
start("east", texts(1), **words, model=adapted(), max_memory=64)
start("shy", texts(1), **words, model=adapted())
start("west", texts(2, 36), **words)
start("thrifty", texts(1), **words, max_epsilon=50)
start("other", texts(1), **words | {"tokenizer": tokenizer("zyxwvutsrqponmlkjihgfedcba")})
start("north", ratings(1))
columns = map(torch.from_numpy, ratings(2).values())
start("south", torch.utils.data.TensorDataset(*columns), model=Recommender())
start("careful", ratings(1) | {"item": np.arange(40) * 1000 - 7}, max_epsilon=50)
start("uneven", [*texts(1), "a" * LENGTH], **words)
"""
NAMES = "east", "shy", "west", "thrifty", "other", "north", "south", "careful", "uneven"
PLAIN = {"algorithm": "fedavg", "client_lr": 0.1, "test_fraction": 0, "rounds": 2}
PRIVATE = PLAIN | {"noise_multiplier": 2, "clip": 1}
BY_EXAMPLE = PRIVATE | {"privacy_unit": "example", "steps": 2, "sampling_rate": 0.2}
del BY_EXAMPLE["test_fraction"]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    if not (BUILD / "libhansa-grpc.so").exists():
        pytest.skip("the gRPC module is not built")
    started = PythonSites(tmp_path_factory.mktemp("sites"), SITES, *NAMES)
    yield started
    started.kill()


def tune(*data, **options):
    words = {"tokenizer": tokenizer(), "sequence_length": LENGTH, "progress": False}
    return hansa.train(*data, model=adapted(), **words | options)


def recommend(*data, **options):
    example = {} if data else {"example": ratings(0, 2)}
    return hansa.train(
        *data, model=Recommender(), loss=loss, **{"progress": False} | example | options
    )


KINDS = {
    "lora": (tune, {"east": texts(1), "west": texts(2, 36)}),
    "module": (recommend, {"north": ratings(1), "south": ratings(2)}),
}


def distance(first, second):
    a, b = first.model.weights, second.model.weights
    assert a.keys() == b.keys()
    return max(np.abs(a[name] - b[name]).max() for name in a)


@pytest.mark.parametrize("kind", KINDS)
def test_sites_train_resume_and_score_as_a_simulation_does(sites, kind, tmp_path):
    train, data = KINDS[kind]
    there, whole = sites.at(*data), train(data, **PLAIN)
    first = sites.approved(data, lambda: train(**there, **PLAIN | {"rounds": 1}, out=tmp_path))
    assert not first.withheld and distance(first, whole) > 1e-3
    run = train(**there, **PLAIN, out=tmp_path, resume=True)
    assert distance(run, whole) < 1e-5
    scores = sites.approved(
        data, lambda: run.model.evaluate(workers=there["workers"], all_rows=True)
    )
    with pytest.warns(match="trained on all these rows"):
        assert scores["loss"] == pytest.approx(whole.model.evaluate(data)["loss"], rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_masked_sums_weigh_each_site_as_plain_ones_do(sites, kind):
    train, data = KINDS[kind]
    whole, masked = train(data, **PLAIN), PLAIN | {"secure_aggregation": True}
    assert distance(train(data, **masked), whole) < 1e-4
    assert distance(sites.approved(data, lambda: train(**sites.at(*data), **masked)), whole) < 1e-4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [PRIVATE, BY_EXAMPLE], ids=["client", "example"])
def test_both_units_of_privacy_need_no_schema(sites, kind, options):
    train, data = KINDS[kind]
    here = train(data, **options)
    there = sites.at(*data) | options | {"secure_aggregation": True}
    run = sites.approved(data, lambda: train(**there))
    assert 0 < run.history[-1]["epsilon"] == pytest.approx(here.history[-1]["epsilon"])
    assert "train_loss" not in run.history[-1]


@pytest.mark.parametrize("kind", KINDS)
def test_moving_indices_into_range_changes_no_gradient(sites, kind):
    train, data = KINDS[kind]
    exact = BY_EXAMPLE | {"noise_multiplier": 0, "sampling_rate": 1, "test_fraction": 0}
    run = sites.approved(data, lambda: train(**sites.at(*data), **exact))
    assert distance(run, train(data, **exact)) < 1e-5


@pytest.mark.parametrize(("name", "train"), [("thrifty", tune), ("careful", recommend)])
def test_a_budget_is_charged_and_no_index_can_fail(sites, name, train):
    """Nearly every item at the second site lies outside the module's table."""
    run = sites.approved([name], lambda: train(**sites.at(name), **BY_EXAMPLE))
    (status,) = sites.owner(name, "status")
    assert status["epsilon_spent"] == pytest.approx(run.history[-1]["epsilon"], rel=1e-3)
    with pytest.raises(HansaError, match="has a budget"):
        train(**sites.at(name), **PLAIN)


def test_the_owner_is_told_of_the_texts_and_the_analyst_of_lost_tokens(sites):
    def job():
        return tune(**sites.at("uneven"), **PLAIN)

    with pytest.raises(HansaError, match="approve"):
        job()
    shown = run("site", "requests", "--state", sites.folder / "uneven").stdout
    assert "all the data that the site offers" in shown
    trained = sites.approved(["uneven"], job)
    assert "the ends of the longest texts" in trained.withheld[0]
    assert trained.history[0]["examples"] == sum(len(text) - 1 for text in texts(1)) + 11


def test_a_site_that_has_the_base_is_not_sent_it(sites, network):
    class Address:
        def __init__(self, name):
            self.address = sites.addresses[name]

    proxies = [network.proxy(Address(name)) for name in ("east", "west")]
    there = {"workers": [proxy.address for proxy in proxies], **PLAIN, "seed": 7}
    sites.approved(["east", "west"], lambda: tune(**there))
    east, west = (sum(len(x) for name, x, _ in p.calls if name == "Provide") for p in proxies)
    large = sum(
        x.nbytes for x in adapted().parameters() if x.nbytes >= 2**14 and not x.requires_grad
    )
    assert east < 2000 and large < west < large + 4000


def test_another_tokenizer_or_length_is_refused(sites):
    with pytest.raises(
        HansaError, match=r"(?s)'other'.*length of 16 and the tokenizer.*same tokenizer"
    ):
        tune(**sites.at("east", "other"), **PLAIN)
    with pytest.raises(HansaError, match=r"sequence length of 8 .* has a sequence length of 16"):
        tune(**sites.at("east"), **PLAIN, sequence_length=8)
    with pytest.raises(HansaError, match="name no tokenizer"):
        tune(**sites.at("north"), **PLAIN)
    with pytest.raises(HansaError, match="same tokenizer"):
        tune({"here": texts(1)}, **PLAIN).model.evaluate(workers=sites.addresses["other"])


def test_a_job_has_the_same_digest_in_another_process(sites):
    options = sites.at("west") | PLAIN | {"seed": 3}
    code = f"""
from test_pytorch_sites import tune
try: tune(**{options!r})
except hansa.errors.HansaError as error: print(error)
"""
    theirs = run_python("-c", PRELUDE.format(tests=str(ROOT / "tests")) + code).stdout
    with pytest.raises(HansaError, match=re.search(r"\b[0-9a-f]{64}\b", theirs)[0]):
        tune(**options)
    sites.owner("west", "deny", sites.owner("west", "requests")[0]["id"])


def test_a_module_that_needs_python_is_refused_before_an_owner_is_asked(sites):
    class Branch(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    module = Recommender()
    module.mix = torch.nn.Sequential(module.mix, Branch())
    with pytest.raises(ProgramError, match=r"never sent to sites.*mix\.1"):
        hansa.train(model=module, loss=loss, example=ratings(0, 2), **sites.at("north"))
    assert not [x for x in sites.owner("north", "requests") if "id" in x]


def test_a_digest_gives_no_one_a_sites_base(sites, tmp_path):
    weight = adapted().base_model.model.model.layers[0].mlp.up_proj.weight.numpy()
    save_file({"w": weight}, tmp_path / "base.safetensors")
    (tmp_path / "f.hansa").write_text('pub fn f() { parameters("base.safetensors").w }')
    run("compile", tmp_path / "f.hansa", "-o", tmp_path / "f.pb")
    program = (tmp_path / "f.pb").read_bytes()
    caller = Executor(channel_to(sites.addresses["shy"]), 1)
    assert "has not sent" in status_of(lambda: caller.function(program))[1]
    sites.approved(["shy"], lambda: tune(**sites.at("shy"), **PLAIN))
    function = caller.function(program)
    assert "only the stages" in status_of(lambda: caller.compute(caller.call(function)))[1]
    assert "never gives out a program" in status_of(lambda: caller.compute(function))[1]
