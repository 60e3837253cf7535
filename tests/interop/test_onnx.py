"""ONNX in against PyTorch's gradients, and ONNX out against ONNX Runtime."""

import csv

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import ROOT, lines, refused, run, save_arrays
from safetensors.numpy import load_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Block(nn.Module):
    def __init__(self, norm, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            norm(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding="same"),
            norm(outputs),
        )
        self.side = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return torch.relu(self.body(x) + self.side(x))


class View(nn.Module):
    def forward(self, x):
        return x.view(x.size(0), -1)


def resnet(norm):
    start = [nn.Conv2d(3, 4, 3, padding=1), norm(4), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    end = [nn.AdaptiveAvgPool2d(1), View(), nn.Linear(8, 3)]
    return [*start, Block(norm, 4, 4, 1), Block(norm, 4, 8, 2), *end]


NETS = {
    "mlp": lambda: [
        nn.Linear(432, 8),
        nn.LayerNorm(8),
        nn.GELU(),
        nn.Linear(8, 8),
        nn.BatchNorm1d(8),
        nn.LeakyReLU(),
        nn.Linear(8, 3),
        nn.LogSoftmax(1),
    ],
    "cnn": lambda: [
        nn.Conv2d(3, 4, (3, 2)),
        nn.Tanh(),
        nn.AvgPool2d(2, padding=1),
        nn.Conv2d(4, 6, 3, groups=2),
        nn.SiLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(24, 3),
    ],
    "batch_resnet": lambda: resnet(nn.BatchNorm2d),
    "group_resnet": lambda: resnet(lambda channels: nn.GroupNorm(2, channels)),
}
EXPORTERS = {
    "training": {
        "dynamo": False,
        "training": torch.onnx.TrainingMode.TRAINING,
        "do_constant_folding": False,
    },
    "any rows": {
        "dynamo": False,
        "training": torch.onnx.TrainingMode.TRAINING,
        "do_constant_folding": False,
        "input_names": ["x"],
        "dynamic_axes": {"x": {0: "rows"}},
    },
    "dynamo": {"dynamo": True, "optimize": False},
    "default": {},
}


def probabilities(folder, *data):
    return np.array(
        [list(row["probabilities"].values()) for row in lines("predict", folder, *data)]
    )


def exported(folder, x):
    run("export", folder, "-o", folder / "out.onnx")
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "out.onnx").run(None, {"x": x})[0]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", NETS)
def test_one_step_is_pytorchs(tmp_path, name, exporter):
    torch.manual_seed(0)
    net = nn.Sequential(*NETS[name]())
    x, y = torch.randn((9, 432) if name == "mlp" else (9, 3, 12, 12)), torch.arange(9) % 3
    torch.onnx.export(net, (x[:2],), tmp_path / "net.onnx", **EXPORTERS[exporter])
    state = {key: value.clone() for key, value in net.state_dict().items()}
    stored = x.movedim(1, -1).numpy()
    data = save_arrays(tmp_path / "data", x=stored, y=y.numpy())
    flags = [
        "train",
        data,
        "--model",
        tmp_path / "net.onnx",
        "--partition",
        "iid:1",
        "--rounds",
        1,
        "--test-fraction",
        0,
    ]
    run(*flags, "--client-lr", 1, "--out", tmp_path / "run")
    # By default, PyTorch folds each batch norm into the layer before it.
    nn.functional.cross_entropy(net.train(exporter != "default")(x), y).backward()
    found = load_file(tmp_path / "run/model.safetensors")
    compared = [(key, value) for key, value in net.named_parameters() if key in found]
    assert len(compared) == len(list(net.parameters())) or (exporter == "default" and compared)
    for key, value in compared:
        np.testing.assert_allclose(
            state[key].numpy() - found[key], value.grad, atol=1e-4, err_msg=key
        )
    np.testing.assert_allclose(
        exported(tmp_path / "run", stored), probabilities(tmp_path / "run", data), atol=1e-4
    )


def test_unsupported_operators_are_listed_together(tmp_path):
    class Odd(nn.Module):
        def forward(self, x):
            return torch.cumsum(torch.atan(x), 1)

    torch.onnx.export(Odd(), (torch.zeros(1, 60),), tmp_path / "odd.onnx", dynamo=False)
    assert "Atan, CumSum" in refused("train", "synthetic", "--model", tmp_path / "odd.onnx")


@pytest.mark.parametrize(
    "model", ["cnn:4,4,8", "lenet", "resnet:4,8", ROOT / "examples/models/normed.hansa"]
)
def test_image_models_export(tmp_path, model):
    x = np.random.default_rng(0).random((20, 16, 16, 2), "f")
    data = save_arrays(tmp_path / "data", x=x, y=np.arange(20) % 3)
    run("train", data, "--model", model, "--rounds", 2, "--out", tmp_path / "run")
    np.testing.assert_allclose(
        exported(tmp_path / "run", x), probabilities(tmp_path / "run", data), atol=1e-4
    )


def test_a_table_model_takes_the_users_units(table, tmp_path):
    table.write_text(table.read_text() + "west,NA,1,a,ill,1100\n")
    run(
        "train",
        table,
        "--client-column",
        "site",
        "--label",
        "score",
        "--drop",
        "outcome",
        "--model",
        "mlp:5",
        "--out",
        tmp_path / "run",
    )
    rows = list(csv.DictReader(table.read_text().replace("NA", "nan").splitlines()))
    x = np.array(
        [[r["age"], r["dose"], int(r["arm"] == "a"), int(r["arm"] == "b")] for r in rows], "f"
    )
    expected = [row["prediction"] for row in lines("predict", tmp_path / "run", table)]
    np.testing.assert_allclose(exported(tmp_path / "run", x), expected, rtol=1e-5)


def test_the_lstm_exports(tmp_path):
    path = tmp_path / "text.csv"
    path.write_text("who,said\n" + "x,abcab\n" * 10)
    run(
        "train",
        path,
        "--client-column",
        "who",
        "--text",
        "said",
        "--sequence-length",
        4,
        "--rounds",
        3,
        "--out",
        tmp_path / "run",
    )
    found = exported(tmp_path / "run", np.array([[1, 2, 3, 1]], "f"))[0, range(4), [2, 3, 1, 2]]
    assert -np.log(found).mean() == pytest.approx(
        lines("eval", tmp_path / "run", path)[0]["loss"], abs=1e-4
    )
