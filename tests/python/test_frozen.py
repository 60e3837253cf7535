"""Arrays and ONNX files as the frozen weights of models and computations in Python."""

import gc
import pickle
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SANITIZED, run_python
from frozen import Frozen
from safetensors.numpy import load_file
from wire import onnx_model

import hansa

OPTIONS = {"batch_size": 1000, "test_fraction": 0, "client_lr": 0.1, "progress": False}


class Closing:
    """The model of frozen.py, which closes over its arrays."""

    def __init__(self, wide, out):
        self.wide, self.out = wide, out

    def init(self, key):
        head = np.zeros((self.out.shape[1], 3), "f")
        return {"weights": {"gain": np.ones(4, "f"), "head": head}, "statistics": ()}

    def apply(self, weights, statistics, batch, key, training):
        hidden = hansa.tanh((batch.x * weights["gain"]) @ self.wide)
        return {"output": hidden @ self.out @ weights["head"], "statistics": statistics}


class Loading:
    """The same, with its frozen part in an ONNX file."""

    def __init__(self, path):
        self.path = path

    def create(self, example, outputs):
        body = hansa.library.load(self.path).create(example, 0)
        base = body.init(()).weights

        def apply(weights, statistics, batch, key, training):
            features = body.apply(base, (), {"x": batch.x * weights["gain"]}, key, training).output
            return {"output": features @ weights["head"], "statistics": statistics}

        width = list(dict(base).values())[-1].shape[1]
        first = {"gain": np.ones(4, "f"), "head": np.zeros((width, outputs), "f")}
        return {"init": lambda key: {"weights": first, "statistics": ()}, "apply": apply}


def write_onnx(frozen):
    steps = ("MatMul", [frozen.wide], {}), ("Tanh", [], {}), ("MatMul", [frozen.out], {})
    path = frozen.model.with_suffix(".onnx")
    path.write_bytes(onnx_model([4], *steps))
    return path


@pytest.mark.parametrize("route", ["arrays", "strided arrays", "onnx"])
def test_a_model_trains_around_them(route, frozen, toy, tmp_path):
    layout = np.asfortranarray if route == "strided arrays" else np.copy
    model = Closing(layout(frozen.wide), layout(frozen.out))
    model = Loading(write_onnx(frozen)) if route == "onnx" else model
    out = tmp_path / "run"
    hansa.train(toy.folder, model=model, rounds=2, out=out, **OPTIONS)
    run = hansa.train(toy.folder, model=model, rounds=3, out=out, resume=True, **OPTIONS)
    expected = frozen.probabilities(frozen.check(out, toy, 3), toy.x)
    assert (out / "model.pb").stat().st_size < frozen.wide.nbytes
    saved = load_file(out / "parameters.safetensors").values()
    assert sorted(x.tobytes() for x in saved) == sorted(
        [frozen.wide.tobytes(), frozen.out.tobytes()]
    )
    shutil.rmtree(frozen.model.parent)
    for each in run, hansa.load_run(out), pickle.loads(pickle.dumps(run)):
        np.testing.assert_allclose(each.model.predict_proba(toy.x), expected, atol=1e-5)


def test_a_run_outlasts_the_arrays_that_it_was_lent(frozen, toy):
    model = Closing(frozen.wide.copy(), frozen.out.copy())
    run = hansa.train(toy.folder, model=model, rounds=2, **OPTIONS)
    expected = frozen.probabilities(frozen.descend(toy.x, toy.y, 2), toy.x)
    model.wide[:] = 0
    np.testing.assert_allclose(run.model.predict_proba(toy.x), expected, atol=1e-5)
    with pytest.raises(hansa.DataError, match="a frozen weight"):
        hansa.train(toy.folder, model=model, rounds=3, out=run.folder, resume=True, **OPTIONS)
    array = weakref.ref(model.out)
    del model
    gc.collect()
    assert array() is None
    np.testing.assert_allclose(run.model.predict_proba(toy.x), expected, atol=1e-5)


