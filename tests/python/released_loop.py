"""The training that wrote tests/fixtures/saved/1/loop-run, in its first two rounds."""

import numpy as np

import hansa


class Recurrent:
    def __init__(self, squash=hansa.tanh):
        self.squash = squash

    def init(self, key):
        numbers = np.cos(np.arange(15, dtype="f")).reshape(5, 3)
        return {"weights": {"hidden": numbers[:3], "head": numbers[3:].T}, "statistics": ()}

    def apply(self, weights, statistics, batch, key, training):
        steps = hansa.operation("unstack")(
            hansa.transpose(hansa.reshape(batch.x, [-1, 4, 3]), [1, 0, 2])
        )
        first = hansa.zeros_like(batch.x[:, :3])
        last = hansa.sequence_reduce(
            steps, first, lambda state, x: self.squash(state @ weights["hidden"] + x)
        )
        return {"output": last @ weights["head"], "statistics": statistics}


def train(model, **options):
    x = np.sin(1.7 * np.arange(576, dtype="f")).reshape(48, 12)
    settings = {"partition": "iid:2", "batch_size": 8, "test_fraction": 0, "progress": False}
    return hansa.train(x, (x[:, 0] > x[:, 10]).astype(int), model=model, **settings, **options)
