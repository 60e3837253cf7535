"""Pooling of images [batch, height, width, channels], and its adjoints."""

import math
from typing import Any

import torch
from torch.nn import functional

from hansa._engine.mapping import holds_for_all
from hansa._engine.operations.calls import filled
from hansa._engine.operations.windows import (
    channels_first,
    channels_last,
    cropped,
    margins_of,
    padded,
    padding_of,
    spread,
)
from hansa._engine.table import Call, Kernel, TwoSteps, holder_of, tensor_operation


class Pool:
    """Its kernels. PyTorch pads only alike and up to half a window, so they pad for themselves."""

    def __init__(self, call: Call) -> None:
        window, strides, padding = call.operands[-3:]
        self.window = spread(window, [2, 2])
        self.strides = spread(strides, self.window)
        self.margins = margins_of(padding_of(padding, 2))

    def from_search(self, finish: Kernel) -> Kernel:
        """`finish` is first given the padded images, the maxima and their positions."""

        def search(images: Any) -> Any:
            images = padded(images, self.margins, -math.inf)
            return images, *functional.max_pool2d_with_indices(images, self.window, self.strides)

        return TwoSteps(
            ("maxima", str([self.window, self.strides, self.margins])), 1, search, finish
        )

    def _places(self, images: Any) -> tuple[Any, Any]:
        """The padded images, and the position in them of each window's maximum."""
        # The first NaN must win, where PyTorch takes the last, and any pixel must beat the padding.
        images = padded(images.nan_to_num(math.inf), self.margins, -math.inf)
        return images, functional.max_pool2d_with_indices(images, self.window, self.strides)[1]

    def scatter(self, found: Any, given: Any, values: Any) -> Any:
        images, maxima, places = found
        if maxima.device.type != "cpu" or not holds_for_all(maxima.sum().isfinite()):
            images, places = self._places(given)
        gradient = torch.ops.aten.max_pool2d_with_indices_backward.default(
            channels_first(values), images, self.window, self.strides, [0, 0], [1, 1], False, places
        )
        return cropped(gradient, self.margins)

    def gather(self, images: Any, values: Any) -> Any:
        places = self._places(images)[1]
        picked = padded(values, self.margins).flatten(2).gather(2, places.flatten(2))
        return channels_last(picked.reshape(places.shape))

    def sums(self, images: Any) -> Any:
        images = padded(images, self.margins)
        return channels_last(
            functional.avg_pool2d(images, self.window, self.strides, divisor_override=1)
        )

    def sums_gradient(self, like: Any, values: Any) -> Any:
        like = padded(like, self.margins)
        gradient = torch.ops.aten.avg_pool2d_backward.default(
            channels_first(values), like, self.window, self.strides, [0, 0], False, True, 1
        )
        return cropped(gradient, self.margins)


def _is_empty(call: Call) -> bool:
    return 0 in call.result.sizes


@tensor_operation("max_pool2d")
def _max_pool2d(call: Call) -> Kernel:
    return (
        filled(call)
        if _is_empty(call)
        else Pool(call).from_search(lambda found, _: channels_last(found[1]))
    )


@tensor_operation("max_pool2d_scatter")
def _max_pool2d_scatter(call: Call) -> Kernel:
    return filled(call) if _is_empty(call) else (pool := Pool(call)).from_search(pool.scatter)


@tensor_operation("max_pool2d_gather")
def _max_pool2d_gather(call: Call) -> Kernel:
    return filled(call) if _is_empty(call) else Pool(call).gather


def _pixel_counts(call: Call, pool: Pool) -> Any:
    """How many pixels of each window are not padding."""
    sizes = 1, *call.operands[0].sizes[1:3], 1
    return pool.sums(torch.ones(sizes, dtype=holder_of(call.result.dtype), device=call.device))


@tensor_operation("average_pool2d")
def _average_pool2d(call: Call) -> Kernel:
    if _is_empty(call):
        return filled(call)
    pool = Pool(call)
    counts = _pixel_counts(call, pool)
    return lambda images: pool.sums(images) / counts


@tensor_operation("average_pool2d_gradient")
def _average_pool2d_gradient(call: Call) -> Kernel:
    if _is_empty(call):
        return filled(call)
    pool, zeros = Pool(call), filled(call)()
    counts = _pixel_counts(call, pool)
    return lambda values: pool.sums_gradient(zeros, values / counts)
