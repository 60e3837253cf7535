"""Turns `hansa.train`'s arguments for a torch.nn.Module into a job's, and gives back the result."""

import functools
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hansa import library
from hansa._data import Arrays
from hansa._examples import ExampleReader
from hansa._job import Job
from hansa._pytorch.constants import lent_value
from hansa._pytorch.fitting import Choices, Fitting, Request
from hansa._pytorch.function import first_value
from hansa._pytorch.model import TorchModel, load_weights
from hansa._pytorch.objective import LABEL_NAMES, Objective, parameters_of
from hansa._texts import TextReader, reader_of_texts
from hansa._values import LENT_FROM_BYTES
from hansa.errors import DataError, UsageError

_USUAL_BATCH_SIZE = 32
# With so many, one row keeps the matrix products busy, and a step needs only that row's memory.
_TOKENS_FOR_ONE_ROW = 64
# Float32 holds every integer below this.
_EXACT_INTEGERS = 2**24
# Each adapter has a factor that starts at random, and one that starts at zero.
_RANDOM_FACTOR = re.compile(r"(^|\.)(lora_A|lora_embedding_B)\.")


def _as_loss(loss: Any) -> Any:
    """One of PyTorch's own takes the outputs and the label, and its mean is then taken as it says."""
    if not isinstance(loss, torch.nn.modules.loss._Loss):
        return loss
    return lambda outputs, batch: loss(
        outputs, batch[next((x for x in LABEL_NAMES if x in batch), "y")]
    )


def _check_functions(loss: Any, metrics: Any) -> None:
    if loss is not None and (not callable(loss) or isinstance(loss, type)):
        raise UsageError(
            "loss is a function of (outputs, batch), which gives a loss for each example"
        )
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise UsageError('metrics is a dict of functions of (outputs, batch), such as {"error": f}')
    for name in metrics:
        if not re.fullmatch(r"[A-Za-z]\w*", str(name), re.ASCII) or name in ("loss", "examples"):
            raise UsageError(
                f"a metric's name is letters, digits and _, other than loss and examples, not {name!r}"
            )


def _encoding(array: Any) -> Any:
    kinds = {"f": np.float32, "b": np.bool_, "i": np.int64, "u": np.int64}
    return np.int32 if array.dtype == np.int32 else kinds.get(array.dtype.kind, "class")


def _placeholder(data: Any) -> Any:
    """The model's own loss takes its place."""
    return {"outputs": 1, "loss": lambda outputs, y: outputs}


def attach_frozen(job: Job, module: Any) -> None:
    """Those of its tensors that are parameters of a program."""
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        if (
            not tensor.requires_grad
            and tensor.layout == torch.strided
            and tensor.nbytes >= LENT_FROM_BYTES
        ):
            job.attach_value(f"parameters/{name}", lent_value(first_value(tensor, False)))


