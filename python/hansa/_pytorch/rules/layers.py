"""Products, norms, attention and cross-entropy."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hansa._pytorch.rules.elementwise import sqrt
from hansa._pytorch.rules.random import dropout
from hansa._pytorch.rules.shapes import concatenate, narrow, positions
from hansa._pytorch.rules.table import RULES, result_shape, rule
from hansa._pytorch.values import Value, each, op, where

# Causal attention goes by blocks of queries, each of which skips the keys that come after it.
_FEWEST_QUERIES, _MOST_BLOCKS = 256, 8


def _matrices(x: Value) -> tuple[Any, bool]:
    """The data, and whether each matrix in it is transposed."""
    swapped = (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
    return (x.data, True) if x.axes == swapped else (x.plain, False)


def _swap(x: Value) -> Value:
    return x.permute([*range(x.ndim - 2), -1, -2])


@rule("mm.default", "bmm.default")
def _product(x: Value, y: Value) -> Value:
    (left, turns_left), (right, turns_right) = _matrices(x), _matrices(y)
    return Value(op.matmul(left, right, turns_left, turns_right), [*x.shape[:-1], y.shape[-1]])


@rule("addmm.default")
def _add_product(bias: Value, x: Value, y: Value, beta: float = 1, alpha: float = 1) -> Value:
    product: Value = _product(x, y)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@rule("linear.default")
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    """The rows are taken in the order that they are stored."""
    x, outputs = x.with_last(-1), weight.shape[:-1]
    leading = [x.shape[axis] for axis in x.axes[:-1]]
    rows = Value(x.data, [*leading, x.shape[-1]]).view([math.prod(leading), x.shape[-1]])
    product: Value = _product(rows, _swap(weight.padded(2)))
    product = product if bias is None else product + bias
    found = x.holding(product.view([*leading, *product.shape[1:]]).data, -1, product.shape[1])
    return found.view([*x.shape[:-1], *outputs])


# ---- Norms ----


def _about_mean(x: Value, mean_of: Callable[[Value], Value]) -> tuple[Value, Value, Value, Value]:
    """x less a constant, what is left of its mean, the mean itself and the variance.

    The constant is the mean too. Holding it fixed spares the gradient a pass over x.
    """
    centred = x - (centre := each("stop_gradient", mean_of(x)))
    rest = mean_of(centred)
    return centred, rest, centre + rest, each("abs", mean_of(centred * centred) - rest * rest)


def _by_channel(x: Value, rank: int) -> Value:
    return x.view([x.shape[0], *[1] * (rank - 2)])


def _by_channels(centred: Value, rest: Any, variance: Value, scale: Any, shift: Any) -> Value:
    factor = (1 if scale is None else _by_channel(scale, centred.ndim)) / sqrt(variance)
    shift = None if shift is None else _by_channel(shift, centred.ndim)
    if rest is not None:
        shift = (0 if shift is None else shift) - rest * factor
    return _affine(centred, factor, shift)


@rule("_native_batch_norm_legit_functional")
def _batch_norm(
    x: Value,
    scale: Value | None,
    shift: Value | None,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    epsilon: float,
) -> tuple[Any, ...]:
    axes = [0, *range(2, x.ndim)]
    if training:
        centred, rest, mean, variance = _about_mean(x, lambda y: y.mean(axes))
    else:
        centred, rest = x - _by_channel(running_mean, x.ndim), None
        variance = _by_channel(running_variance, x.ndim)
    found = _by_channels(centred, rest, variance + epsilon, scale, shift)
    if training and running_mean is not None:
        count = Value.of(x.count(axes), x.dtype)
        unbiased = variance.view(running_mean.shape) * (count / (count - 1))
        running_mean = running_mean * (1 - momentum) + mean.view(running_mean.shape) * momentum
        running_variance = running_variance * (1 - momentum) + unbiased * momentum
    return found, None, None, running_mean, running_variance


RULES["_native_batch_norm_legit.no_stats"] = lambda x, scale, shift, *settings: _batch_norm(
    x, scale, shift, None, None, *settings
)
RULES["_native_batch_norm_legit_no_training"] = lambda x, scale, shift, mean, variance, *settings: (
    _batch_norm(x, scale, shift, mean, variance, False, *settings)
)


def _affine(x: Value, scale: Value | None, shift: Value | None) -> Value:
    x = x if scale is None else x * scale
    return x if shift is None else x + shift


@rule("native_layer_norm")
def _layer_norm(x: Value, sizes: Sequence[int], scale: Any, shift: Any, epsilon: float) -> Any:
    axes = range(-len(sizes), 0)
    centred = x - x.mean(axes)
    variance = (centred * centred).mean(axes)
    return (_affine(centred * (1 / sqrt(variance + epsilon)), scale, shift),)


@rule("native_group_norm")
def _group_norm(x: Value, scale: Any, shift: Any, *settings: Any) -> Any:
    *_, groups, epsilon = settings
    rows, channels, *image = x.shape

    def group_mean(y: Value) -> Value:
        """Whatever is as large as x goes by channel, since a group's short rows would be slow."""
        grouped = y.mean(range(2, x.ndim)).view([rows, groups, channels // groups])
        return grouped.mean([2]).expand(grouped.shape).view([rows, channels, *[1] * len(image)])

    centred, rest, _, variance = _about_mean(x, group_mean)
    return (_by_channels(centred, rest, variance + epsilon, scale, shift),)


# ---- Attention ----


def _bias_of(mask: Value, dtype: Any) -> tuple[Value, Value]:
    """What a mask adds to the scores, and 0 for each query that sees nothing, as 1 for the rest.

    Every layer of a network has the same mask, so this is worked out once.
    """
    if "bias" not in mask.made:
        bias = where(mask, Value.of(0, dtype), -math.inf) if mask.dtype == bool else mask.to(dtype)
        sees = bias.reduce("reduce_max", [-1]) > -math.inf
        mask.made["bias"] = where(sees, bias, 0), sees.to(dtype)
    made: tuple[Value, Value] = mask.made["bias"]
    return made


def _for_each_head(x: Value, heads: Sequence[Any]) -> Value:
    """Several heads of queries may share one of keys."""
    x = x.padded(len(heads) + 2)
    if heads and x.shape[-3] not in (1, heads[-1]):
        spaced = x.view([*x.shape[:-2], 1, *x.shape[-2:]])
        x = spaced.expand([*x.shape[:-2], heads[-1] // x.shape[-3], *x.shape[-2:]])
        x = x.view([*x.shape[:-4], heads[-1], *x.shape[-2:]])
    x = x.expand([*heads, *x.shape[-2:]])
    return Value(x.plain, x.shape)


@rule("scaled_dot_product_attention")
def _attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    query = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    query, key, value = (_for_each_head(x, result_shape()[:-2]) for x in (query, key, value))
    bias, sees = (None, None) if attn_mask is None else _bias_of(attn_mask, query.dtype)

    def attend(queries: Value, first: int, seen: Any) -> Value:
        scores = _product(queries, _swap(narrow(key, -2, 0, seen)))
        if is_causal:
            # Each head has its own places, so that a plan makes the mask along with the scores.
            places = (positions(scores.shape[-2]) + first).view([scores.shape[-2], 1])
            is_seen = positions(seen) <= places.expand([*scores.shape[:-1], 1])
            scores = where(is_seen, scores, -math.inf)
        scores = scores if bias is None else scores + bias
        weights = Value(op.softmax(scores.plain), scores.shape)
        weights = dropout(weights, dropout_p) if dropout_p else weights
        return _product(weights, narrow(value, -2, 0, seen))

    length, keys = query.shape[-2], key.shape[-2]
    if is_causal and bias is None and isinstance(length, int) and length == keys:
        step = max(_FEWEST_QUERIES, -(-length // _MOST_BLOCKS))
        ends = [(first, min(first + step, length)) for first in range(0, length, step)]
        parts = [attend(narrow(query, -2, at, end - at), at, end) for at, end in ends]
        return concatenate(parts, query.ndim - 2)
    found = attend(query, 0, keys)
    return found if sees is None else found * sees


# ---- Cross-entropy ----


@rule("cross_entropy")
def _cross_entropy(logits: Value, classes: Value) -> Value:
    logits = logits.with_last(1)
    axes = [axis - (axis > 1) for axis in logits.axes[:-1]]
    losses = op.softmax_cross_entropy(logits.data, classes.to(np.dtype(np.int32)).laid(axes))
    return Value(losses, classes.shape, axes)
