"""One step of SGD on Hansa, beside the same step in PyTorch."""

import copy
import warnings

import torch
from torch import nn

import hansa

RATE = 0.1
ONE_CLIENT = {"algorithm": "fedavg", "rounds": 1, "client_lr": RATE, "no_shuffle": True}
ONE_CLIENT |= {"test_fraction": 0, "progress": False}


class Wired(nn.Module):
    """Named layers, and a function of them and the input."""

    def __init__(self, wiring, **layers):
        super().__init__()
        self.wiring = wiring
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.wiring(self, x)


def cross_entropy(outputs, batch):
    return nn.functional.cross_entropy(getattr(outputs, "logits", outputs), batch["y"])


def squares(outputs, batch):
    """Each element counts differently, so that a result in the wrong order is seen."""
    flat = outputs.flatten(1) if outputs.ndim > 1 else outputs[:, None]
    return ((flat - torch.arange(flat.shape[1]).sin()) ** 2).mean(1)


def take_steps(module, columns, loss, size, inputs):
    optimizer = torch.optim.SGD(module.parameters(), RATE)
    for start in range(0, len(next(iter(columns.values()))), size):
        batch = {name: x[start : start + size] for name, x in columns.items()}
        given = {name: batch[name].clone() for name in inputs}
        outputs = module(given["x"]) if inputs == ("x",) else module(**given)
        optimizer.zero_grad()
        loss(outputs, batch).mean().backward()
        optimizer.step()


def assert_same_step(ours, theirs, start, share):
    """Every weight and buffer agrees, to that share of the largest change."""
    wanted = {name: x for name, x in theirs.state_dict().items() if x.is_floating_point()}
    step = max(float((x - start[name]).abs().max()) for name, x in wanted.items())
    assert step > 0
    found = ours.state_dict()
    errors = {name: float((x - found[name]).abs().max()) / step for name, x in wanted.items()}
    wrong = {name: error for name, error in errors.items() if not error < share}
    assert not wrong, wrong


def compare(
    module, columns, *, loss=None, reference=None, size=None, inputs=("x",), share=1e-3, **options
):
    """Gives the run, and why the module was not imported, if it was not."""
    size = size or len(next(iter(columns.values())))
    start, theirs = copy.deepcopy(module.state_dict()), copy.deepcopy(module).train()
    take_steps(theirs, columns, reference or loss or cross_entropy, size, inputs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        options = ONE_CLIENT | {"batch_size": size} | options
        run = hansa.train({"only": columns}, model=module.train(), loss=loss, **options)
    assert_same_step(module, theirs, start, share)
    causes = [str(x.message) for x in caught if "cannot be imported" in str(x.message)]
    return run, " ".join(causes)


def compare_natively(module, columns, **options):
    run, cause = compare(module, columns, **options)
    assert cause == "", cause
    return run