class ModuleTraining:
    """It takes from the options those that are Python's own, and sets those that follow."""

    def __init__(self, options: dict[str, Any], has_data: bool) -> None:
        self._options = options
        self.module = module = getattr(options["model"], "_orig_mod", options["model"])
        self._parameters = parameters_of(module)
        loss, metrics = options.pop("loss", None), options.pop("metrics", None) or {}
        _check_functions(loss, metrics)
        extra = {"use_cache": False} if "use_cache" in self._parameters else {}
        self._objective = Objective(
            (), _as_loss(loss), {n: _as_loss(f) for n, f in metrics.items()}, extra
        )
        self._frozen = self._frozen_factors() if options.pop("freeze_lora_a", False) else []
        self._example = options.pop("example", None)
        self._chooses_task = options.get("task") is None
        required = sum(x.default is x.empty for x in self._parameters.values())
        is_private = any(
            options.get(name) is not None for name in ("epsilon", "noise_multiplier", "clip")
        )
        texts = reader_of_texts(
            options, is_private or not has_data, options.get("privacy_unit") != "example"
        )
        self.read: Callable[[Any], Any] = texts or ExampleReader(
            list(self._parameters),
            max(required, 1),
            options.get("client_column"),
            takes_arrays=True,
        )
        self._has_integers: bool | None = None
        self._takes_one_row = False
        self._is_language_model = isinstance(self.read, TextReader)
        if self._is_language_model:
            self._check_is_causal()

    def _frozen_factors(self) -> list[str]:
        if frozen := [
            name for name, _ in self.module.named_parameters() if _RANDOM_FACTOR.search(name)
        ]:
            return frozen
        raise UsageError(
            "freeze_lora_a needs a model with LoRA adapters, as peft.get_peft_model gives"
        )

    def _check_is_causal(self) -> None:
        inner = (
            self.module.get_base_model() if hasattr(self.module, "get_base_model") else self.module
        )
        name = type(inner).__name__
        if (
            self._objective.loss is None
            and hasattr(inner, "config")
            and hasattr(inner, "can_generate")
        ):
            if not inner.can_generate() or inner.config.is_encoder_decoder:
                raise UsageError(
                    f"a tokenizer trains a model to predict the next token, which {name} does not do\n"
                    "  hint: load it with AutoModelForCausalLM, or tokenize the texts yourself and give arrays"
                )

    def choose_columns(self, arrays: Any) -> None:
        """Names the columns in a task, unless the usual x and y will do."""
        options, objective = self._options, self._objective
        if self._is_language_model:
            self._choose_tokens()
        elif not self._chooses_task:
            pass
        elif isinstance(
            arrays := arrays if self._example is None else self.read(self._example), Arrays
        ):
            self._choose_arrays(
                {
                    name: x
                    for name, x in arrays.items()
                    if name != "client" and not name.startswith("test_")
                }
            )
        elif objective.loss is not None and len(labels := _listed(options.get("label"))) > 1:
            options["task"] = {
                "inputs": {"x": "features"},
                "labels": dict.fromkeys(labels, np.float32),
                "create": _placeholder,
            }
        elif objective.loss is not None:
            # The label's own task may clip each step.
            options.setdefault("client_clip", 0)

    def _choose_tokens(self) -> None:
        options, objective = self._options, self._objective
        if not self._chooses_task:
            raise UsageError("a tokenizer sets the task, so give loss= in place of task=")
        options.setdefault("batch_size", 4)
        if not {"client_lr", "client_optimizer", "algorithm"} & {
            name for name, x in options.items() if x is not None
        }:
            options.update(client_optimizer="adam", client_lr=1e-3)
        assert isinstance(self.read, TextReader) and self.read.length is not None
        is_plain = objective.loss is None and not objective.metrics
        self._takes_one_row = is_plain and self.read.length >= _TOKENS_FOR_ONE_ROW
        # Padding comes last, so a causal model needs no mask for it.
        inputs = ["input_ids", *["attention_mask"] * bool(objective.loss or objective.metrics)]
        options["task"] = self._task(
            dict.fromkeys(inputs, np.int32), {"labels": np.int32}, _placeholder
        )

    def _task(
        self, inputs: Mapping[str, Any], labels: Mapping[str, Any], create: Any
    ) -> dict[str, Any]:
        """Such examples may be large, and a loss may compare them, so tests take no more at once."""
        rows = 1 if self._takes_one_row else self._choices(True).batch_size
        return {
            "inputs": inputs,
            **({"labels": labels} if labels else {}),
            "create": create,
            "test_rows": int(rows),
        }

    def _choose_arrays(self, arrays: Mapping[str, Any]) -> None:
        options, objective = self._options, self._objective
        named = _listed(options.pop("label", None))
        options.pop("client_column", None)
        if missing := [name for name in named if name not in arrays]:
            raise DataError(f"there is no column {missing[0]!r}; there are {', '.join(arrays)}")
        others = [name for name in arrays if name not in (named or LABEL_NAMES)]
        inputs = (
            [name for name in self._parameters if name in others]
            or [name for name in others if name == "x"]
            or others
        )
        labels = named or [
            name
            for name in arrays
            if name not in inputs
            and (
                objective.loss
                or objective.metrics
                or name in LABEL_NAMES
                or len(arrays) == len(inputs) + 1
            )
        ]
        if objective.loss is None and len(labels) != 1:
            raise UsageError(
                f"the columns {', '.join(arrays)} need one label, besides the module's inputs {', '.join(inputs)}\n"
                "  hint: name it y, or give label=, or give a loss= that takes the whole batch"
            )
        encodings = {name: _encoding(arrays[name]) for name in [*inputs, *labels]}
        x = arrays[inputs[0]]
        is_exact = (
            x.dtype.kind not in "iu" or x.size == 0 or max(x.max(), -int(x.min())) < _EXACT_INTEGERS
        )
        if len(inputs) == 1 and is_exact and x.dtype != bool:
            encodings[inputs[0]] = "features"
        self._has_integers = x.dtype.kind in "iu"
        create: Any = _placeholder
        if objective.loss is None:
            y = arrays[labels[0]]
            if y.size > len(y):
                objective.loss = self._loss_for_places(labels[0], y)
            else:
                name = self._usual_task({name: arrays[name][:2] for name in inputs}, y)
                if encodings.get("x") == "features" and labels == ["y"]:
                    options["task"] = name if y.dtype.kind in "iu" else None
                    return
                encodings[labels[0]], create = (
                    library.load(name).labels.y,
                    library.load(name).create,
                )
        options["task"] = self._task(
            *({name: encodings[name] for name in part} for part in (inputs, labels)), create
        )

    def _usual_task(self, inputs: Mapping[str, Any], y: Any) -> str:
        """Whole numbers may be classes or counts, which the number of the module's outputs settles."""
        if y.dtype.kind not in "iuf" or len(np.unique(y)) == 2:
            return "classification"
        rows = {
            name: x.astype(np.float32 if len(inputs) == 1 or x.dtype.kind == "f" else _encoding(x))
            for name, x in inputs.items()
        }
        _, output = Fitting(Request(rows, list(rows)), self._choices(True)).find_input(self.module)
        return "classification" if output.shape[1:].numel() > 1 else "regression"

    def _loss_for_places(self, name: str, y: Any) -> Any:
        """None leaves it to the cross-entropy at each place."""
        if name in self._parameters:
            # A language model of Transformers shifts its labels itself.
            return lambda outputs, batch: outputs["loss"]
        if y.dtype.kind in "iu":
            return None
        if np.isin(y, (0, 1)).all():
            raise UsageError(
                f"{name} has several numbers for each example, and all are 0 or 1\n  hint: for one-hot classes, "
                'give y.argmax(1); for several labels, task="multi-label"; for a mask, a loss= of your own'
            )
        return lambda outputs, batch: (outputs.reshape(batch[name].shape) - batch[name]).square()

    def _choices(self, has_arrays: bool) -> Choices:
        rows = int(self._options.get("batch_size") or _USUAL_BATCH_SIZE)
        return Choices(
            self._objective,
            self._frozen,
            rows,
            self._chooses_task,
            has_arrays,
            self._has_integers,
            self._is_language_model,
            self._takes_one_row,
        )

    def attach(self, job: Job, has_arrays: bool) -> None:
        self._model = TorchModel(self.module, self._choices(has_arrays))
        self._options["model"] = self._model.members()
        if self._is_language_model:
            # The base stays where it was loaded from, so the run does not save it.
            attach_frozen(job, self.module)

    def lender(self) -> Callable[[Job], None]:
        """Lends later jobs the frozen weights in the module's own memory, and any external functions."""
        externals = self._model.externals()
        find = (
            functools.partial(lambda kept: kept, self.module)
            if self._is_language_model
            else weakref.ref(self.module)
        )

        def lend(job: Job) -> None:
            if (found := find()) is not None:
                attach_frozen(job, found)
            if externals:
                job.attach_module("externals", lambda: externals)

        return lend

    @property
    def has_own_loss(self) -> bool:
        return self._objective.loss is not None

    def finish(self, folder: Path, weights: Mapping[str, Any]) -> None:
        load_weights(self.module, weights)
        if hasattr(self.module, "peft_config") and hasattr(self.module, "save_pretrained"):
            with tempfile.TemporaryDirectory(prefix="hansa-") as saved:
                self.module.save_pretrained(saved, save_embedding_layers=False)
                for path in Path(saved).glob("adapter_*"):
                    shutil.copyfile(path, folder / path.name)


def _listed(names: Any) -> list[str]:
    return (
        []
        if names is None
        else names.split(",")
        if isinstance(names, str)
        else [str(x) for x in names]
    )
