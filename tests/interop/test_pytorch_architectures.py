"""Common architectures take PyTorch's step on Hansa's own kernels."""

import pytest
import torch
import torchvision.models as vision
import transformers
from torch import nn
from torch_steps import Wired, compare_natively, cross_entropy

ROWS = 7


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def classes(count=3):
    return torch.arange(ROWS) % count


IMAGE_MODELS = {
    "resnet-18": lambda: vision.resnet18(num_classes=3),
    "mobilenet-v2": lambda: vision.mobilenet_v2(num_classes=3, width_mult=0.25, dropout=0),
    "efficientnet-b0": lambda: vision.efficientnet_b0(
        num_classes=3, dropout=0, stochastic_depth_prob=0
    ),
    "densenet": lambda: vision.DenseNet(8, (2, 2, 2), 16, num_classes=3),
    "vit": lambda: vision.VisionTransformer(64, 16, 2, 2, 16, 32, num_classes=3),
}


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_image_models(name):
    columns = {"x": torch.randn(ROWS, 3, 64, 64), "y": classes()}
    compare_natively(IMAGE_MODELS[name](), columns, share=1e-2)


def block(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def test_a_u_net_learns_a_class_for_each_pixel():
    def wiring(m, x):
        middle = m.middle(nn.functional.max_pool2d(top := m.top(x), 2))
        bottom = nn.functional.interpolate(
            m.bottom(nn.functional.max_pool2d(middle, 2)), scale_factor=2, mode="bilinear"
        )
        return m.out(torch.cat([top, m.up(m.join(torch.cat([middle, bottom], 1)))], 1))

    layers = {
        "top": block(1, 4),
        "middle": block(4, 8),
        "bottom": block(8, 8),
        "join": block(16, 8),
    }
    net = Wired(wiring, **layers, up=nn.ConvTranspose2d(8, 4, 2, 2), out=nn.Conv2d(8, 3, 1))
    x, masks = torch.randn(ROWS, 1, 16, 12), torch.randint(3, (ROWS, 16, 12))
    run = compare_natively(net, {"x": x, "y": masks})
    expected = net.eval()(x).argmax(1)
    assert (run.model.predict(x) == expected.numpy()).mean() > 0.999
    assert run.model.evaluate(x, masks)["accuracy"] == pytest.approx(
        (expected == masks).numpy().mean(), abs=1e-3
    )


def padded_tokens():
    mask = (torch.arange(10) < torch.randint(3, 11, (ROWS, 1))).long()
    return {"input_ids": torch.randint(1, 50, (ROWS, 10)) * mask, "attention_mask": mask}


SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_bert(attention):
    rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = transformers.BertConfig(
        **SIZES, **rates, intermediate_size=32, num_labels=3, attn_implementation=attention
    )
    net, inputs = transformers.BertForSequenceClassification(config), padded_tokens()
    run = compare_natively(net, inputs | {"y": classes()}, inputs=tuple(inputs))
    expected = net.eval()(**inputs).logits.softmax(1).detach()
    torch.testing.assert_close(torch.tensor(run.model.predict_proba(inputs)).float(), expected)


LANGUAGE_MODELS = {
    "gpt-2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**SIZES, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    ),
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SIZES, intermediate_size=32, num_key_value_heads=2)
    ),
}


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_language_models_use_their_own_loss(name):
    columns = padded_tokens()
    columns["labels"] = columns["input_ids"].masked_fill(columns["attention_mask"] == 0, -100)
    net = LANGUAGE_MODELS[name]()
    compare_natively(net, columns, inputs=tuple(columns), reference=lambda outputs, _: outputs.loss)


def test_vit_of_transformers():
    config = transformers.ViTConfig(
        **SIZES, intermediate_size=32, image_size=16, patch_size=4, num_labels=3
    )
    columns = {"pixel_values": torch.randn(ROWS, 3, 16, 16), "y": classes()}
    compare_natively(
        transformers.ViTForImageClassification(config), columns, inputs=("pixel_values",)
    )


def test_an_lstm_tagger_passes_over_padding():
    recurrent = nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True)
    layers = {
        "embed": nn.Embedding(50, 8, padding_idx=0),
        "rnn": recurrent,
        "out": nn.Linear(12, 4),
    }
    net = Wired(lambda m, x: m.out(m.rnn(m.embed(x))[0]), **layers)
    x = padded_tokens()["input_ids"]
    tags = torch.randint(4, x.shape).masked_fill(x == 0, -100)
    compare_natively(
        net, {"x": x, "y": tags}, reference=lambda outputs, batch: cross_entropy(outputs.mT, batch)
    )


class GraphConvolution(nn.Module):
    """Each example is a graph, with its own edges."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 8), nn.Linear(8, 3)

    def forward(self, nodes, edges):
        count = nodes.shape[1]
        offsets = torch.arange(len(nodes)).view(-1, 1, 1) * count
        sources, targets = (edges + offsets).transpose(0, 1).flatten(1)
        x = nodes.flatten(0, 1)
        degrees = torch.ones(len(x)).scatter_add(
            0, targets, torch.ones_like(targets, dtype=x.dtype)
        )
        shares = (degrees[sources] * degrees[targets]).rsqrt()[:, None]
        for layer in self.first, self.second:
            x = layer(x)
            x = (x / degrees[:, None]).index_add(0, targets, x[sources] * shares).tanh()
        return x.view(-1, count, 3).amax(1)


def test_a_graph_convolution():
    inputs = {"nodes": torch.randn(ROWS, 5, 4), "edges": torch.randint(5, (ROWS, 2, 9))}
    compare_natively(GraphConvolution(), inputs | {"y": classes()}, inputs=tuple(inputs))


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 4))
        self.items = nn.Sequential(nn.EmbeddingBag(30, 8), nn.ReLU(), nn.Linear(8, 4))

    def forward(self, user, item):
        return nn.functional.normalize(self.users(user)), nn.functional.normalize(self.items(item))


def test_two_towers_take_the_other_rows_as_negatives():
    def loss(outputs, batch):
        users, items = outputs
        return nn.functional.cross_entropy(
            5 * users @ items.T, torch.arange(len(users)), reduction="none"
        )

    inputs = {"user": torch.randint(20, (ROWS,)), "item": torch.randint(30, (ROWS, 3))}
    compare_natively(TwoTowers(), inputs, loss=loss, inputs=tuple(inputs), size=4)
