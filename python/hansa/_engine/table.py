"""The table of operations: what each of Hansa's means in PyTorch's terms."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import torch

# PyTorch has little arithmetic for wide unsigned integers, so a signed dtype holds their values or,
# for uint64, their bits. A string is held as its number among those seen, of which "" is 0.
HOLDERS: dict[str, Any] = {
    "uint16": torch.int32,
    "uint32": torch.int64,
    "uint64": torch.int64,
    "str": torch.int64,
}


def holder_of(dtype: str) -> Any:
    return HOLDERS.get(dtype) or getattr(torch, dtype)


class Shape(NamedTuple):
    """Of one client's tensor. The dtype is named as in the language."""

    dtype: str
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """A call of a tensor operation, whose shapes Hansa has checked."""

    # By parameter: a Shape, or for one that is known when compiling its integers, which are none if
    # it was left out.
    operands: tuple[Any, ...]
    result: Shape
    # Where the operands are, and where the result is to be.
    device: Any
    # Whether products of float32 may be made in bfloat16.
    is_narrow: bool = False


# It takes one client's tensors, leaving out those of which only the shape is read. It must work
# under torch.vmap, change no operand, and read no tensor's values in Python.
Kernel: TypeAlias = Callable[..., Any]
Prepare: TypeAlias = Callable[[Call], Kernel]


@dataclass(frozen=True)
class TwoSteps:
    """A kernel whose first step is also another operation's, so that a plan takes it once."""

    # Of that step, with any settings that it depends on.
    name: Hashable
    # It takes this many of the tensors, and so does the operation's check.
    read_count: int
    start: Kernel
    # It takes what `start` has given, and then all the tensors.
    finish: Kernel

    def __call__(self, *tensors: Any) -> Any:
        return self.finish(self.start(*tensors[: self.read_count]), *tensors)


@dataclass(frozen=True)
class TensorEntry:
    prepare: Prepare
    # For an operation that refuses some values. Its kernel takes the same tensors and gives one
    # bool, which is false where Hansa would fail. The operation itself then gives anything.
    check: Prepare | None = None


# By name. Any other operation has a function of a scope, its step and its operands.
OPERATIONS: dict[str, TensorEntry | Callable[..., Any]] = {}


def operation(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def add(run: Callable[..., Any]) -> Callable[..., Any]:
        OPERATIONS.update(dict.fromkeys(names, run))
        return run

    return add


def tensor_operation(*names: str, check: Prepare | None = None) -> Callable[[Prepare], Prepare]:
    def add(prepare: Prepare) -> Prepare:
        OPERATIONS.update(dict.fromkeys(names, TensorEntry(prepare, check)))
        return prepare

    return add
