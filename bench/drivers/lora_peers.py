"""lora.py's peers on a device, besides PEFT's loop. Each gives every round's seconds and a loss."""

import argparse
import importlib
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch


def in_jax(model: Any, batches: list[Any], rate: float, asked: argparse.Namespace) -> Any:
    llama, own = model.get_base_model().model, model.config
    layers = [layer.state_dict() for layer in llama.layers]
    tensors = {name: torch.stack([layer[name] for layer in layers]) for name in layers[0]}
    tensors |= {"table": llama.embed_tokens.weight, "norm": llama.norm.weight}
    tensors["ids"] = torch.stack(batches).int()
    config = {"epsilon": own.rms_norm_eps, "theta": own.rope_parameters["rope_theta"]}
    config |= {"head_width": own.head_dim, "rate": rate}
    config |= {"device": asked.device, "rounds": asked.rounds}
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **{name: x.detach().numpy() for name, x in tensors.items()})
        script = Path(__file__).with_name("jax_lora.py")
        words = [asked.jax_python, script, file.name, json.dumps(config)]
        return json.loads(subprocess.check_output(words))


def in_pfl(model: Any, batches: list[Any], rate: float, asked: argparse.Namespace) -> Any:
    os.environ["PFL_PYTORCH_DEVICE"] = asked.device

    def pfl(path: str) -> Any:
        module, _, name = f"pfl.{path}".rpartition(".")
        return getattr(importlib.import_module(module), name)

    losses, ends = [], [time.perf_counter()]

    def loss(ids: Any) -> Any:
        losses.append((found := model(input_ids=ids, labels=ids, use_cache=False).loss).detach())
        return found

    class Record(pfl("callback.base.TrainingProcessCallback")):  # type: ignore[misc]
        def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Any]:
            # Reading a number waits for the device.
            trained[-1].flatten()[0].item()
            ends.append(time.perf_counter())
            return False, pfl("metrics.Metrics")()

    model.to(asked.device)
    model.loss, model.metrics = loss, lambda ids: {}
    trained = [x for x in model.parameters() if x.requires_grad]
    clients = pfl("data.federated_dataset.FederatedDataset")(
        lambda at: pfl("data.dataset.Dataset")((batches[at].to(asked.device),)),
        itertools.cycle(range(len(batches))).__next__,
    )
    pfl("algorithm.FederatedAveraging")().run(
        pfl("algorithm.NNAlgorithmParams")(asked.rounds, asked.rounds + 1, len(batches), None),
        pfl("aggregate.simulate.SimulatedBackend")(clients, None),
        pfl("model.pytorch.PyTorchModel")(model, torch.optim.Adam, torch.optim.SGD(trained, 1.0)),
        pfl("hyperparam.NNTrainHyperParams")(None, local_num_epochs=1, local_learning_rate=rate),
        pfl("hyperparam.NNEvalHyperParams")(local_batch_size=None),
        callbacks=[Record()],
        send_metrics_to_platform=False,
    )
    first = float(torch.stack(losses[: len(batches)]).mean())
    return [(float(seconds), first) for seconds in np.diff(ends)]
