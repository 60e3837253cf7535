"""What is particular to a language model, and to its adapters."""

import importlib
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from hansa._pytorch.choices import Choices
from hansa._pytorch.columns import task_of
from hansa._pytorch.objective import base_of
from hansa.errors import UsageError

_BATCH_SIZE, _ADAM_RATE = 4, 1e-3
# With so many, one row keeps the matrix products busy, and a step needs only that row's memory.
_TOKENS_FOR_ONE_ROW = 64
# Each adapter has a factor that starts at random, and one that starts at zero.
_RANDOM_FACTOR = re.compile(r"(^|\.)(lora_A|lora_embedding_B)\.")


def random_factors(module: Any) -> list[str]:
    names = [name for name, _ in module.named_parameters() if _RANDOM_FACTOR.search(name)]
    if not names:
        raise UsageError("freeze_lora_a needs LoRA adapters, as peft.get_peft_model adds")
    return names


def set_defaults(options: dict[str, Any]) -> None:
    if options.get("batch_size") is None:
        options["batch_size"] = _BATCH_SIZE
    if all(options.get(name) is None for name in ("client_lr", "client_optimizer", "algorithm")):
        options.update(client_optimizer="adam", client_lr=_ADAM_RATE)


def _check_is_causal(module: Any) -> None:
    """Any other model of Transformers would see the token that it is to predict."""
    base = base_of(module)
    if not hasattr(base, "can_generate"):
        return
    is_encoder = hasattr(base.config, "is_decoder") and "Bert" in type(base).__name__
    is_masked = is_encoder and not base.config.is_decoder
    if is_masked or not base.can_generate() or base.config.is_encoder_decoder:
        raise UsageError(
            f"with a tokenizer a model predicts each next token, which {type(base).__name__} "
            "does not do\n  hint: load it with AutoModelForCausalLM, or tokenize the texts "
            "yourself and give arrays"
        )


def task_for_tokens(module: Any, length: int, choices: Choices) -> dict[str, Any]:
    objective = choices.objective
    if not choices.chooses_task:
        raise UsageError("a tokenizer sets the task, so give loss= in place of task=")
    if objective.loss is None:
        _check_is_causal(module)
    is_plain = objective.loss is None and not objective.metrics
    choices.is_language_model = True
    choices.takes_one_row = is_plain and length >= _TOKENS_FOR_ONE_ROW
    # Padding comes last, so a causal model needs no mask for it.
    inputs = ["input_ids"] if is_plain else ["input_ids", "attention_mask"]
    return task_of(dict.fromkeys(inputs, np.int32), {"labels": np.int32}, choices)


def _active_adapter(module: Any) -> str:
    """PEFT's wrapper has a list, and a model that Transformers gave an adapter has a method."""
    names = module.active_adapters
    return str((names() if callable(names) else names)[0])


def save_adapter(module: Any, folder: Path) -> None:
    """Writes a PEFT model's own two files, so that PEFT loads the run's folder."""
    if not hasattr(module, "peft_config") or not hasattr(module, "save_pretrained"):
        return
    with tempfile.TemporaryDirectory(prefix="hansa-") as saved:
        module.save_pretrained(saved, save_embedding_layers=False)
        # PEFT gives an adapter a folder of its own, unless it is called "default".
        own = Path(saved, _active_adapter(module))
        for path in (own if own.is_dir() else Path(saved)).glob("adapter_*.*"):
            shutil.copyfile(path, folder / path.name)


def load_adapter(module: Any, folder: Path) -> None:
    if not hasattr(module, "peft_config") or not (folder / "adapter_config.json").exists():
        return
    peft = importlib.import_module("peft")
    weights = peft.load_peft_weights(str(folder), device="cpu")
    if base_of(module) is module:
        weights = {name.removeprefix("base_model.model."): x for name, x in weights.items()}
    peft.set_peft_model_state_dict(module, weights, _active_adapter(module))
