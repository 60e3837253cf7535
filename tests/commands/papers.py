"""The optimizers, algorithms and aggregators in NumPy, each from its paper.

A model is softmax regression, as one vector: the kernel's rows, and then the bias.
"""

import numpy as np

BATCH = 4


def gradient(w, x, y):
    logits = x @ w[:12].reshape(3, 4).T + w[12:]
    slopes = np.exp(logits) / np.exp(logits).sum(1, keepdims=True) - np.eye(3)[y]
    return np.concatenate([(slopes.T @ x).ravel(), slopes.sum(0)]) / len(y)


def batches(client):
    x, y = client
    return [(x[i : i + BATCH], y[i : i + BATCH]) for i in range(0, len(y), BATCH)]


class Optimizer:
    def __init__(
        self, kind="sgd", rate=0.1, momentum=0.0, decay=0.0, tau=0.0, beta2=0.0, unbias=False
    ):
        self.__dict__.update(locals())
        self.m = self.v = self.t = 0

    def step(self, w, g, share=1.0):
        g = g + self.decay * w
        self.t += 1
        if self.kind == "sgd":
            self.m = self.momentum * self.m + g
            return w - share * self.rate * self.m
        self.m = self.momentum * self.m + (1 - self.momentum) * g
        self.v = {
            "adagrad": self.v + g**2,
            "adam": self.beta2 * self.v + (1 - self.beta2) * g**2,
            "yogi": self.v - (1 - self.beta2) * g**2 * np.sign(self.v - g**2),
        }[self.kind]
        m, v = self.m, self.v
        if self.unbias:
            m, v = m / (1 - self.momentum**self.t), v / (1 - self.beta2**self.t)
        return w - share * self.rate * m / (np.sqrt(v) + self.tau)


def sizes(clients):
    return np.array([len(y) for _, y in clients])


def mean(changes, weights):
    return np.average(changes, axis=0, weights=weights)


def descend(w, client, optimizer, extra=lambda w: 0, share=1.0):
    for x, y in batches(client):
        w = optimizer.step(w, gradient(w, x, y) + extra(w), share)
    return w


def fedavg(w, clients, rounds, local=None, server=None, combine=mean, mu=0.0, schedule=lambda r: 1):
    server = Optimizer(**(server or {"rate": 1.0}))
    for r in range(rounds):
        ends = [
            descend(w, client, Optimizer(**(local or {})), lambda v, w=w: mu * (v - w), schedule(r))
            for client in clients
        ]
        w = server.step(w, combine(w - np.array(ends), sizes(clients)))
    return w


def fedsgd(w, clients, rounds):
    x, y = map(np.concatenate, zip(*clients, strict=True))
    for _ in range(rounds):
        w = w - 0.1 * gradient(w, x, y)
    return w


def fednova(w, clients, rounds, momentum=0.0):
    steps = [len(batches(client)) for client in clients]
    work = np.array([sum(momentum**j for k in range(n) for j in range(n - k)) for n in steps])
    for _ in range(rounds):
        changes = w - np.array([descend(w, c, Optimizer(momentum=momentum)) for c in clients])
        w = w - mean(work, sizes(clients)) * mean(changes / work[:, None], sizes(clients))
    return w


def scaffold(w, clients, cohorts):
    control, own = np.zeros_like(w), np.zeros((len(clients), len(w)))
    for cohort in cohorts:
        ends, before = [], own.copy()
        for i in cohort:
            ends.append(descend(w, clients[i], Optimizer(), lambda _, c=control - own[i]: c))
            own[i] += (w - ends[-1]) / (0.1 * len(batches(clients[i]))) - control
        w, control = np.mean(ends, 0), control + (own - before).sum(0) / len(clients)
    return w


def mimelite(w, clients, rounds, momentum):
    velocity = np.zeros_like(w)
    for _ in range(rounds):
        ends = [descend(w, c, Optimizer(), lambda _, v=velocity: momentum * v) for c in clients]
        velocity = momentum * velocity + mean([gradient(w, *c) for c in clients], sizes(clients))
        w = mean(ends, sizes(clients))
    return w


def ditto(w, clients, rounds, pull):
    own = [w] * len(clients)
    for _ in range(rounds):
        own = [
            descend(v, client, Optimizer(), lambda v, w=w: pull * (v - w))
            for v, client in zip(own, clients, strict=True)
        ]
        w = fedavg(w, clients, 1)
    return own


def loss(models, tests):
    total = []
    for w, (x, y) in zip(models, tests, strict=True):
        logits = x @ w[:12].reshape(3, 4).T + w[12:]
        total.extend(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(y)), y])
    return np.mean(total)


def clipped(changes, limit):
    return changes * np.minimum(1, limit / np.linalg.norm(changes, axis=1, keepdims=True))


def adaptive(limit, quantile, rate, measure, apply):
    def combine(changes, weights):
        nonlocal limit
        result = mean(apply(changes, limit), weights)
        limit *= np.exp(-rate * ((measure(changes) <= limit).mean() - quantile))
        return result

    return combine


def zeroed(changes, limit):
    return changes * (np.abs(changes).max(1, keepdims=True) <= limit)


def krum(changes, _):
    distances = ((changes[:, None] - changes) ** 2).sum(2)
    return changes[np.sort(distances, 1)[:, 1:3].sum(1).argmin()]  # n = 5 and f = 1


def top_k(kernel_count, bias_count):
    unsent = 0

    def combine(changes, weights):
        nonlocal unsent
        whole = changes + unsent
        parts = [(whole[:, :12], kernel_count), (whole[:, 12:], bias_count)]
        sent = np.hstack([p * ((-np.abs(p)).argsort(1).argsort(1) < k) for p, k in parts])
        unsent = whole - sent
        return mean(sent, weights)

    return combine
