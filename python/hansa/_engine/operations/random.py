"""Keys and random numbers, from the same Philox 4x32-10 as the native engine's.

Of a block's four words (a, b, c, d), the pairs (a, c) and (b, d) are each one int64 tensor, so that
a round takes six calls however many blocks there are.
"""

import math
from typing import Any

import torch

from hansa._engine.table import Call, Kernel, holder_of, tensor_operation

WORD = 2**32 - 1
ROUND_COUNT = 10
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
# The last word of a counter keeps derived keys apart from drawn numbers.
FOLD_DOMAIN = 1


def _philox(device: Any, pair_sizes: tuple[int, ...]) -> Kernel:
    """From a key and a counter's two pairs, gives the two pairs of its block.

    Pairs lie along the first axis. The second pair's bits above 32 mean nothing, in or out.
    """

    def constant(values: Any) -> Any:
        return torch.tensor(values, device=device)

    multipliers = constant(MULTIPLIERS).reshape(pair_sizes)
    steps = constant([[step * count for step in KEY_STEPS] for count in range(ROUND_COUNT)])
    steps = steps.reshape(ROUND_COUNT, *pair_sizes)
    width, word = constant(32), constant(WORD)

    def generate(key: Any, even: Any, odd: Any) -> tuple[Any, Any]:
        for round_key in (key.reshape(pair_sizes) + steps).unbind():
            products = (even * multipliers).flip(0)
            even, odd = ((products >> width) ^ odd ^ round_key) & word, products
        return even, odd

    return generate


@tensor_operation("random_key")
def _random_key(call: Call) -> Kernel:
    shifts = torch.tensor([0, 32], device=call.device)
    return lambda seed: (seed.long() >> shifts) & WORD


@tensor_operation("random_fold")
def _random_fold(call: Call) -> Kernel:
    generate = _philox(call.device, (2,))
    is_first = torch.tensor([True, False], device=call.device)
    first_word = is_first * WORD

    def fold(key: Any, number: Any) -> Any:
        number = number.long()
        even, odd = generate(
            key, number & first_word, torch.where(is_first, number >> 32, FOLD_DOMAIN)
        )
        return torch.stack((even[0], odd[0] & WORD))

    return fold


def _drawing_blocks(device: Any, count: int) -> Kernel:
    """From a key, gives the two pairs [2, count] of its first blocks."""
    generate = _philox(device, (2, 1))
    counters = torch.arange(count, device=device) * torch.tensor([[1], [0]], device=device)
    low, high = counters & WORD, counters >> 32

    def draw(key: Any) -> tuple[Any, Any]:
        even, odd = generate(key, low, high)
        return even, odd & WORD

    return draw


def _top_53_bits(high: Any, low: Any) -> Any:
    return (high << 21) | (low >> 11)


def _in_order(call: Call, by_block: Any) -> Any:
    """The result, from numbers whose first axis is that of the blocks."""
    return by_block.flatten()[: math.prod(call.result.sizes)].reshape(call.result.sizes)


@tensor_operation("random_uniform_like")
def _random_uniform_like(call: Call) -> Kernel:
    is_single = call.result.dtype == "float32"
    block_count = math.ceil(math.prod(call.result.sizes) / (4 if is_single else 2))
    draw = _drawing_blocks(call.device, block_count)

    def singles(key: Any) -> Any:
        words = torch.stack([pair.T for pair in draw(key)], -1)
        return (_in_order(call, words) >> 8).float() * 2.0**-24

    def doubles(key: Any) -> Any:
        return _in_order(call, _top_53_bits(*draw(key)).T).double() * 2.0**-53

    return singles if is_single else doubles


@tensor_operation("random_normal_like")
def _random_normal_like(call: Call) -> Kernel:
    holder = holder_of(call.result.dtype)
    draw = _drawing_blocks(call.device, math.ceil(math.prod(call.result.sizes) / 2))

    def normals(key: Any) -> Any:
        first, second = _top_53_bits(*draw(key)).unbind()
        # The logarithm of 1 - u is taken from whichever of u and 1 - u a float32 holds better.
        uniform, rest = first.to(holder) * 2.0**-53, (2**53 - first).to(holder) * 2.0**-53
        radius = (-2 * torch.where(uniform < 0.5, (-uniform).log1p(), rest.log())).sqrt()
        angle = second.to(holder) * (2 * math.pi * 2.0**-53)
        return _in_order(call, torch.stack((radius * angle.cos(), radius * angle.sin()), -1))

    return normals
