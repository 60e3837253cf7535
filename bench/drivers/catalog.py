"""The peers' five workloads, and more with shapes that nobody tuned for.

Importing this adds them to the peers' own table.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from safetensors.numpy import load_file

import workloads
from workloads import Data, Workload

LETTERS = "abcdefghijklmnopqrstuvwxyz"
TEXT_LENGTH = 80


def _dense(name: str, widths: list[int], batch: int) -> Workload:
    shapes = tuple(itertools.pairwise([784, *widths, 10]))
    return Workload(name, shapes, 100, 512 if batch > 4 else 128, 10, batch, min(batch / 200, 0.05))


TUNED = list(workloads.WORKLOADS)
DENSE = [
    _dense("linear-b1", [], 1),
    _dense("linear-b128", [], 128),
    _dense("37-b1", [37], 1),
    _dense("100,50-b4", [100, 50], 4),
    _dense("512-b32", [512], 32),
    _dense("300,100-b64", [300, 100], 64),
    _dense("1024,1024-b128", [1024, 1024], 128),
]
# These take their first weights from Hansa, under its names.
NETWORKS = {
    name: Workload(name, (), 100, examples, 10, batch, rate)
    for name, examples, batch, rate in [
        ("lenet", 256, 32, 0.05),
        ("resnet", 64, 32, 0.05),
        ("lstm", 40, 10, 1.0),
    ]
}
UNTUNED = [*(workload.name for workload in DENSE), *NETWORKS]
# It is torchvision's, with group norms, and gives its first weights to the others.
NETWORKS["resnet18"] = Workload("resnet18", (), 600, 100, 10, 20, 0.01)
workloads.WORKLOADS.update({workload.name: workload for workload in DENSE} | NETWORKS)


def texts() -> Any:
    """A row of classes for each text, from 1 up. Each letter is a short step on from the last."""
    steps = np.random.default_rng(0).integers(1, 4, (4100, TEXT_LENGTH + 1))
    return (1 + steps.cumsum(1) % len(LETTERS)).astype(np.int32)


def load(workload: Workload) -> Data:
    data = workloads.load(workload)
    if workload.name != "lstm":
        return data
    train, test = np.split(texts(), [int(data.sizes.sum())])
    return dataclasses.replace(
        data, x=train[:, :-1], y=train[:, 1:], test_x=test[:, :-1], test_y=test[:, 1:].ravel()
    )


def first_weights(name: str) -> dict[str, Any]:
    return dict(load_file(workloads.CACHE / f"{name}-init.safetensors"))
