"""Random draws, which come from the batch's key."""

from typing import Any

from hansa._pytorch.rules.table import RULES, result_dtype, result_shape, rule
from hansa._pytorch.values import Value, each, frame, like, op, where

# What each draw gives while Hansa is compared with PyTorch. A coin then always shows 1.
FIXED_UNIFORM, FIXED_NORMAL = 0.625, 0.25


def _draw(name: str, fixed: float, shaped: Value | None = None) -> Value:
    at = frame.get()
    shaped = shaped or Value(op.cast(like(result_shape()), result_dtype()), result_shape())
    shaped = shaped if shaped.dtype.kind == "f" else shaped.to("float32")
    if at.key is None:
        return shaped.holding(op.zeros_like(shaped.data)) + fixed
    at.draws += 1
    return shaped.holding(getattr(op, name)(op.random_fold(at.key, at.draws), shaped.data))


def _coins(x: Value, chance: Any) -> Value:
    draws = _draw("random_uniform_like", -1, x)
    return draws < Value.of(chance, draws.dtype)


def dropout(x: Value, share: float) -> Value:
    if share == 0 or share == 1:
        return x * (1 - share)
    return where(_coins(x, 1 - share), x * (1 / (1 - share)), 0)


@rule("native_dropout")
def _native_dropout(x: Value, share: float, training: bool | None) -> tuple[Value]:
    return (x if training is False else dropout(x, share),)


@rule("bernoulli.default", "bernoulli.p", "bernoulli.Tensor")
def _bernoulli(x: Value, chance: Any = None) -> Value:
    return _coins(x, x if chance is None else chance).to(result_dtype())


@rule("uniform.default")
def _uniform(_: Any, least: float = 0, most: float = 1) -> Value:
    return _draw("random_uniform_like", FIXED_UNIFORM) * (most - least) + least


@rule("normal_functional")
def _normal(_: Any, mean: Any = 0, deviation: Any = 1) -> Value:
    return each("add", _draw("random_normal_like", FIXED_NORMAL) * deviation, mean)


RULES["rand.default"] = RULES["rand_like.default"] = _uniform
RULES["randn.default"] = RULES["randn_like.default"] = _normal
for _name in "Tensor_float", "Tensor_Tensor", "float_Tensor", "float_float":
    RULES[f"normal.{_name}"] = lambda mean=0, deviation=1, *_: _normal(None, mean, deviation)
