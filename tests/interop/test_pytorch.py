"""PyTorch's modules as models, and its code as external functions."""

import copy

import numpy as np
import pytest
import torch
from conftest import ROOT, run_python, save_arrays
from torch import nn

import hansa


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.LazyLinear(3)
    return nn.Sequential(*layers)


def frozen():
    net = nn.Sequential(nn.Flatten(), nn.LazyLinear(5), nn.Tanh(), nn.Linear(5, 3, bias=False))
    net(torch.zeros(1, 3, 6, 5))
    net[1].weight.requires_grad = False
    return net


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
        (frozen, (3, 6, 5), False),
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


def test_modules_that_do_not_fit_are_told_why(toy):
    with pytest.raises(hansa.ProgramError, match=r"examples of shape \[4\]"):
        hansa.train(toy.folder, model=nn.Linear(5, 3))
    with pytest.raises(hansa.ProgramError, match="cannot train: Selu"):
        hansa.train(toy.folder, model=nn.Sequential(nn.Linear(4, 3), nn.SELU()))
    with pytest.raises(hansa.ProgramError, match="one tensor, not tuple"):
        hansa.train(toy.folder, model=nn.RNN(4, 3))
    with pytest.raises(hansa.UsageError, match="pass an instance"):
        hansa.train(toy.folder, model=nn.Linear)
    with pytest.raises(hansa.ProgramError, match="a row of 3 float32"):
        hansa.train(toy.folder, model=nn.Linear(4, 10))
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
