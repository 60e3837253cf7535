"""A model and an aggregator in Python, inside the library's FedAvg."""

from typing import Any

import numpy as np

import hansa


class Quadratic:
    """A linear model of the features and their squares."""

    def create(self, example: list[int], outputs: int) -> dict[str, Any]:
        def init(key: Any) -> dict[str, Any]:
            kernel = 0.01 * hansa.random_normal(key, [2 * example[0], outputs])
            return {"weights": {"kernel": kernel, "bias": hansa.zeros(outputs)}, "statistics": ()}

        def apply(weights: Any, statistics: Any, batch: Any, key: Any, training: bool) -> Any:
            x = np.concatenate([batch.x, batch.x**2], axis=1)
            return {"output": x @ weights.kernel + weights.bias, "statistics": statistics}

        return {"init": init, "apply": apply}


def root_weighted_mean(clients: Any) -> Any:
    """Gives large clients less say than FedAvg does."""
    return hansa.federated_mean(clients.value, hansa.federated_map(np.sqrt, clients.weight))


if __name__ == "__main__":
    points = np.random.default_rng(0).normal(size=(2000, 2))
    inside = (points**2).sum(1) < 1.4
    run = hansa.train(
        points, inside, partition="iid:10", model=Quadratic(), aggregator=root_weighted_mean
    )
    print(run.history[-1]["test_accuracy"])
