"""Any workload of the catalog as a torch.nn.Module, with the same first weights as Hansa."""

import importlib
from typing import Any

import torch
from safetensors.numpy import save_file
from torch import nn

import catalog
import torch_fedavg
import workloads
from workloads import Workload


class Calling(nn.Module):  # type: ignore[misc]
    """A module from its parts and a function of them and of the input."""

    def __init__(self, function: Any, *parts: Any) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x: Any) -> Any:
        return self.function(*self.parts, x)


def _filled(layer: Any, **arrays: Any) -> Any:
    layer.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return layer


class Networks:
    def __init__(self, weights: dict[str, Any]) -> None:
        self._weights = weights

    def _conv(self, name: str, stride: int = 1, padding: int = 0) -> Any:
        kernel = self._weights[f"{name}.kernel"].transpose(3, 2, 0, 1)
        layer = nn.Conv2d(kernel.shape[1], len(kernel), kernel.shape[2], stride, padding)
        return _filled(layer, weight=kernel, bias=self._weights[f"{name}.bias"])

    def _dense(self, name: str) -> Any:
        kernel, bias = self._weights[f"{name}.kernel"], self._weights[f"{name}.bias"]
        return _filled(nn.Linear(*kernel.shape[::-1]), weight=kernel, bias=bias)

    def _norm(self, name: str) -> Any:
        scale, shift = self._weights[f"{name}.scale"], self._weights[f"{name}.shift"]
        return _filled(nn.GroupNorm(2, len(scale)), weight=scale, bias=shift)

    def _block(self, name: str, stride: int) -> Any:
        first = self._conv(f"{name}.body.0", stride, 1), self._norm(f"{name}.body.1"), nn.ReLU()
        body = nn.Sequential(
            *first, self._conv(f"{name}.body.2", 1, 1), self._norm(f"{name}.body.3")
        )
        side = nn.Identity() if stride == 1 else self._conv(f"{name}.shortcut", stride)
        return Calling(lambda body, side, x: (body(x) + side(x)).relu(), body, side)

    def lenet(self) -> Any:
        return nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)),
            *(x for name in "02" for x in (self._conv(name), nn.MaxPool2d(2), nn.ReLU())),
            Calling(lambda x: x.permute(0, 2, 3, 1).flatten(1)),
            *(x for name in "45" for x in (self._dense(name), nn.ReLU())),
            self._dense("6"),
        )

    def resnet(self) -> Any:
        stem = nn.Unflatten(1, (1, 28, 28)), self._conv("0", 1, 1), self._norm("1"), nn.ReLU()
        blocks = self._block("2", 1), self._block("3", 2), self._block("4", 2)
        return nn.Sequential(*stem, *blocks, Calling(lambda x: x.mean((2, 3))), self._dense("6"))

    def lstm(self) -> Any:
        table, bias = self._weights["0.table"], self._weights["1.bias"]
        lstm = _filled(
            nn.LSTM(table.shape[1], len(bias) // 4, batch_first=True),
            weight_ih_l0=self._weights["1.input"].T,
            weight_hh_l0=self._weights["1.hidden"].T,
            bias_ih_l0=bias,
            bias_hh_l0=0 * bias,
        )
        lstm.bias_hh_l0.requires_grad = False
        return nn.Sequential(
            _filled(nn.Embedding(*table.shape), weight=table),
            Calling(lambda lstm, x: lstm(x)[0].flatten(0, 1), lstm),
            self._dense("2"),
        )


def _resnet18(seed: int) -> Any:
    torch.manual_seed(seed)
    network = importlib.import_module("torchvision.models").resnet18(
        num_classes=10, norm_layer=lambda width: nn.GroupNorm(2, width)
    )
    network.conv1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    return nn.Sequential(nn.Unflatten(1, (1, 28, 28)), network)


def save_first_weights(workload: Workload) -> None:
    weights = {name: x.numpy() for name, x in build(workload, 0).state_dict().items()}
    workloads.CACHE.mkdir(parents=True, exist_ok=True)
    save_file(weights, workloads.CACHE / f"{workload.name}-init.safetensors")


def build(workload: Workload, seed: int) -> Any:
    if workload.name == "resnet18":
        return _resnet18(seed)
    if workload.name in catalog.NETWORKS:
        return getattr(Networks(catalog.first_weights(workload.name)), workload.name)()
    return torch_fedavg.build_model(workload, seed)
