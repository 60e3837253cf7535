"""Forms of PyTorch's functions that have the same values, and suit some way of calling a module."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from hansa._engine.mapping import are_mapped, on_stacks


def _stacked_linear(rows: Any, weight: Any, bias: Any = None) -> Any:
    turned = (rows if rows.ndim == 3 else rows.reshape(len(rows), -1, rows.shape[-1])).mT
    found = weight.bmm(turned) if bias is None else bias.unsqueeze(2).baddbmm(weight, turned)
    found = found.mT.contiguous()
    return found if rows.ndim == 3 else found.view(*rows.shape[:-1], -1)


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    """Otherwise the weight's gradient comes transposed, and is slower to make and to apply."""
    given = (input, weight) if bias is None else (input, weight, bias)
    if weight.ndim == 2 and 0 < input.numel() <= weight.numel() and are_mapped(*given):
        return on_stacks(_stacked_linear, *given)
    return functional.linear(*given)


def _unfused(attend: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The fused kernels of attention have no rule for vmap."""
    with sdpa_kernel(SDPBackend.MATH):
        return attend(*arguments, **options)


def _channels_last(images: Any) -> Any:
    """So are their gradients. The layers after keep that layout, and are faster in it."""
    if not isinstance(images, torch.Tensor) or images.ndim != 4:
        return images
    turned = images.permute(0, 2, 3, 1)
    return turned.reshape(-1).view(turned.shape).permute(0, 3, 1, 2)


def _convolve(input: Any, *arguments: Any, **options: Any) -> Any:
    return functional.conv2d(_channels_last(input), *arguments, **options)


def _pool(*arguments: Any, **options: Any) -> Any:
    return _channels_last(functional.max_pool2d(*arguments, **options))


def _view(x: Any, *sizes: Any, **options: Any) -> Any:
    """A module may flatten images with `view`, which that layout does not allow."""
    is_plain = x.is_contiguous() or options or isinstance(sizes[0], torch.dtype)
    return x.view(*sizes, **options) if is_plain else x.reshape(*sizes)


def _binary_cross_entropy(input: Any, target: Any, *arguments: Any, **options: Any) -> Any:
    """CUDA's autocast refuses it."""
    with torch.autocast(input.device.type, enabled=False):
        return functional.binary_cross_entropy(input.float(), target.float(), *arguments, **options)


WHEN_NARROW = {functional.binary_cross_entropy: _binary_cross_entropy}
WHEN_MAPPED = {functional.linear: _linear} | {
    attend: partial(_unfused, attend)
    for attend in (functional.scaled_dot_product_attention, functional.multi_head_attention_forward)
}
WHEN_ALONE = {functional.conv2d: _convolve, functional.max_pool2d: _pool, torch.Tensor.view: _view}
