"""A PyTorch module that trains on Hansa's kernels, and then predicts in PyTorch."""

import numpy as np
import torch

import hansa

x = np.random.default_rng(0).normal(size=(3000, 8)).astype(np.float32)
y = (x[:, 0] * x[:, 1] > 0).astype(np.int64)
torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))

hansa.train(x, y, partition="iid:10", model=net, rounds=100)
print((net(torch.from_numpy(x)).argmax(1).numpy() == y).mean())
