"""Federated averaging for a linear classifier, written from nothing."""

from typing import Any

import numpy as np

import hansa


def fedavg(features: int, classes: int, rate: float) -> hansa.Computation:
    weights_type = {"kernel": (np.float32, [classes, features]), "bias": (np.float32, [classes])}
    batches_type = hansa.SequenceType({"x": (np.float32, [None, features]), "y": "int32[?]"})

    def loss(weights: Any, batch: Any) -> Any:
        logits = batch["x"] @ weights["kernel"].T + weights["bias"]
        return hansa.softmax_cross_entropy(logits, batch["y"]).mean()

    def step(carry: Any, batch: Any) -> Any:
        weights, rows = carry
        return weights - rate * hansa.grad(loss)(weights, batch), rows + hansa.size(batch["y"])

    @hansa.local_computation(weights_type, batches_type)
    def train(weights: Any, batches: Any) -> Any:
        weights, rows = hansa.sequence_reduce(batches, (weights, 0), step)
        return weights, rows.astype(np.float32)

    def one_round(weights: Any, data: Any) -> Any:
        trained, rows = hansa.federated_map(train, (hansa.federated_broadcast(weights), data))
        return hansa.federated_mean(trained, weight=rows)

    server = hansa.FederatedType(weights_type, hansa.SERVER)
    clients = hansa.FederatedType(batches_type, hansa.CLIENTS)
    return hansa.federated_computation(server, clients)(one_round)
