"""The rows and the models that both ends of test_pytorch_sites.py make."""

import string

import numpy as np
import peft
import tokenizers
import torch
import transformers
from torch import nn

LENGTH = 16


def tokenizer(letters=string.ascii_lowercase):
    """A token is a character."""
    vocabulary = {x: at for at, x in enumerate("_ " + letters)}
    own = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=own, pad_token="_")


def texts(seed, count=24):
    """Half are short and half are long, so that no place has only a few tokens."""
    random = np.random.default_rng(seed)
    letters = list(string.ascii_lowercase)
    return ["".join(random.choice(letters, 12 if at % 2 else 7)) for at in range(count)]


def adapted():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 512, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=28, **sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2
    )
    base = transformers.LlamaForCausalLM(config)
    return peft.get_peft_model(base, peft.LoraConfig(r=2, task_type="CAUSAL_LM"))


class Recommender(nn.Module):
    """It indexes by a column, by what it works out, and by fixed places, and it loops."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.items, self.mix = nn.Embedding(9, 4), nn.Linear(3, 4)
        self.order = nn.GRU(2, 1, batch_first=True, bidirectional=True)

    def forward(self, item, context):
        both = self.items(item) * self.mix(context)
        both = self.order(both.view(-1, 2, 2))[0].flatten(1)
        wide = nn.functional.interpolate(both[:, None], size=7)[:, 0]
        return wide[:, :3] + wide.gather(1, item[:, None] % 7)


def ratings(seed, count=40):
    random = np.random.default_rng(seed)
    context = random.normal(size=(count, 3)).astype(np.float32)
    return {"item": random.integers(9, size=count), "context": context, "y": context.argmax(1)}


def loss(outputs, batch):
    return nn.functional.cross_entropy(outputs, batch["y"], reduction="none")
