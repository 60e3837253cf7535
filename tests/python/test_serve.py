"""`hansa.serve`, with data that is only in its memory."""

import numpy as np
import pandas as pd
import pytest
from conftest import site_files
from hubs import until
from python_sites import PythonSites

import hansa
from hansa.errors import HansaError, UsageError

BY_EXAMPLE = {"privacy_unit": "example", "noise_multiplier": 2, "clip": 1, "steps": 2, "rounds": 1}
TEXTS = """
class Letters:
    pad_token_id = 0
    def __call__(self, text, **_):
        return {"input_ids": [ord(x) % 32 for x in text]}
words = {"tokenizer": Letters(), "sequence_length": 4}
"""


@pytest.fixture
def serving(network, tmp_path):
    started = []
    yield lambda code, *names: started.append(PythonSites(tmp_path, code, *names)) or started[-1]
    for each in started:
        each.kill()


class Scale:
    def init(self, key):
        return {"weights": {"w": np.float32(1)}, "statistics": ()}

    def apply(self, weights, statistics, batch, key, training):
        return {"output": weights.w * batch.input_ids[:, :1], "statistics": statistics}


def own_task(inputs, labels):
    def create(data):
        return {"outputs": 1, "loss": lambda outputs, y: outputs[:, 0] ** 2}

    return {"inputs": inputs, "labels": labels, "create": create}


def test_a_frame_is_served_as_its_file_is_until_ctrl_c(serving, network, tmp_path):
    file = site_files("hospitals")[0]
    code = f"import pandas\nserve('east', pandas.read_csv({str(file)!r}), label='ill')\n"
    sites = serving(code + "print('torch' in sys.modules)", "east")
    options = {"features": ["age", "marker"], "test_fraction": 0, "progress": False}
    run = hansa.train(**sites.at("east") | options)
    theirs = hansa.train(workers=network.serve("--data", file, "--label=ill").address, **options)
    np.testing.assert_equal(run.model.weights, theirs.model.weights)

    def count():
        return hansa.analyze("count", where="age>55", **sites.at("east")).result

    assert sites.approved(["east"], count) == (pd.read_csv(file).age > 55).sum()
    assert sites.interrupt() == (0, "False\n")
    assert "The site 'east' has" in sites.log() and "refused: the job has a filter" in sites.log()
    assert not sites.owner("east", "status")[0]["running"]
    patient = str(pd.read_csv(file).marker[0]).encode()
    assert not any(patient in x.read_bytes() for x in (tmp_path / "east").rglob("*") if x.is_file())


def test_arrays_join_a_hub_and_a_worker_has_no_data(serving, hubs, tmp_path):
    hub = hubs()
    (invitation,) = hub.invite("east")
    rows = "x = np.random.default_rng(0).normal(size=(90, 2)); y = (x[:, 0] > 0) * 1\n"
    joining = f"dict(join={str(invitation)!r}, state='east')"
    code = f"threading.Thread(target=hansa.serve, args=(x, y), kwargs={joining}).start()\n"
    sites = serving(rows + code + "hansa.serve(listen='127.0.0.1:0')", "worker")
    until(lambda: hub.status()["sites"] and sites.owner("east", "status")[0]["connected"])
    exec(rows, data := {"np": np})
    options = {"algorithm": "fedavg", "rounds": 2, "test_fraction": 0, "progress": False}
    run = hansa.train(hub=hub.folder, **options)
    here = hansa.train({"east": (data["x"], data["y"])}, **options | sites.at("worker"))
    for name, weights in here.model.weights.items():
        np.testing.assert_allclose(run.model.weights[name], weights, atol=1e-6)


def test_what_a_file_would_have_named_must_be_given(tmp_path):
    x, y = np.zeros((20, 2)), np.arange(20) % 2
    flags = {"listen": "127.0.0.1:0", "insecure": True, "progress": False}
    with pytest.raises(UsageError, match="in memory needs a name="):
        hansa.serve(x, y, **flags, state=tmp_path)
    with pytest.raises(UsageError, match="in memory needs state="):
        hansa.serve(x, y, **flags, name="east", max_epsilon=1)
    with pytest.raises(UsageError, match="one client"):
        hansa.serve({"a": (x, y), "b": (x, y)}, **flags, name="east")
    with pytest.raises(UsageError, match="needs the site's texts"):
        hansa.serve(**flags, tokenizer=len)
    with pytest.raises(UsageError, match=r"torch\.nn\.Module"):
        hansa.serve(x, y, **flags, model="mlp")


def test_a_text_is_one_row_however_long(serving):
    sites = serving(TEXTS + "serve('east', ['many more words than fit'] * 9, **words)", "east")
    task = own_task({"input_ids": "features"}, {"labels": np.int32})
    options = {"task": task, "model": Scale(), **sites.at("east")}
    with pytest.raises(HansaError, match="fewer than 10 rows"):
        sites.approved(["east"], lambda: hansa.train(**options))
    with pytest.raises(HansaError, match="this site has a sequence length of 4 and the tokenizer"):
        hansa.train(tokens="others", **options)


def test_a_budget_reads_arrays_only_in_ways_that_cannot_fail(serving):
    rows = "{'x': np.ones((30, 2)), 'n': np.arange(30) * 9}"
    sites = serving(f"serve('east', {rows}, max_epsilon=1.5, trust_coordinator=True)", "east")

    def train(**labels):
        task = own_task({"x": "features"}, labels)
        return hansa.train(task=task, sampling_rate=0.3, **BY_EXAMPLE, **sites.at("east"))

    # Whether each could be read would tell of the greatest number, with no noise.
    for probe in np.int8, np.bool_, {"encoding": np.int64, "max": 300}, "class":
        with pytest.raises(HansaError, match="only as they are, and not 'n'"):
            train(n=probe)
    spent = train(n=np.int64).history[-1]["epsilon"]
    sites.interrupt()
    sites = serving(
        f"serve('east', {rows}, max_epsilon={spent}*1.1, trust_coordinator=True)", "east"
    )
    with pytest.raises(HansaError, match="past its budget"):
        train(n=np.int64)
