"""Labels with as many classes as a language model or a recommender has."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import hansa

pytestmark = pytest.mark.filterwarnings("error")
OPTIONS = {"rounds": 1, "steps": 1, "batch_size": 4, "progress": False}


def test_fifty_thousand_classes_train_resume_score_predict_and_export(tmp_path):
    x = np.random.default_rng(0).normal(size=(50_000, 2)).astype("f")
    y = np.arange(50_000)[::-1]
    few = x[:5], y[:5]
    options = {**OPTIONS, "task": "classification", "test": few, "out": tmp_path / "run"}
    hansa.train(x, y, partition="iid:2", **options)
    run = hansa.train(x, y, partition="iid:2", **{**options, "rounds": 2}, resume=True)
    weights = run.model.weights
    logs = log_softmax(few[0] @ weights["kernel"].T + weights["bias"], axis=1)
    loss = -logs[range(5), few[1]].mean()
    assert run.history[1]["test_loss"] == pytest.approx(loss, rel=1e-5)
    assert run.model.evaluate(*few)["loss"] == pytest.approx(loss, rel=1e-5)
    assert run.model.predict(few[0]).tolist() == logs.argmax(1).tolist()
    assert np.allclose(run.model.predict_proba(x[:1]), np.exp(logs[:1]), rtol=1e-4)
    run.model.export(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size > weights["kernel"].nbytes
    assert "49999" in (run.folder / "report.html").read_text()


def test_a_table_may_have_more_classes_than_a_programs_list_has_parts():
    count = 200_001
    frame = pd.DataFrame({"x": np.arange(count) % 7, "item": [f"i{i}" for i in range(count)]})
    options = {**OPTIONS, "label": "item", "partition": "iid:2", "test_fraction": 0}
    first, _ = hansa.command("train", frame, **options)
    assert first["train_loss"] == pytest.approx(np.log(count), rel=1e-2)


@pytest.mark.parametrize("step", [1, -1])
def test_a_task_in_python_may_hand_back_its_classes_or_change_them(step):
    class Task:
        inputs = {"x": "features"}  # noqa: RUF012
        labels = {"y": "class"}  # noqa: RUF012

        def create(self, data):
            names = data["classes"]
            names[:] = names[::step]
            return {
                "outputs": len(names),
                "names": names,
                "loss": lambda outputs, y: hansa.softmax_cross_entropy(outputs, y),
                "predict": lambda outputs: {"probabilities": hansa.softmax(outputs)},
            }

    x, y = np.ones((1200, 1)), np.arange(1200)
    run = hansa.train(x, y, task=Task(), partition="iid:2", test_fraction=0, **OPTIONS)
    assert run.model.classes.tolist() == y[::step].tolist()
