"""PyTorch's modules as models, and its code as external functions."""

import copy

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import ROOT, run_python, save_arrays
from safetensors.numpy import load_file
from torch import nn

import hansa


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.LazyLinear(3)
    return nn.Sequential(*layers)


def small_frozen():
    net = nn.Sequential(nn.Flatten(), nn.LazyLinear(5), nn.Tanh(), nn.Linear(5, 3, bias=False))
    net(torch.zeros(1, 3, 6, 5))
    net[1].weight.requires_grad = False
    return net


class Projection(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("matrix", torch.randn(70, 70) / 8)

    def forward(self, x):
        return x @ self.matrix


def large_frozen():
    """Gradients pass through frozen filters, a matrix that is used twice, and a buffer."""
    twice, filters = nn.Linear(70, 70, bias=False), nn.Conv2d(24, 24, 3, padding=1)
    images = nn.Conv2d(3, 24, 1), filters.requires_grad_(False), nn.Tanh(), nn.Flatten()
    rows = nn.Linear(720, 70), twice.requires_grad_(False), nn.Tanh(), twice, Projection()
    return nn.Sequential(*images, *rows, nn.Linear(70, 3))


def tied():
    shared = nn.Linear(4, 4)
    layers = nn.LazyLinear(4), shared, nn.Tanh(), shared, nn.Linear(4, 3)
    return nn.Sequential(nn.Flatten(), *layers)


def federate(net, clients, rounds):
    """FedAvg in PyTorch, in batches of 4."""
    for _ in range(rounds):
        states = []
        for x, y in clients:
            own = copy.deepcopy(net).train()
            optimizer = torch.optim.SGD(own.parameters(), lr=0.1, weight_decay=0.01)
            for rows, labels in zip(x.split(4), y.split(4), strict=True):
                optimizer.zero_grad()
                nn.functional.cross_entropy(own(rows), labels).backward()
                optimizer.step()
            states.append({name: len(x) * value for name, value in own.state_dict().items()})
        count = sum(len(x) for x, _ in clients)
        net.load_state_dict({name: sum(x[name] for x in states) / count for name in states[0]})
    return net


@pytest.mark.parametrize(
    ("make", "shape", "in_files"),
    [
        (convolutional, (3, 6, 5), False),
        (convolutional, (3, 6, 5), True),
        (convolutional, (3, 3, 3), False),
        (small_frozen, (3, 6, 5), False),
        (large_frozen, (3, 6, 5), False),
        (tied, (3, 6, 5), True),
    ],
)
def test_a_module_gets_the_weights_that_pytorch_would_give(make, shape, in_files, tmp_path):
    torch.manual_seed(0)
    clients = [(torch.randn(rows, *shape), torch.arange(rows) % 3) for rows in (10, 7)]
    net = make().eval()
    net(clients[0][0])
    expected = federate(copy.deepcopy(net), clients, 2).state_dict()
    data = clients
    if in_files:
        x, y = map(torch.cat, zip(*clients, strict=True))
        data = save_arrays(tmp_path, x=x.movedim(1, -1), y=y, client=[0] * 10 + [1] * 7)
    options = {"batch_size": 4, "no_shuffle": True, "test_fraction": 0, "progress": False}
    run = hansa.train(data, model=net, rounds=2, set={"client_weight_decay": 0.01}, **options)
    assert not net.training
    for name, value in net.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            np.testing.assert_allclose(value, expected[name], atol=1e-4, err_msg=name)
    rows = clients[0][0]
    found = run.model.predict_proba(rows.movedim(1, -1) if in_files else rows)
    np.testing.assert_allclose(found, net(rows).softmax(1).detach(), atol=1e-5)


def test_a_run_with_a_module_resumes(toy, tmp_path):
    whole = nn.Linear(4, 3)
    parts = copy.deepcopy(whole)
    hansa.train(toy.folder, model=whole, rounds=4, progress=False)
    hansa.train(toy.folder, model=parts, rounds=2, out=tmp_path / "run", progress=False)
    hansa.train(toy.folder, model=parts, rounds=4, out=tmp_path / "run", resume=True)
    assert torch.equal(whole.weight, parts.weight)


def test_frozen_weights_are_saved_once_and_exported(tmp_path):
    net, x, y = large_frozen(), torch.randn(12, 3, 6, 5), torch.arange(12) % 3
    run = hansa.train([(x, y)] * 2, model=net, rounds=1, progress=False)
    saved = load_file(run.folder / "parameters.safetensors")
    assert saved.keys() == {"1.weight", "5.weight", "8.matrix"}
    assert all(np.array_equal(array, net.state_dict()[name]) for name, array in saved.items())
    assert not saved.keys() & run.model.weights.keys()
    run.model.export(tmp_path / "net.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x.numpy()})
    np.testing.assert_allclose(found, net(x).softmax(1).detach(), atol=1e-5)
    assert (tmp_path / "net.onnx").read_bytes().count(saved["5.weight"].tobytes()) == 1


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_frozen_weights_of_other_dtypes_are_left_as_they_are(toy, dtype):
    net = nn.Sequential(nn.Linear(4, 100), nn.Linear(100, 100).to(dtype), nn.Linear(100, 3))
    net[1].requires_grad_(False)
    frozen, wide = net[1].weight.clone(), copy.deepcopy(net).float()
    for each in net, wide:
        hansa.train(toy.folder, model=each, rounds=1, progress=False)
    assert net[1].weight.dtype == dtype and torch.equal(net[1].weight, frozen)
    torch.testing.assert_close(net[0].weight, wide[0].weight)


MEASURE = """
import sys
import hansa
from torch import nn
frozen = [nn.Linear(2000, 2000).requires_grad_(False) for _ in range(int(sys.argv[2]))]
net = nn.Sequential(nn.Linear(4, 2000), *frozen, nn.Linear(2000, 3))
hansa.train(sys.argv[1], model=net, rounds=2, threads=4, progress=False).model.predict(sys.argv[1])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_96_mb_of_frozen_weights_cost_under_150_mb_with_the_modules_own(toy):
    small, large = (int(run_python("-c", MEASURE, toy.folder, n).stdout) for n in (0, 6))
    assert (large - small) * 1024 < 150e6


def test_modules_that_do_not_fit_are_told_why(toy):
    with pytest.raises(hansa.ProgramError, match=r"examples of shape \[4\]"):
        hansa.train(toy.folder, model=nn.Linear(5, 3))
    with pytest.raises(hansa.ProgramError, match="one tensor, not tuple"):
        hansa.train(toy.folder, model=nn.RNN(4, 3))
    with pytest.raises(hansa.UsageError, match="pass an instance"):
        hansa.train(toy.folder, model=nn.Linear)
    with pytest.raises(hansa.ProgramError, match="a row of 3 float32"):
        hansa.train(toy.folder, model=nn.Linear(4, 2))
    with pytest.warns(hansa.HansaWarning, match="gives standardised labels"):
        run = hansa.train(toy.x, 9 * toy.x[:, 0], toy.owner, model=(net := nn.Linear(4, 1)))
    label = run.model.description["label"]
    found = net(torch.from_numpy(toy.x)).detach().numpy()[:, 0] * label["scale"] + label["mean"]
    np.testing.assert_allclose(found, run.model.predict(toy.x), atol=1e-4)
    spare = nn.Linear(4, 3)
    spare.extra = nn.Parameter(torch.ones(2))
    with pytest.warns(hansa.HansaWarning, match="not trained.*extra"):
        hansa.train(toy.folder, model=spare, rounds=1, progress=False)


def test_pytorch_code_runs_as_an_external_function():
    @hansa.external_function("float32[2]", "float32[?,2]", result="float32[2]")
    def gradient(weights, rows):
        weights = torch.tensor(weights, requires_grad=True)
        (torch.tensor(rows) @ weights).square().sum().backward()
        return weights * 0 + weights.grad

    @hansa.federated_computation("float32[2]@SERVER", "{float32[?,2]}@CLIENTS")
    def total(weights, data):
        everywhere = hansa.federated_broadcast(weights)
        return hansa.federated_sum(hansa.federated_map(gradient, (everywhere, data)))

    assert total([1, 1], [[[1, 2]], [[0, 1], [1, 0]]]).tolist() == [8, 14]


def test_the_example():
    assert float(run_python(ROOT / "examples/python/pytorch.py").stdout) > 0.9


class SquaredError:
    def __init__(self):
        self.inputs, self.labels = {"x": "features"}, {"y": np.float32}

    def create(self, data):
        return {"outputs": 1, "loss": lambda outputs, y: (outputs[:, 0] - y) ** 2}


def test_a_last_sigmoid_is_left_out_only_where_the_task_applies_it():
    x = np.random.default_rng(0).normal(size=(60, 4)).astype("f")
    options = {"partition": "iid:2", "rounds": 3, "progress": False}
    for task, y in (SquaredError(), x[:, 0]), ("multi-label", x[:, :1] > 0):
        module = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
        model = hansa.train(x, y, model=module, task=task, **options).model
        found = model.predict_proba(x) if task == "multi-label" else model.predict(x)
        np.testing.assert_allclose(found, module(torch.tensor(x)).detach(), atol=1e-6)
    for task, y in ("multi-label", x[:, :2] > 0), ("multi-regression", x[:, :2]):
        with pytest.raises(hansa.ProgramError, match="a row of 2"):
            hansa.train(x, y, model=nn.Linear(4, 1), task=task, **options)
