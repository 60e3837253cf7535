"""Convolutions of images whose channels come last, and their two gradients."""

from collections.abc import Callable
from typing import Any

import torch

from hansa._engine.operations.calls import filled, narrowing
from hansa._engine.operations.windows import (
    channels_first,
    channels_last,
    cropped,
    margins_of,
    padded,
    padding_of,
    spread,
)
from hansa._engine.table import Call, Kernel, tensor_operation


class Convolution:
    """Its kernels, for a call whose strides are at that parameter."""

    def __init__(self, call: Call, first_setting: int) -> None:
        images, self.filter_sizes = call.operands[0].sizes, call.operands[1].sizes
        strides, given_padding, dilations = (*call.operands[first_setting:], ())[:3]
        count = len(images) - 2
        padding = padding_of(given_padding, count)
        # PyTorch pads both sides of an axis alike, so the rest is added to the images.
        shared = [min(sides) for sides in padding]
        rest = [(max(before - after, 0), max(after - before, 0)) for before, after in padding]
        self.margins = margins_of(rest)
        sizes = [size + sum(sides) for size, sides in zip(images[1:-1], rest, strict=True)]
        self.padded_sizes = images[0], *sizes, images[-1]
        ones, groups = [1] * count, images[-1] // self.filter_sizes[-2]
        # As torch.convolution takes them. It is not transposed, so its output has no padding.
        self.settings = (
            *(spread(strides, ones), shared, spread(dilations, ones)),
            *(False, [0] * count, groups),
        )
        self.outputs_first = count + 1, count, *range(count)
        self.outputs_last = *range(2, count + 2), 1, 0

    def _backward(self, images: Any, filters: Any, cotangent: Any, wanted: int) -> Any:
        mask = [part == wanted for part in range(3)]
        filters = filters.permute(self.outputs_first)
        return torch.ops.aten.convolution_backward.default(
            channels_first(cotangent), images, filters, None, *self.settings, mask
        )[wanted]

    def output(self, images: Any, filters: Any) -> Any:
        images, filters = padded(images, self.margins), filters.permute(self.outputs_first)
        return channels_last(torch.convolution(images, filters, None, *self.settings))

    def image_gradient(self, filters: Any, cotangent: Any) -> Any:
        like = channels_first(_unread(self.padded_sizes, cotangent))
        return cropped(self._backward(like, filters, cotangent, 0), self.margins)

    def filter_gradient(self, images: Any, cotangent: Any) -> Any:
        images, like = padded(images, self.margins), _unread(self.filter_sizes, cotangent)
        return self._backward(images, like, cotangent, 1).permute(self.outputs_last)


def _unread(sizes: tuple[int, ...], other: Any) -> Any:
    """Stands for a tensor of which PyTorch reads only the layout."""
    return torch.empty(sizes, dtype=other.dtype, device=other.device)


def _prepare(call: Call, first_setting: int, kernel_of: Callable[[Convolution], Kernel]) -> Kernel:
    if 0 in call.operands[0].sizes or 0 in call.operands[1].sizes:
        return filled(call)
    return narrowing(call, kernel_of(Convolution(call, first_setting)))


@tensor_operation("convolve", "conv2d")
def _convolve(call: Call) -> Kernel:
    return _prepare(call, 2, lambda convolution: convolution.output)


@tensor_operation("convolve_image_gradient", "conv2d_image_gradient")
def _image_gradient(call: Call) -> Kernel:
    return _prepare(call, 3, lambda convolution: convolution.image_gradient)


@tensor_operation("convolve_filter_gradient", "conv2d_filter_gradient")
def _filter_gradient(call: Call) -> Kernel:
    return _prepare(call, 3, lambda convolution: convolution.filter_gradient)
