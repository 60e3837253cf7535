"""Each of PyTorch's operations, alone and in random modules, has PyTorch's value and gradient."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_steps import Wired, compare_natively, squares

ROWS = 5
# Every place at which some activation has a kink, and two at which exp overflows.
KINKS = [-100, -6, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 20, 100]


class Sum(nn.Module):
    """Each function has its own weight, so a wrong gradient names it, and one import serves all."""

    def __init__(self, functions, first):
        super().__init__()
        self.functions = functions
        self.weights = nn.ParameterDict({name: first.clone() for name in functions})
        self.layers = nn.ModuleList(f for f in functions.values() if isinstance(f, nn.Module))

    def forward(self, x):
        found = [f(x + self.weights[name]) for name, f in self.functions.items()]
        # Each element counts differently, and its value bears on the gradient.
        flat = [y.float().reshape(len(x), -1) for y in found]
        return sum((y * (2 + torch.arange(y.shape[1]).sin()) + y.sin()).mean(1) for y in flat)


def compare_all(functions, x):
    first = torch.zeros(x.shape[1:])
    compare_natively(
        Sum(functions, first), {"x": x}, loss=lambda outputs, _: outputs, size=3, share=1e-4
    )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_activations_at_their_kinks():
    names = """ReLU ReLU6 ELU SELU CELU GELU SiLU Mish LeakyReLU PReLU Softplus Softsign Hardtanh
        Hardswish Hardsigmoid Hardshrink Softshrink Tanhshrink LogSigmoid Sigmoid Tanh"""
    functions = {name: getattr(nn, name)() for name in names.split()} | {
        "quick gelu": nn.GELU("tanh"),
        "steep softplus": nn.Softplus(2, 5),
        "threshold": nn.Threshold(0.5, 2),
        "clamp": lambda x: x.clamp(-1, 3),
        "abs": torch.abs,
        "maximum": lambda x: torch.maximum(x, torch.ones(1)),
        "norm of zero": lambda x: x[:, 5:6].norm(dim=1) + 1,
        "deviation of zero": lambda x: x[:, 5:6].expand(-1, 3).std(1) + 1,
        "max of ties": lambda x: x.clamp(max=3).max(1).values,
    }
    compare_all(functions, torch.tensor([KINKS] * 3))


def test_arithmetic():
    names = """exp expm1 log log1p log2 log10 sqrt rsqrt reciprocal sin cos tan sinh cosh asin acos
        atan asinh atanh erf erfc lgamma digamma exp2 neg logit sinc"""
    functions = {name: getattr(torch, name) for name in names.split()} | {
        "acosh": lambda x: (x + 1).acosh(),
        "atan2": lambda x: torch.atan2(x, x.flip(1) - 0.5),
        "powers": lambda x: x**2 + x**3 + x**-0.5 + x**1.7 + 2**x + x ** x.flip(1),
        "rounding": lambda x: (
            x * ((9 * x).floor() + (9 * x).ceil() + (9 * x).round() + (-9 * x).trunc()) / 20
        ),
        "remainders": lambda x: (
            (7 * x) % -2 + (-7 * x).fmod(2) + x * (7 * x).div(-2, rounding_mode="trunc")
        ),
        "integers": lambda x: x * (((x * 9).long() // 2 + (x * 9).int() % 3) ** 2 / 20),
        "logic": lambda x: x * (((x > 0.5) ^ (x.flip(1) <= 0.4)) | ~(x >= 0.3) & (x != 0)),
        "where": lambda x: torch.where(x > 0.5, x, 0.1).masked_fill(x < 0.3, 2),
        "lerp": lambda x: torch.lerp(x, x.flip(1), 0.3).addcmul(x, x, value=2).sub(x, alpha=3),
        "float64": lambda x: (x.double() * 3).float() + x.nan_to_num(),
        "rows": lambda x: x / len(x) + x * x.shape[0] ** -0.5,
    }
    compare_all(functions, 0.2 + 0.6 * torch.rand(ROWS, 6))


def test_reductions():
    functions = {
        "sums": lambda x: x.sum(1) + x.mean((0, 1)) + x.sum() / 9,
        "moments": lambda x: x.var(1) + x.std(1, unbiased=False) + torch.var_mean(x, (0, 1))[0],
        "extremes": lambda x: x.amax(1) + x.min(1).values + x.max() + x.amin((0, 1)),
        "places": lambda x: x[:, 0] * (x.argmax(1) + x.argmin(1)),
        "norms": lambda x: x.norm(dim=1) + x.norm(1, 1) + x.norm(3, 1) + x.norm(float("inf"), 1),
        "product": lambda x: x.prod(1) + x.prod(2)[:, :1],
        "running": lambda x: x.cumsum(1) + x.cumsum(0),
        "softmax": lambda x: x.softmax(1) + x.log_softmax(-1) + x.softmax(0) + x.logsumexp(1, True),
        "sort": lambda x: x.sort(1, descending=True).values + x.topk(2, 2).values.sum(2, True),
        "any": lambda x: x * (x > 1).any(1, True) + x * (x > -1).all(2, True),
        "products": lambda x: (
            torch.einsum("bij,bkj->bik", x, x)
            + x @ x.mT
            + torch.baddbmm(x[..., :3], x, x.mT, beta=2)
        ),
        "pairs of rows": lambda x: (
            (x[:, 0] @ x[:, 1].T).softmax(1) @ x[:, 2] + torch.cdist(x[:, 0], x[:, 1]).mean(1, True)
        ),
        "cosine": lambda x: (
            F.cosine_similarity(x, x.flip(1)) + F.pairwise_distance(x[:, 0], x[:, 1])[:, None]
        ),
    }
    compare_all(functions, torch.randn(ROWS, 3, 4))


def assign(x):
    y = x.clone()
    y[:, 1] = 2 * x[:, 0]
    y[:, :, ::2] += x[:, :, 1::2]
    y[x > 1] = 0.5
    y[:, [2, 0], [1, 3]] = x[:, 1, :2]
    return y


def test_shapes_and_indices():
    order = torch.tensor([2, 0, 2])
    functions = {
        "views": lambda x: x.permute(2, 0, 1).reshape(2, 2, -1).transpose(0, 2).flatten(),
        "slices": lambda x: torch.cat(
            [x[:, 1:, ::3].flatten(1), x[:, -1], x[..., None, 2].squeeze(2)], 1
        ),
        "two views": lambda x: (both := torch.cat([x, 2 * x]))[: len(x)] * both[len(x) :],
        "shifted rows": lambda x: torch.cat([x[1:], x[:1]]) * x,
        "chunks": lambda x: torch.stack(x.chunk(2, 2)[::-1] + x.split([2, 2], 2), 1),
        "repeats": lambda x: (
            x.repeat(1, 2, 1) + x.repeat_interleave(2, 1) + x[:, :1].expand(-1, 6, -1)
        ),
        "rolls": lambda x: x.roll(1, 2).tril() + x.flip(0, 2).triu(1),
        "diagonal": lambda x: x.diagonal(0, 1, 2) + (x[:, 0] @ x[:, 1].T).diagonal()[:, None],
        "pads": lambda x: sum(
            F.pad(x, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")
        ),
        "assignments": assign,
        "indices": lambda x: (
            x[:, order] + x.index_select(1, order) + x[:, order, order - 3][..., None]
        ),
        "by row": lambda x: (
            x[torch.arange(len(x)), x[:, 0, :3].argmax(1)] + x[:, None][:, 0, :, order[:1]].sum(1)
        ),
        "gather": lambda x: x.gather(1, x.argsort(1)[:, :2]) + F.one_hot(x.argmax(2), 4)[:, :2],
        "scatter": lambda x: (
            x.scatter(2, x.argsort(2), x * x) + x.scatter_add(1, (x > 0).long(), x)
        ),
        "reduce": lambda x: sum(
            x.scatter_reduce(1, (x > 0).long(), 2 * x, how, include_self=how == "sum")
            for how in ("sum", "mean", "amax", "prod")
        ),
        "index_add": lambda x: (
            x.index_add(1, order, x) + x.index_put((torch.arange(len(x)), order[:1]), x[:, 0], True)
        ),
        "windows": lambda x: x.unfold(2, 2, 1),
    }
    compare_all(functions, torch.randn(ROWS, 3, 4))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions_pools_norms_and_resizing(rank):
    def layer(name, *arguments, **options):
        return getattr(nn, f"{name}{rank}d")(*arguments, **options)

    smooth = ["linear", "bilinear", "trilinear"][rank - 1]
    functions = {
        "plain": layer("Conv", 4, 3, 3, padding="same", padding_mode="reflect"),
        "grouped": layer("Conv", 4, 6, 2, 2, 1, dilation=2, groups=2),
        "depthwise": layer("Conv", 4, 4, 3, groups=4, bias=False),
        "transposed": layer("ConvTranspose", 4, 2, 3, 2, 1, 1, groups=2, dilation=2),
        "max": layer("MaxPool", 3, 2, 1, ceil_mode=True),
        "dilated max": layer("MaxPool", 2, 1, dilation=2),
        "average": layer("AvgPool", 3, 2, 1, count_include_pad=False),
        "adaptive": nn.Sequential(layer("AdaptiveAvgPool", 4), layer("AdaptiveMaxPool", 3)),
        "batch": layer("BatchNorm", 4, momentum=0.3),
        "instance": layer("InstanceNorm", 4, affine=True, track_running_stats=True),
        "group": nn.GroupNorm(2, 4),
        "layer": nn.Sequential(nn.LayerNorm(6), nn.RMSNorm(6), nn.LocalResponseNorm(2)),
        "nearest": nn.Upsample(scale_factor=1.5),
        "smooth": nn.Sequential(
            nn.Upsample(7, mode=smooth), nn.Upsample(4, mode=smooth, align_corners=True)
        ),
    }
    if rank == 2:
        functions["cubic"] = lambda x: F.interpolate(x, (8, 3), mode="bicubic", antialias=True)
        functions["shuffles"] = nn.Sequential(nn.PixelShuffle(2), nn.Unfold(3, stride=2))
        functions["sampled"] = lambda x: F.grid_sample(
            x, x[:, :2].movedim(1, -1).tanh(), align_corners=False
        )
    compare_all(functions, torch.randn(ROWS, 4, *[5, 7, 6][-rank:]))


def test_recurrent_layers_and_attention():
    def recurrent(layer):
        def wiring(m, x):
            output, state = m.layer(x)
            ends = [
                end.transpose(0, 1).flatten(1)
                for end in (state if isinstance(state, tuple) else [state])
            ]
            return torch.cat([output.flatten(1), *ends], 1)

        return Wired(wiring, layer=layer)

    def attend(x, **options):
        heads = x.view(len(x), 3, 2, 2).transpose(1, 2)
        return F.scaled_dot_product_attention(
            heads, heads.flip(3)[:, :1], heads[:, 1:], enable_gqa=True, **options
        )

    functions = {
        "lstm": recurrent(nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=2)),
        "gru": recurrent(nn.GRU(4, 3, 2, batch_first=True, bidirectional=True)),
        "rnn": recurrent(nn.RNN(4, 3, bias=False, batch_first=True, nonlinearity="relu")),
        "cell": Wired(lambda m, x: m.cell(x[:, 1], m.cell(x[:, 0]))[0], cell=nn.LSTMCell(4, 3)),
        "causal": lambda x: attend(x, is_causal=True, scale=2),
        "rows that see nothing": lambda x: attend(x, attn_mask=x[:, None, :, :3] > 0.3),
        "bias": lambda x: attend(x, attn_mask=x[:, None, :, :3]),
        "weights": Wired(
            lambda m, x: torch.cat(m.heads(x, x, x, x[..., 0] > x[..., 0].mean(1, True)), 2),
            heads=nn.MultiheadAttention(4, 2, batch_first=True),
        ),
        "decoder": Wired(
            lambda m, x: m.layer(x, x, nn.Transformer.generate_square_subsequent_mask(3)),
            layer=nn.TransformerDecoderLayer(4, 2, 8, 0, batch_first=True),
        ),
    }
    compare_all(functions, torch.randn(ROWS, 3, 4))


def test_losses():
    def label(x):
        return x.detach().flip(1).argmax(1)

    weight = torch.tensor([1.0, 2, 3, 4])
    functions = {
        "cross-entropy": lambda x: (
            F.cross_entropy(x, label(x), reduction="none")
            + F.cross_entropy(x, label(x), ignore_index=9)
        ),
        "weighted": lambda x: F.cross_entropy(
            x, label(x), weight, reduction="none", label_smoothing=0.1
        ),
        "soft": lambda x: F.cross_entropy(x, x.flip(1).softmax(1), reduction="none"),
        "nll": lambda x: F.nll_loss(x.log_softmax(1), label(x), reduction="none"),
        "logits": lambda x: F.binary_cross_entropy_with_logits(
            x, (x.flip(1) > 0).float(), pos_weight=weight, reduction="none"
        ),
        "chances": lambda x: F.binary_cross_entropy(
            x.sigmoid(), (x.flip(1) > 0).float(), reduction="none"
        ),
        "errors": lambda x: sum(
            f(x, x.flip(1), reduction="none")
            for f in (F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss)
        ),
        "divergence": lambda x: F.kl_div(x.log_softmax(1), x.flip(1).softmax(1), reduction="none"),
        "counts": lambda x: F.poisson_nll_loss(x, weight, reduction="none"),
        "triplets": lambda x: F.triplet_margin_loss(x, x.flip(1), -x, reduction="none"),
        "distribution": lambda x: torch.distributions.Normal(x, x.exp()).log_prob(weight) / 50,
    }
    compare_all(functions, torch.randn(ROWS, 4))


# ---- Random modules, over images of [rows, 4, 6, 6] ----


class Residual(nn.Module):
    def __init__(self, first, second, join):
        super().__init__()
        self.first, self.second, self.join = first, second, join

    def forward(self, x):
        return self.join(self.first(x), self.second(x))


def fixed(function):
    return Wired(lambda _, x: function(x))


def without_gradient(m, x):
    with torch.no_grad():
        found = m.layer(x)
    return x + found


def random_layer(chance, depth):
    def inner():
        return nn.Sequential(
            *(random_layer(chance, depth - 1) for _ in range(chance.randint(1, 3)))
        )

    axis = chance.randrange(4)
    simple = [
        lambda: nn.Conv2d(
            4,
            4,
            3,
            padding=(step := chance.randint(1, 2)),
            dilation=step,
            groups=chance.choice([1, 2, 4]),
        ),
        lambda: nn.Sequential(
            nn.ConvTranspose2d(4, 4, 2, 2), chance.choice([nn.MaxPool2d, nn.AvgPool2d])(2)
        ),
        lambda: nn.Linear(6, 6),
        lambda: chance.choice(
            [nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm([6, 6]), nn.InstanceNorm2d(4)]
        ),
        lambda: chance.choice([nn.ReLU, nn.GELU, nn.ELU, nn.Hardswish, nn.Softplus, nn.Tanh])(),
        lambda: nn.Softmax(chance.randrange(4)),
        lambda: fixed(lambda x: x.mT),
        lambda: fixed(lambda x: x.permute(0, 2, 3, 1).reshape(-1, 4, 6, 6)),
        lambda: fixed(lambda x: x.unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2)),
        lambda: fixed(
            lambda x: (
                x.transpose(0, 2).flatten(1, 2).cumsum(1).view(6, 4, -1, 6).transpose(0, 2) / 9
            )
        ),
        lambda: fixed(lambda x: x - x.mean(axis, True)),
        lambda: fixed(lambda x: torch.cat(x.chunk(2, axis or 1)[::-1], axis or 1)),
        lambda: fixed(lambda x: F.scaled_dot_product_attention(x, x.mT, x, is_causal=True)),
        lambda: Wired(
            lambda m, x: m.rnn(x.flatten(1, 2))[0].view_as(x), rnn=nn.GRU(6, 6, batch_first=True)
        ),
    ]
    joins = [
        torch.add,
        lambda x, y: x * y.sigmoid(),
        lambda x, y: x @ y / 6,
        lambda x, y: x - y.detach(),
        lambda x, y: torch.cat([x, y], 1)[:, ::2],
    ]
    nested = [
        lambda: Residual(inner(), inner(), chance.choice(joins)),
        lambda: nn.Sequential(twice := inner(), nn.Tanh(), twice),
        lambda: Wired(without_gradient, layer=inner()),
        lambda: inner().requires_grad_(False),
    ]
    return chance.choice(simple + nested * 2 * (depth > 0))()


@pytest.mark.parametrize("seed", range(16))
def test_random_modules(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Conv2d(2, 4, 1), *(random_layer(chance, 2) for _ in range(4)))
    compare_natively(net, {"x": torch.randn(7, 2, 6, 6)}, loss=squares, size=4, share=5e-3)
