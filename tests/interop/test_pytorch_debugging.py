"""Callbacks and NaNs, where the model is PyTorch's."""

import numpy as np
import pytest
import torch
from torch import nn

import hansa

OPTIONS = {"rounds": 2, "epochs": 1, "progress": False}


def test_a_callback_can_use_the_module_and_the_baselines_still_start_afresh():
    x = np.random.default_rng(0).normal(size=(60, 3000)).astype("f")
    options = {**OPTIONS, "partition": "iid:2", "baselines": True}
    torch.manual_seed(0)
    module, twin, agreed = nn.Linear(3000, 2), nn.Linear(3000, 2), []
    twin.load_state_dict(module.state_dict())

    def compare(row):
        agreed.append(np.array_equal(module.weight.detach(), row.weights["weight"]))

    y = (x[:, :1500].sum(1) > 0).astype(int)
    run = hansa.train(x, y, model=module, callbacks=compare, **options)
    assert agreed == [True, True]
    assert run.baselines == hansa.train(x, y, model=twin, **options).baselines


def test_a_nan_names_the_modules_layer():
    class Log(nn.Module):
        def forward(self, x):
            return x.log()

    x = np.ones((8, 2), "f")
    x[7] = -1
    module, clients = nn.Sequential(Log(), nn.Linear(2, 2)), np.repeat(["a", "b"], 4)
    with pytest.warns(hansa.HansaWarning, match=r"client 'b', where .*`log`.* layer '0' \(Log\)"):
        hansa.train(x, np.arange(8) % 2, clients, model=module, test_fraction=0, **OPTIONS)
