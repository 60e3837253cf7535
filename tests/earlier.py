"""Jobs whose results are kept in tests/fixtures, as the version that first had their format gave
them. Each is done from its folder there, with whichever Hansa HANSA_BUILD names."""

import re
import shlex
from pathlib import Path

import numpy as np
from conftest import last, lines, run, save_arrays
from safetensors.numpy import load_file

FLAGS = {
    "Algorithm": ["--algorithm"],
    "Model": ["--model"],
    "Aggregator": ["--aggregator"],
    "Optimizer": ["--client-optimizer", "--server-optimizer"],
}


def flatten(value, path=""):
    """The leaves of some JSON, by their paths, as pytest.approx wants them."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flatten(item, f"{path}/{key}").items()}


def weights_of(folder):
    return {name: each.tolist() for name, each in load_file(f"{folder}/model.safetensors").items()}


def use_and_resume(folder):
    """The run has had two rounds on table.csv."""
    found = {}
    if "k-means" not in folder:
        found["eval"] = last("eval", folder, "table.csv", "--all-rows")
    if "text" not in folder:
        found["predict"] = lines("predict", folder, "table.csv")[:3]
    if "python" in folder:
        train_with_own_parts(out=folder, resume=True, rounds=4)
    else:
        run("train", "--out", folder, "--resume", "--rounds=4")
    return flatten({**found, "resumed": weights_of(folder)})


def train_with_own_parts(**options):
    import hansa

    def aggregate(clients):
        return hansa.federated_mean(clients.value, hansa.federated_map(np.sqrt, clients.weight))

    hansa.train("table.csv", client_column="site", label="outcome", aggregator=aggregate, **options)


def use_source(path):
    """Uses one .hansa file of a release, in the way that its first comment says."""
    text = path.read_text()
    if example := re.search(r"(?m)^#   hansa (run .*)", text):
        return flatten(last(*shlex.split(example[1]))["result"])
    kind = "Model" if path.parent.name == "models" else text[2:].split(":")[0]
    if kind not in FLAGS:
        return {"checks": run("check", path).returncode}
    if path.stem == "lstm":
        data = ["table.csv", "--client-column=site", "--text=outcome", "--sequence-length=4"]
    else:
        random = np.random.default_rng(0)
        pixels = random.random((60, 16, 16, 1), "f")
        data = [
            save_arrays(Path("images"), x=pixels, y=np.arange(60) % 2, client=np.arange(60) % 7)
        ]
    parts = [word for flag in FLAGS[kind] for word in (flag, path)]
    end = last("train", *data, *parts, "--rounds=2", "--client-lr=0.01", "--batch-size=3")
    return {name: end[name] for name in ("train_loss", "test_loss")}
