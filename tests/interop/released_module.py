"""The training that wrote tests/fixtures/saved/1/pytorch-run, in its first two rounds."""

import torch
from torch import nn

import hansa


def rows():
    x = torch.arange(192.0).reshape(48, 4).mul(1.7).sin()
    return x.numpy(), (x[:, 0] > x[:, 1]).long().numpy()


class Net(nn.Module):
    """Its layers are not used in the order in which they are made, and one is not used at all."""

    def __init__(self):
        super().__init__()
        self.last, self.second, self.first = nn.Linear(4, 2), nn.Linear(4, 4), nn.Linear(4, 4)
        self.norm, self.spare = nn.BatchNorm1d(4), nn.Linear(4, 4)

    def forward(self, x):
        return self.last(self.second(self.norm(self.first(x)).tanh()).tanh())


def module():
    net = Net()
    for at, weight in enumerate(net.parameters()):
        weight.data = torch.arange(weight.numel()).add(at).cos().reshape(weight.shape)
    net.first.bias.requires_grad = False
    return net


def train(net, **options):
    settings = {"partition": "iid:2", "batch_size": 8, "test_fraction": 0, "progress": False}
    return hansa.train(*rows(), model=net, server_optimizer="adam", **settings, **options)


def train_with_own_loss(net, **options):
    """It wrote tests/fixtures/saved/5/pytorch/own-loss."""

    def loss(outputs, batch):
        return (outputs - batch["y"]).square().sum(1)

    def error(outputs, batch):
        return (outputs - batch["y"]).abs().mean(1)

    x = rows()[0]
    clients = {name: {"x": x[at::2], "y": x[at::2, :2] ** 2} for at, name in enumerate("ab")}
    settings = {"algorithm": "fedavg", "batch_size": 8, "client_lr": 0.02, "progress": False}
    return hansa.train(
        clients, model=net, loss=loss, metrics={"error": error}, **settings, **options
    )
