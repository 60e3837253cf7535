"""Turns `hansa.train`'s arguments for a torch.nn.Module into a job's, and gives back the result."""

import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hansa._data import Arrays
from hansa._examples import ExampleReader
from hansa._job import Job
from hansa._pytorch import language
from hansa._pytorch.choices import take_choices
from hansa._pytorch.columns import listed, task_for_arrays, task_of
from hansa._pytorch.constants import lent_value
from hansa._pytorch.function import first_value
from hansa._pytorch.model import TorchModel, load_weights
from hansa._pytorch.objective import parameters_of
from hansa._pytorch.rounds import RoundWatcher
from hansa._texts import TextReader, reader_of_texts
from hansa._values import LENT_FROM_BYTES


def attach_frozen(job: Job, module: Any) -> None:
    """Lends those of its tensors that may be parameters of a program."""
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        is_frozen = not tensor.requires_grad and tensor.layout == torch.strided
        if is_frozen and tensor.nbytes >= LENT_FROM_BYTES:
            job.attach_value(f"parameters/{name}", lent_value(first_value(tensor, False)))


def unwrapped(model: Any) -> Any:
    """torch.compile wraps the module."""
    return getattr(model, "_orig_mod", model)


def load_into(model: Any, folder: Path, weights: Mapping[str, Any]) -> None:
    """PEFT's own file also has any factor that was frozen."""
    load_weights(module := unwrapped(model), weights)
    language.load_adapter(module, folder)


def reader_of_examples(module: Any, client_column: str | None) -> ExampleReader:
    parameters = parameters_of(module)
    required = max(sum(x.default is x.empty for x in parameters.values()), 1)
    return ExampleReader(list(parameters), required, client_column, True)


def _reader(module: Any, options: dict[str, Any], has_data: bool) -> TextReader | ExampleReader:
    is_private = any(options.get(x) is not None for x in ("epsilon", "noise_multiplier", "clip"))
    splits = options.get("privacy_unit") != "example"
    if texts := reader_of_texts(options, is_private or not has_data, splits):
        language.set_defaults(options)
        if not has_data:
            options["tokens"] = texts.description()
        return texts
    return reader_of_examples(module, options.get("client_column"))


def _device_of(module: Any) -> str | None:
    """Where its weights are, unless that is the CPU."""
    return next((str(x.device) for x in module.parameters() if x.device.type != "cpu"), None)


def _is_resumed(options: Mapping[str, Any]) -> bool:
    return bool(options.get("resume")) and Path(options["out"], "run.json").expanduser().exists()


class ModuleTraining:
    """It takes from the options those that are Python's own, and sets those that follow."""

    def __init__(self, options: dict[str, Any], has_data: bool) -> None:
        self._options = options
        self.module = module = unwrapped(options["model"])
        self.read = _reader(module, options, has_data)
        self._choices = take_choices(module, options)
        if options.pop("freeze_lora_a", False):
            self._choices.frozen = language.random_factors(module)
        self._example = options.pop("example", None)
        self._model = TorchModel(module, self._choices)
        if not (
            self._choices.is_remote or options.get("device") or options.get("engine") == "native"
        ):
            options["device"] = _device_of(module)

    @property
    def has_own_loss(self) -> bool:
        return self._choices.objective.loss is not None

    def choose_task(self, data: Any) -> None:
        """`data` is what `read` has given, or None at sites."""
        options, choices = self._options, self._choices
        data = data if self._example is None else self.read(self._example)
        if isinstance(self.read, TextReader):
            assert self.read.length is not None
            options["task"] = language.task_for_tokens(self.module, self.read.length, choices)
        elif isinstance(data, Arrays):
            if "client" in data:
                options.pop("client_column", None)
            if choices.chooses_task:
                labels = listed(options.pop("label", None))
                task = task_for_arrays(self.module, data, labels, choices)
                # A run has recorded any task that it was given by name.
                options["task"] = None if isinstance(task, str) and _is_resumed(options) else task
        elif choices.chooses_task and self.has_own_loss:
            if len(labels := listed(options.get("label"))) > 1:
                columns = dict.fromkeys(labels, np.float32)
                options["task"] = task_of({"x": "features"}, columns, choices)
            elif "client_clip" not in str(options.get("set")).replace("-", "_"):
                # The task of a number would clip each step.
                options.setdefault("client_clip", 0)

    def attach(self, job: Job, has_arrays: bool) -> None:
        self._choices.is_own_layout = has_arrays or self._example is not None
        self._options["model"] = self._model.members(job)
        if self._choices.is_language_model:
            # The base stays where it was loaded from, so the run does not save it.
            attach_frozen(job, self.module)

    def watcher(self) -> RoundWatcher:
        return RoundWatcher(self.module, self._model)

    def lender(self) -> Callable[[Job], None]:
        """Lends later jobs the frozen weights in the module's memory, and external functions."""
        externals, module = self._model.externals(), weakref.ref(self.module)
        kept = self.module if self._choices.is_language_model else None

        def lend(job: Job) -> None:
            if (found := module() if kept is None else kept) is not None:
                attach_frozen(job, found)
            if externals:
                job.attach_module("externals", lambda: externals)

        return lend

    def finish(self, folder: Path, weights: Mapping[str, Any]) -> None:
        load_weights(self.module, weights)
        language.save_adapter(self.module, folder)
