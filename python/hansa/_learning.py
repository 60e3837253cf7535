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
    return operation("relu")(x)


def sigmoid(x: Any) -> Any:
    return operation("sigmoid")(x)


def softmax(logits: Any) -> Any:
    """Along the last axis."""
    return operation("softmax")(logits)


def softmax_cross_entropy(logits: Any, labels: Any) -> Any:
    """One loss for each row of logits, given its class as an integer."""
    if getattr(labels, "dtype", None) == np.int64:
        labels = cast(labels, np.int32)
    return operation("softmax_cross_entropy")(logits, labels)


def one_hot(labels: Any, classes: int) -> Any:
    return operation("one_hot")(labels, int(classes))


def stop_gradient(x: Any) -> Any:
    return operation("stop_gradient")(x)


def conv2d(images: Any, filters: Any, strides: Sizes = None, padding: Sizes = None) -> Any:
    """Images are [batch, height, width, channels], and filters [height, width, channels, out]."""
    return operation("conv2d")(images, filters, **_given(strides=strides, padding=padding))


def max_pool2d(
    images: Any, window: Sizes = None, strides: Sizes = None, padding: Sizes = None
) -> Any:
    """By default, windows are 2 by 2 and do not overlap."""
    sizes = _given(window=window, strides=strides, padding=padding)
    return operation("max_pool2d")(images, **sizes)


def average_pool2d(
    images: Any, window: Sizes = None, strides: Sizes = None, padding: Sizes = None
) -> Any:
    """The same, leaving padding out of the mean."""
    sizes = _given(window=window, strides=strides, padding=padding)
    return operation("average_pool2d")(images, **sizes)


def random_key(seed: Any) -> Any:
    """A key for the draws below. Keys are not for secrets."""
    return operation("random_key")(seed)


def random_fold(key: Any, number: Any) -> Any:
    """An independent key."""
    return operation("random_fold")(key, number)


def random_uniform(key: Any, shape: Sequence[int], dtype: Any = np.float32) -> Any:
    """Draws from [0, 1)."""
    return operation("random_uniform")(key, [int(size) for size in shape], dtype)


def random_normal(key: Any, shape: Sequence[int], dtype: Any = np.float32) -> Any:
    return operation("random_normal")(key, [int(size) for size in shape], dtype)
