"""The training that wrote tests/fixtures/saved/5/pytorch/lora, in its first two rounds."""

import string

import peft
import tokenizers
import torch
import transformers

import hansa

TEXTS = {"north": ["to be or not", "ay"], "south": ["the rest is", "words words"]}


def tokenizer():
    letters = {letter: at for at, letter in enumerate("_ " + string.ascii_lowercase)}
    own = tokenizers.Tokenizer(tokenizers.models.BPE(letters, []))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=own, pad_token="_")


def filled(model, part=""):
    """Its weights depend on no generator of random numbers."""
    for name, weight in model.named_parameters():
        if part in name:
            steps = torch.arange(weight.numel(), dtype=torch.float64) ** 2 + sum(name.encode())
            weight.data = (steps.cos() / 4).float().reshape(weight.shape)
    return model


def base():
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(vocab_size=28, num_attention_heads=2, **sizes)
    return filled(transformers.LlamaForCausalLM(config))


def adapted():
    config = peft.LoraConfig(r=2, task_type="CAUSAL_LM")
    return filled(peft.get_peft_model(base(), config), "lora_A")


def train(model, **options):
    settings = {"algorithm": "fedavg", "client_lr": 0.5, "test_fraction": 0, "progress": False}
    return hansa.train(TEXTS, model=model, tokenizer=tokenizer(), **settings, **options)