def test_an_array_that_changes_while_it_is_traced_is_refused(frozen, toy):
    class Reusing(Closing):
        def apply(self, *arguments):
            self.wide += 1
            return super().apply(*arguments[:5])

    with pytest.raises(hansa.DataError, match="give Hansa a copy"):
        hansa.command("train", toy.folder, model=Reusing(frozen.wide, frozen.out), rounds=1)


def test_a_computation_takes_parameters_only_when_told(frozen, toy, tmp_path):
    copied = frozen.out.copy()

    @hansa.local_computation("float32[?,4]")
    def features(x):
        return x @ hansa.parameter(frozen.wide, "wide") @ copied

    copied[:] = 0
    features.save(tmp_path / "f.pb")
    assert list(load_file(tmp_path / "f.parameters.safetensors")) == ["wide"]
    for each in features, hansa.load(tmp_path / "f.pb"), hansa.deserialize(features.serialize()):
        np.testing.assert_allclose(each(toy.x), toy.x @ frozen.wide @ frozen.out, atol=1e-5)
    with pytest.raises(hansa.DataError, match="'wide', whose bytes are kept apart"):
        hansa.deserialize((tmp_path / "f.pb").read_bytes())
    with pytest.raises(hansa.ProgramError, match="only inside"):
        hansa.parameter(frozen.wide)
    with pytest.raises(hansa.ProgramError, match="not of str"):
        hansa.local_computation(lambda: hansa.parameter(np.array(["a"])))
    with pytest.raises(hansa.ProgramError, match="not empty"):
        hansa.local_computation(lambda: hansa.parameter(frozen.wide, ""))


def test_a_released_run_with_embedded_weights_predicts_and_resumes(toy, tmp_path):
    frozen = Frozen(tmp_path / "frozen", outputs=2)
    out = shutil.copytree(ROOT / "tests/fixtures/saved/1/frozen-run", tmp_path / "run")
    expected = frozen.probabilities(frozen.check(out, toy, 2), toy.x)
    np.testing.assert_allclose(hansa.load_run(out).model.predict_proba(toy.x), expected, atol=1e-5)
    arguments = toy.x, toy.y, toy.owner
    options = {"out": out, "resume": True, **OPTIONS}
    with pytest.raises(hansa.DataError, match="a frozen weight"):
        hansa.train(*arguments, model=Closing(-frozen.wide, frozen.out), rounds=3, **options)
    for rounds in 3, 4:
        hansa.train(*arguments, model=Closing(frozen.wide, frozen.out), rounds=rounds, **options)
        frozen.check(out, toy, rounds)


MEASURE = """
import sys
import numpy as np
import hansa
from test_frozen import OPTIONS, Closing, Loading
route, data, folder = sys.argv[1:]
if route == "onnx":
    model = Loading(f"{folder}/model.onnx")
else:
    model = Closing(np.load(f"{folder}/wide.npy"), np.load(f"{folder}/out.npy"))
hansa.train(data, model=model, rounds=2, threads=4, **OPTIONS).model.predict(data)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("route", ["arrays", "onnx"])
def test_they_are_in_memory_once(route, toy, tmp_path):
    def peak_bytes(frozen):
        folder = write_onnx(frozen).parent
        np.save(folder / "wide.npy", frozen.wide)
        np.save(folder / "out.npy", frozen.out)
        paths = f"import sys; sys.path += {[str(ROOT / 'tests'), str(Path(__file__).parent)]}"
        return int(run_python("-c", paths + MEASURE, route, toy.folder, folder).stdout) * 1024

    large = Frozen(tmp_path / "large", width=4000, outputs=6000)
    extra = peak_bytes(large) - peak_bytes(Frozen(tmp_path / "small", width=4))
    assert extra < 1.4 * large.byte_count
