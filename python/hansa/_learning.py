"""Tensor operations that NumPy has no name for. docs/operations.md describes each."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from hansa._computation import operation
from hansa._tensors import astype

Sizes: TypeAlias = int | Sequence[int] | None


def _given(**sizes: Sizes) -> dict[str, list[int] | int]:
    return {name: np.asarray(size).tolist() for name, size in sizes.items() if size is not None}


def cast(x: Any, dtype: Any) -> Any:
    """`astype`, under the name that the language's hints use."""
    return astype(x, dtype)


def relu(x: Any) -> Any:
    """The larger of x and 0, element by element."""
    return operation("relu")(x)


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)), element by element."""
    return operation("sigmoid")(x)


def softmax(logits: Any) -> Any:
    """Turns logits into probabilities that add up to 1 along the last axis."""
    return operation("softmax")(logits)


def softmax_cross_entropy(logits: Any, labels: Any) -> Any:
    """One loss for each row of logits, given its class as an integer."""
    if getattr(labels, "dtype", None) == np.int64:
        labels = cast(labels, np.int32)
    return operation("softmax_cross_entropy")(logits, labels)


def one_hot(labels: Any, classes: int) -> Any:
    """For each integer label, a vector of zeros with a one at that label's position."""
    return operation("one_hot")(labels, int(classes))


def stop_gradient(x: Any) -> Any:
    """Gives x, which `grad` then treats as a constant."""
    return operation("stop_gradient")(x)


def conv2d(images: Any, filters: Any, strides: Sizes = None, padding: Sizes = None) -> Any:
    """Slides filters over images, by default with a stride of 1 and no padding.

    Images are [batch, height, width, channels], and filters [height, width, channels, out].
    """
    return operation("conv2d")(images, filters, **_given(strides=strides, padding=padding))


def max_pool2d(
    images: Any, window: Sizes = None, strides: Sizes = None, padding: Sizes = None
) -> Any:
    """The greatest pixel of each window. By default, windows are 2 by 2 and do not overlap."""
    sizes = _given(window=window, strides=strides, padding=padding)
    return operation("max_pool2d")(images, **sizes)


def average_pool2d(
    images: Any, window: Sizes = None, strides: Sizes = None, padding: Sizes = None
) -> Any:
    """The mean of each window's pixels, leaving padding out. The defaults are `max_pool2d`'s."""
    sizes = _given(window=window, strides=strides, padding=padding)
    return operation("average_pool2d")(images, **sizes)


def random_key(seed: Any) -> Any:
    """Makes a key for random draws from an integer. Keys are not for secrets."""
    return operation("random_key")(seed)


def random_fold(key: Any, number: Any) -> Any:
    """Makes an independent key from a key and an integer."""
    return operation("random_fold")(key, number)


def random_uniform(key: Any, shape: Sequence[int], dtype: Any = np.float32) -> Any:
    """Draws from [0, 1)."""
    return operation("random_uniform")(key, [int(size) for size in shape], dtype)


def random_normal(key: Any, shape: Sequence[int], dtype: Any = np.float32) -> Any:
    """Draws from the standard normal distribution."""
    return operation("random_normal")(key, [int(size) for size in shape], dtype)
