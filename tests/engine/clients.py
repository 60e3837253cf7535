"""Made-up rows for the tests of the PyTorch engine."""

import numpy as np


def uneven_clients(shape=(6,), count=12):
    random = np.random.default_rng(1)
    client = np.repeat(np.arange(count), random.integers(2, 25, count))
    x = (random.normal(size=(len(client), *shape)).T + 0.1 * client).T.astype("f")
    return x, (x.reshape(len(x), -1)[:, :3] + random.normal(size=(len(x), 3))).argmax(1), client
