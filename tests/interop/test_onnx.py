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


class Tokens(nn.Module):
    """Embeds integers, and classifies the mean of what `body` makes of them."""

    def __init__(self, body, width=8):
        super().__init__()
        self.words, self.body, self.head = nn.Embedding(11, 8), body, nn.Linear(width, 3)

    def forward(self, x):
        found = self.body(self.words(x))
        return self.head((found[0] if isinstance(found, tuple) else found).mean(1))


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(8, 24)

    def forward(self, x):
        rows, places, _ = x.shape
        x = x + torch.sin(torch.arange(places)[:, None] * torch.arange(8.0))
        parts = [z.view(rows, places, 2, 4).transpose(1, 2) for z in self.mix(x).chunk(3, -1)]
        heads = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        return torch.einsum("bhpw,bqe->bpe", heads, x.tanh()) / 20


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.cut, self.head = nn.Conv2d(3, 8, 4, 4), nn.Linear(8, 3)
        self.token = nn.Parameter(torch.zeros(1, 1, 8))
        self.attend = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = torch.cat(
            [self.token.expand(x.shape[0], -1, -1), self.cut(x).flatten(2).transpose(1, 2)], 1
        )
        return self.head(self.attend(x, x, x)[0][:, 0])


class Hourglass(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 6, 3, 2, 2, dilation=2, groups=3, padding_mode="reflect")
        self.up, self.head = nn.ConvTranspose2d(6, 4, 3, 2, 1, 1, groups=2), nn.Linear(19, 3)

    def forward(self, x):
        low = nn.functional.hardswish(self.down(x))
        smooth = nn.functional.interpolate(low, x.shape[2:], mode="bilinear")
        blocks = nn.functional.interpolate(low, scale_factor=2)
        return self.head(torch.cat([x, self.up(low), smooth, blocks], 1).square().mean((2, 3)))


def pooled(*layers):
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3))


FAMILIES = {
    "1d": ((3, 10), lambda: pooled(nn.Conv1d(3, 4, 3), nn.ELU(), nn.MaxPool1d(3, ceil_mode=True))),
    "3d": ((2, 4, 5, 6), lambda: pooled(nn.Conv3d(2, 3, 2), nn.PReLU(3), nn.AvgPool3d(2))),
    "hourglass": ((3, 8, 8), Hourglass),
    "patches": ((3, 8, 8), Patches),
    "lstm": ((5,), lambda: Tokens(nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True))),
    "gru": ((5,), lambda: Tokens(nn.GRU(8, 8, batch_first=True))),
    "encoder": ((5,), lambda: Tokens(nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True))),
    "causal": ((5,), lambda: Tokens(Causal())),
}
WAYS = {
    "one row": (1, EXPORTERS["training"]),
    "two rows": (2, EXPORTERS["training"]),
    "any rows": (2, EXPORTERS["any rows"]),
    "dynamo, one row": (1, {}),
    "dynamo, two rows": (2, EXPORTERS["dynamo"]),
    "dynamo, any rows": (2, {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},)}),
}
ONE_STEP = ["--partition", "iid:1", "--rounds", 1, "--test-fraction", 0, "--client-lr", 0.5]


def step(net, x, y):
    nn.functional.cross_entropy(net(*x), y).backward()
    torch.optim.SGD(net.parameters(), 0.5).step()
    return net(*x).softmax(1).detach()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FAMILIES)
def test_a_step_changes_the_predictions_as_in_pytorch(tmp_path, name, way):
    """The exporters rename and merge weights, so this compares what the weights do."""
    torch.manual_seed(0)
    (sizes, make), (rows, options) = FAMILIES[name], WAYS[way]
    x = torch.randn(7, *sizes) if len(sizes) > 1 else torch.randint(11, (7, *sizes))
    net, y = make(), torch.arange(7) % 3
    net(x)
    for weight in net.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    torch.onnx.export(net, (x[:rows],), tmp_path / "net.onnx", **options)
    data = save_arrays(tmp_path / "data", x=x.movedim(1, -1).float().numpy(), y=y.numpy())
    run("train", data, "--model", tmp_path / "net.onnx", *ONE_STEP, "--out", tmp_path / "run")
    expected = step(net.train(), (x,), y)
    np.testing.assert_allclose(probabilities(tmp_path / "run", data), expected, atol=1e-4)


