"""A training step of real networks on one client, beside PyTorch's fastest way on the same cores.

Each rival runs in a process of its own, on the same batches and first weights, and they take turns.
A time is that of the median round, the first left out, in the best turn, divided by its steps.
"""

import argparse
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from measuring import KEEP_MEMORY, objects_in, run

STEPS, CLASSES, WORDS, RATE = 8, 10, 1000, 1e-3


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int, width: int, length: int) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, width)
        self.places = nn.Parameter(torch.randn(length, width) / 10)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x: Any) -> Any:
        return self.head(self.encoder(self.words(x) + self.places).mean(1))


def vision(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: getattr(importlib.import_module("torchvision.models"), name)(
        num_classes=CLASSES, **options
    )


def depthwise(channels: int, layers: int) -> Any:
    each = (nn.Conv2d(channels, channels, 3, padding=1, groups=channels) for _ in range(layers))
    return nn.Sequential(*each, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


# Each network's maker, and the shape of a batch.
NETWORKS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "resnet18": (vision("resnet18"), (32, 3, 32, 32)),
    "resnet18-large": (vision("resnet18"), (8, 3, 128, 128)),
    "mobilenet_v2": (vision("mobilenet_v2", dropout=0), (16, 3, 96, 96)),
    "depthwise": (lambda: depthwise(96, 4), (16, 96, 28, 28)),
    "transformer": (lambda: Transformer(4, 128, 128), (16, 128)),
    "transformer-long": (lambda: Transformer(2, 128, 2048), (1, 2048)),
}


def rows_of(shape: tuple[int, ...]) -> tuple[Any, Any]:
    random, sizes = np.random.default_rng(0), (STEPS * shape[0], *shape[1:])
    x = random.standard_normal(sizes, "f") if len(shape) == 4 else random.integers(0, WORDS, sizes)
    return x, np.arange(len(x)) % CLASSES


def ours(model: Any, asked: argparse.Namespace) -> list[tuple[float, float]]:
    """The seconds and the loss of each round."""
    shape = NETWORKS[asked.networks[0]][1]
    x, y = rows_of(shape)
    options = {"rounds": asked.rounds, "threads": asked.threads[0], "batch_size": shape[0]}
    options |= {"client_lr": RATE, "no_shuffle": True, "test_fraction": 0, "progress": False}
    trained = importlib.import_module("hansa").train(
        x, y, np.zeros_like(y), model=model, engine="native", **options
    )
    return [(row["seconds"], row["train_loss"]) for row in trained.history]


def theirs(model: Any, asked: argparse.Namespace) -> list[tuple[float, float]]:
    """A round is the same batches, with none of a federation's work."""
    shape = NETWORKS[asked.networks[0]][1]
    x, y = map(torch.from_numpy, rows_of(shape))
    if len(shape) == 4:
        model, x = (each.to(memory_format=torch.channels_last) for each in (model, x))
    weights = list(model.parameters())

    def loss_of(x: Any, y: Any) -> Any:
        return nn.functional.cross_entropy(model(x), y)

    forward = torch.compile(loss_of) if asked.rival == "compiled" else loss_of
    rounds = []
    for _ in range(asked.rounds):
        began, total = time.perf_counter(), 0.0
        for batch in zip(x.split(shape[0]), y.split(shape[0]), strict=True):
            loss = forward(*batch)
            gradients = torch.autograd.grad(loss, weights)
            with torch.no_grad():
                torch._foreach_add_(weights, gradients, alpha=-RATE)
            total += loss.item()
        rounds.append((time.perf_counter() - began, total / STEPS))
    return rounds


def measure(asked: argparse.Namespace) -> dict[str, float]:
    torch.set_num_threads(asked.threads[0])
    torch.manual_seed(0)
    rounds = (ours if asked.rival == "Hansa" else theirs)(NETWORKS[asked.networks[0]][0](), asked)
    return {
        "ms": 1000 * statistics.median(seconds for seconds, _ in rounds[1:]) / STEPS,
        "loss": rounds[0][1],
    }


def turn_of(rival: str, name: str, threads: int, rounds: int) -> dict[str, float]:
    flags = f"{name} --rival={rival} --threads={threads} --rounds={rounds}"
    done = run([*KEEP_MEMORY, sys.executable, __file__, *flags.split()])
    return {**objects_in(done.output)[-1], "MB": done.megabytes}


def compare(name: str, threads: int, asked: argparse.Namespace) -> None:
    turns = [
        {rival: turn_of(rival, name, threads, asked.rounds) for rival in asked.rivals}
        for _ in range(asked.repeats)
    ]
    best = {who: min((turn[who] for turn in turns), key=lambda x: x["ms"]) for who in asked.rivals}
    for who, found in best.items():
        print(
            f"{name:<18}{threads:>7}  {who:<10}{found['ms']:>9.1f}"
            f"{found['ms'] / best[asked.rivals[0]]['ms']:>9.2f}{found['loss']:>12.4f}"
            f"{found['MB']:>7.0f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"of {' '.join(NETWORKS)}")
    parser.add_argument("--rivals", nargs="+", default=["Hansa", "eager", "compiled"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--rival", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.rival:
        print(json.dumps(measure(asked)))
        return
    print(f"{'':<18}threads{'':<12}ms a step  x Hansa  first loss     MB")
    for name in asked.networks or NETWORKS:
        for threads in asked.threads:
            compare(name, threads, asked)


if __name__ == "__main__":
    main()
