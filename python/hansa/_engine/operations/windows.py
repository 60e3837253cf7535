"""What convolutions and poolings share: their settings, and PyTorch's order of an image's axes."""

from collections.abc import Sequence
from typing import Any

import torch


def spread(given: Sequence[int], default: Sequence[int]) -> list[int]:
    """As many numbers as the default has, of which each one given stands for an equal share."""
    count = len(default)
    return [given[i * len(given) // count] for i in range(count)] if given else list(default)


def padding_of(given: Sequence[int], axis_count: int) -> list[tuple[int, int]]:
    """Before and after each axis."""
    sides = spread(given, [0] * 2 * axis_count)
    return list(zip(sides[::2], sides[1::2], strict=True))


def margins_of(padding: Sequence[tuple[int, int]]) -> list[int]:
    """What torch.constant_pad_nd takes, for images whose channels come first."""
    return [side for sides in reversed(padding) for side in sides]


# These two give views, which PyTorch knows as channels_last and takes without a copy.
def channels_first(images: Any) -> Any:
    return images.movedim(-1, 1)


def channels_last(images: Any) -> Any:
    return images.movedim(1, -1)


def padded(images: Any, margins: list[int], value: float = 0) -> Any:
    """From channels last to channels first."""
    images = channels_first(images)
    return torch.constant_pad_nd(images, margins, value) if any(margins) else images


def cropped(images: Any, margins: list[int]) -> Any:
    """Undoes `padded`."""
    if any(margins):
        images = torch.constant_pad_nd(images, [-margin for margin in margins])
    return channels_last(images)