KINKS = {
    "softplus": nn.Softplus(),
    "elu": nn.ELU(0.5),
    "selu": nn.SELU(),
    "celu": nn.CELU(2.0),
    "leaky": nn.LeakyReLU(0.2),
    "relu6": nn.ReLU6(),
    "hardtanh": nn.Hardtanh(-3, 3),
    "hardswish": nn.Hardswish(),
    "hardsigmoid": nn.Hardsigmoid(),
    "mish": nn.Mish(),
    "gelu": nn.GELU(),
}


@pytest.mark.parametrize("name", KINKS)
def test_gradients_at_kinks_are_pytorchs(tmp_path, name):
    net = nn.Sequential(nn.Linear(1, 4), KINKS[name], nn.Linear(4, 2))
    net[0].bias.data, x, y = torch.tensor([-3.0, 0, 3, 6]), torch.zeros(3, 1), torch.arange(3) % 2
    torch.onnx.export(net, (x,), tmp_path / "net.onnx", dynamo=False)
    data = save_arrays(tmp_path / "data", x=x.numpy(), y=y.numpy())
    run("train", data, "--model", tmp_path / "net.onnx", *ONE_STEP, "--out", tmp_path / "run")
    step(net, (x,), y)
    found = load_file(tmp_path / "run/model.safetensors")["0.bias"]
    np.testing.assert_allclose(found, net[0].bias.data, atol=1e-6)


def test_a_reused_and_a_frozen_batch_norm(tmp_path):
    class Normed(nn.Module):
        def __init__(self):
            super().__init__()
            self.twice, self.frozen = nn.BatchNorm1d(3), nn.BatchNorm1d(3).eval()

        def forward(self, x):
            return self.frozen(self.twice(self.twice(x).exp()))

    torch.manual_seed(0)
    net, x, y = Normed(), torch.randn(7, 3), torch.arange(7) % 3
    net.frozen.running_mean += 0.5
    options = {**EXPORTERS["training"], "training": torch.onnx.TrainingMode.PRESERVE}
    torch.onnx.export(net, (x[:2],), tmp_path / "net.onnx", **options)
    for tensor in onnx.load(tmp_path / "net.onnx").graph.initializer:
        net.state_dict()[tensor.name].copy_(torch.tensor(onnx.numpy_helper.to_array(tensor)))
    data = save_arrays(tmp_path / "data", x=x.numpy(), y=y.numpy())
    run("train", data, "--model", tmp_path / "net.onnx", *ONE_STEP, "--out", tmp_path / "run")
    net.train().frozen.eval()
    nn.functional.cross_entropy(net(x), y).backward()
    torch.optim.SGD(net.parameters(), 0.5).step()
    found = load_file(tmp_path / "run/model.safetensors")
    assert len(found) == 8
    for name, value in found.items():
        expected = net.state_dict()[name.removeprefix("statistics.")]
        np.testing.assert_allclose(value, expected, atol=1e-5, err_msg=name)


def test_unsupported_operators_are_listed_together(tmp_path):
    class Odd(nn.Module):
        def forward(self, x):
            return torch.det(x.view(-1, 2, 2)) + torch.bernoulli(x).nonzero().sum()

    torch.onnx.export(Odd(), (torch.zeros(1, 60),), tmp_path / "odd.onnx", dynamo=False)
    said = refused("train", "synthetic", "--model", tmp_path / "odd.onnx")
    assert "Det, " in said and "NonZero" in said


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
