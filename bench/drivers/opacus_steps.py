"""DP-SGD in Opacus on one thread, with no data loader, and with PyTorch's own fast noise."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from opacus import PrivacyEngine
from torch.utils.data import DataLoader, TensorDataset

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

import torch_fedavg
import workloads


def main(folder: Path, name: str, steps: int, rounds: int, rate: float, mode: str) -> None:
    torch.set_num_threads(1)
    x, y = (torch.from_numpy(np.load(folder / f"{column}.npy")) for column in "xy")
    x, y = x.flatten(1), y.long()
    model, loss = (
        torch_fedavg.build_model(workloads.WORKLOADS[name], 0),
        torch.nn.CrossEntropyLoss(),
    )
    model, optimizer, *rest = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), rate),
        criterion=loss,
        data_loader=DataLoader(TensorDataset(x, y), len(x) // steps),
        noise_multiplier=1,
        max_grad_norm=1,
        grad_sample_mode=mode,
    )
    loss = rest[0] if mode == "ghost" else loss
    for _ in range(rounds):
        began = time.perf_counter()
        for _ in range(steps):
            rows = torch.rand(len(x)) < 1 / steps
            optimizer.zero_grad()
            if rows.any():
                loss(model(x[rows]), y[rows]).backward()
                optimizer.step()
        print(json.dumps({"seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    folder, name, steps, rounds, rate, mode = sys.argv[1:]
    main(Path(folder), name, int(steps), int(rounds), float(rate), mode)
