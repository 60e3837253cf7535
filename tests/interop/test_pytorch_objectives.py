"""A user's own loss and metrics, and the forms of data that a module takes."""

import copy
import math
import os
import signal
import time

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torch_steps import ONE_CLIENT, Wired, compare_natively

import hansa

QUIET = {"progress": False, "rounds": 2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_loss_takes_any_outputs_and_columns_and_the_modules_weights(tmp_path):
    def loss_of(net):
        def loss(outputs, batch):
            error = (outputs["mean"] - batch["y"]).square() * (-outputs["log_variance"]).exp()
            return (
                batch["weight"] * (error + outputs["log_variance"])
                + net.a.weight.norm()
                + batch["x"][:, 0]
            )

        return loss

    net = Wired(
        lambda m, x: dict(zip(["mean", "log_variance"], m.a(x).T, strict=True)), a=nn.Linear(4, 2)
    )
    columns = {"x": torch.randn(9, 4), "y": 3 + torch.randn(9), "weight": torch.rand(9)}
    theirs = copy.deepcopy(net)
    loss_of(theirs)(theirs(columns["x"]), columns).mean().backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    metrics = {"error": lambda outputs, batch: (outputs["mean"] - batch["y"]).abs()}
    options = ONE_CLIENT | {"test_fraction": None, "test": columns, "out": tmp_path / "run"}
    run = hansa.train({"only": columns}, model=net, loss=loss_of(net), metrics=metrics, **options)
    torch.testing.assert_close(net.a.weight, theirs.a.weight)

    outputs, batch = net(columns["x"]), columns
    expected = {
        "loss": loss_of(net)(outputs, batch).mean().item(),
        "error": metrics["error"](outputs, batch).mean().item(),
    }
    saved = hansa.load_run(tmp_path / "run").model
    for scores in (
        saved.evaluate(columns),
        {name: run.history[-1][f"test_{name}"] for name in expected},
    ):
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(saved.predict(columns["x"]), outputs["mean"].detach(), atol=1e-6)
    saved.export(tmp_path / "net.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(
        None, {"x": columns["x"].numpy()}
    )
    np.testing.assert_allclose(found, outputs["mean"].detach(), atol=1e-6)


def test_an_autoencoder_needs_no_label():
    net = nn.Sequential(nn.Linear(4, 2), nn.Linear(2, 4))
    compare_natively(
        net, {"x": torch.randn(9, 4)}, loss=lambda y, batch: (y - batch["x"]) ** 2, size=4
    )


def test_one_of_pytorchs_losses_takes_the_label():
    columns = {"x": torch.randn(9, 4), "y": torch.randn(9, 2, 3)}
    net = nn.Sequential(nn.Linear(4, 6), nn.Unflatten(1, (2, 3)))
    compare_natively(
        net, columns, loss=nn.L1Loss(), reference=lambda y, batch: F.l1_loss(y, batch["y"])
    )
    compare_natively(net, columns, reference=lambda y, batch: F.mse_loss(y, batch["y"]))


@pytest.mark.parametrize(
    "label", [[1, 5, 2] * 4, list(np.linspace(900, 1000, 12))], ids=["whole", "real"]
)
@pytest.mark.filterwarnings("ignore:the trained module takes standardised")
def test_a_loss_and_a_metric_get_a_tables_label_as_it_is(label):
    frame = pd.DataFrame({"age": np.sin(np.arange(12)), "stay": label})
    metrics = {"stay": lambda _, batch: batch.y}
    options = ONE_CLIENT | {
        "label": "stay",
        "test": frame,
        "test_fraction": None,
        "partition": "iid:1",
        "metrics": metrics,
    }
    net = nn.Linear(1, 1)
    first = net.bias.item()
    run = hansa.train(frame, model=net, loss=lambda y, batch: y[:, 0] * batch.y, **options)
    assert net.bias.item() == pytest.approx(first - 0.1 * np.mean(label), rel=1e-5)
    assert run.history[-1]["test_stay"] == pytest.approx(np.mean(label))


@pytest.mark.filterwarnings("ignore:the trained module")
def test_metrics_join_those_of_the_usual_task():
    x = torch.randn(40, 4)
    metrics = {"top_two": lambda y, batch: (y.topk(2).indices == batch.y[:, None]).any(1)}
    y, net = torch.arange(40) % 4, nn.Linear(4, 4)
    last = hansa.train(
        x, y, model=net, metrics=metrics, test=(x, y), partition="iid:2", **QUIET
    ).history[-1]
    assert last["test_top_two"] == pytest.approx(
        (net(x).argsort(1)[:, 2:] == y[:, None]).sum() / 40
    )
    assert last["test_accuracy"] == pytest.approx((net(x).argmax(1) == y).sum() / 40)

    y, metrics = 50 + 9 * x[:, 0], {"mae": lambda y, batch: (y[:, 0] - batch.y).abs()}
    run = hansa.train(
        x, y, model=nn.Linear(4, 1), metrics=metrics, test=(x, y), partition="iid:2", **QUIET
    )
    assert run.history[-1]["test_mae"] == pytest.approx(
        np.abs(run.model.predict(x) - y.numpy()).mean(), rel=1e-4
    )


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(9, 3), nn.Embedding(9, 3)

    def forward(self, user, item):
        return (self.users(user) * self.items(item % 9)).sum(1)


class Dicts(Dataset):
    def __init__(self, user, item, y):
        self.rows = [{"item": b, "user": a, "y": c} for a, b, c in zip(user, item, y, strict=True)]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        return self.rows[at]


FORMS = {
    "tuple": lambda *columns: columns,
    "pair": lambda user, item, y: ({"user": user, "item": item}, y),
    "frame": lambda user, item, y: pd.DataFrame({"y": y, "item": item, "user": user}),
    "tensors": TensorDataset,
    "dicts": Dicts,
    "loader": lambda *columns: DataLoader(TensorDataset(*columns), 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_named_inputs_is_the_same_data(form):
    # Float32 could not hold these ids.
    columns = torch.randint(9, (8,)), 2**40 + torch.randint(9, (8,)), torch.arange(8) % 2
    net = Pairs()
    theirs = copy.deepcopy(net)
    F.binary_cross_entropy_with_logits(theirs(*columns[:2]), columns[2].float()).backward()
    torch.optim.SGD(theirs.parameters(), 0.1).step()
    clients = {
        "a": FORMS[form](*(x[:5] for x in columns)),
        "b": FORMS[form](*(x[5:] for x in columns)),
    }
    run = hansa.train(clients, model=net, **ONE_CLIENT)
    torch.testing.assert_close(net.state_dict(), theirs.state_dict())
    assert run.model.evaluate(clients)["clients"].keys() == {"a", "b"}


def test_a_dataset_serves_the_librarys_models_too():
    x, y = torch.randn(30, 4), torch.arange(30) % 3
    runs = [hansa.train([each], model="mlp:4", **QUIET) for each in (TensorDataset(x, y), (x, y))]
    np.testing.assert_equal(runs[0].model.weights, runs[1].model.weights)


def test_a_module_may_have_many_more_classes_than_the_data_shows():
    y = torch.randint(30000, (12,))
    run = compare_natively(net := nn.Linear(4, 30000), {"x": (x := torch.randn(12, 4)), "y": y})
    assert run.model.predict(x).tolist() == net(x).argmax(1).tolist()


def test_whole_numbers_are_counts_to_a_module_with_one_output():
    x = torch.randn(60, 4)
    with pytest.warns(hansa.HansaWarning, match="standardised labels"):
        run = hansa.train(
            x, torch.arange(60) % 5, model=nn.Linear(4, 1), partition="iid:2", **QUIET
        )
    assert math.isfinite(run.history[-1]["test_rmse"])


class Jittered(TensorDataset):
    def __getitem__(self, at):
        x, y = super().__getitem__(at)
        return x + torch.randn(4), y


def test_mistakes_are_told():
    x, y, net = torch.randn(8, 4), torch.arange(8) % 2, nn.Linear(4, 1)
    with pytest.warns(hansa.HansaWarning, match="reads it only once"):
        hansa.train([Jittered(x, y)], model=net, **QUIET)
    mistakes = {
        "pairs each row with every other": {"loss": lambda outputs, batch: outputs - batch.y},
        "must give a tensor, not NoneType": {"loss": lambda outputs, batch: None},
        "no column 'label'; it has x, y": {"loss": lambda outputs, batch: batch["label"]},
        "cannot be called 'loss'": {"metrics": {"loss": min}},
        "is for a model that is a torch.nn.Module": {"loss": min, "model": "linear"},
        "cannot be one of PyTorch's": {"client_optimizer": torch.optim.AdamW},
        "depends on the other rows": {
            "loss": lambda outputs, batch: outputs.log_softmax(0),
            **{"privacy_unit": "example", "epsilon": 1},
        },
        "needs LoRA adapters": {"freeze_lora_a": True},
    }
    for message, options in mistakes.items():
        with pytest.raises((hansa.HansaError, KeyError), match=message):
            hansa.train([(x, y)], **{"model": net, **QUIET, **options})
    with pytest.raises(hansa.UsageError, match="all are 0 or 1"):
        hansa.train([(x, F.one_hot(y).float())], model=nn.Linear(4, 2))
    with pytest.raises(hansa.DataError, match="pad or crop"):
        hansa.train([Dicts([torch.zeros(1), torch.zeros(2)], y[:2], y[:2])], model=Pairs())


@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.BCEWithLogitsLoss()])
def test_a_loss_object_is_given_labels_in_the_shape_of_one_output(loss):
    columns = {"x": torch.randn(8, 4), "y": torch.arange(8) % 2}

    def reference(outputs, batch):
        return loss(outputs[:, 0], batch["y"].float())

    compare_natively(nn.Linear(4, 1), columns, loss=loss, reference=reference)


def test_numbers_that_float32_cannot_hold_are_named():
    columns = {"x": torch.randn(8, 4), "time": np.arange(8) + 1.7e9}
    with pytest.warns(hansa.HansaWarning, match="time has numbers over 16,777,216"):
        hansa.train([columns], model=nn.Linear(4, 1), loss=lambda y, _: y.square(), **QUIET)


def test_ctrl_c_stops_an_import():
    def loss(outputs, batch):
        if torch.compiler.is_exporting():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)
        return outputs.sum(1)

    net, usual = nn.Linear(4, 1), len
    with pytest.raises(KeyboardInterrupt) as caught:
        hansa.train([(torch.randn(8, 4), torch.zeros(8))], model=net, loss=loss, **QUIET)
    assert "loss" in [entry.name for entry in caught.traceback]
    assert len is usual and type(net.weight) is nn.Parameter
