"""The table of rules, and what they know of their result."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hansa._computation import Function
from hansa._pytorch.values import Size, dtype_of, frame, shape_of

_Rule = TypeVar("_Rule", bound=Function)
# By an operation's name, such as "add", or by one overload's, such as "max.dim".
RULES: dict[str, Function] = {}


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    """An operation that has a rule is not decomposed into others."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def find_rule(operation: Any) -> Function | None:
    if getattr(operation, "namespace", None) not in ("aten", "hansa"):
        return None
    return RULES.get(operation.__name__) or RULES.get(operation.overloadpacket.__name__)


def _result() -> Any:
    result = frame.get().result
    return result[0] if isinstance(result, tuple | list) else result


def result_dtype() -> np.dtype[Any]:
    return dtype_of(_result().dtype)


def result_shape() -> tuple[Size, ...]:
    return shape_of(_result())
