"""The special functions that PyTorch lacks, or gives otherwise. They are worked in float64."""

import math
from typing import Any

import torch

from hansa._engine.table import Call, Kernel, holder_of, tensor_operation

HIGHEST_ORDER = 169
# Stirling's series in odd powers of 1 / x, which is good to the last bit from LARGE up.
STIRLING_TERMS = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156
LARGE = 12
# No kernel may stop when its values have settled, so the continued fraction has a fixed depth. Its
# levels are made several at a time, which trades memory for calls.
LEVEL_COUNT, LEVELS_AT_ONCE = 512, 64
# If both parameters are beyond this, that depth is too little near the mean, and the result is NaN.
LARGEST_PARAMETER = 1e6


def _in_float64(call: Call, kernel: Kernel) -> Kernel:
    holder = holder_of(call.result.dtype)
    return lambda *operands: kernel(*(x.double() for x in operands)).to(holder)


def _derivative_of_digamma(order: Any, x: Any) -> Any:
    order = order.floor()
    sign, zeta = 2 * (order % 2) - 1, torch.special.zeta
    # Hurwitz's zeta is reflected below 0, where PyTorch would add a term for each unit of x.
    part = x - x.floor()
    reflected = zeta(order + 1, part) + sign * (
        zeta(order + 1, 1 - part) - zeta(order + 1, 1 + x.abs())
    )
    total = torch.where(x < 0, reflected, torch.where(x.isinf(), 0, zeta(order + 1, x.abs())))
    value = torch.where(order == 0, x.digamma(), sign * (order + 1).lgamma().exp() * total)
    return torch.where((order >= 0) & (order <= HIGHEST_ORDER), value, torch.nan)


@tensor_operation("polygamma")
def _polygamma(call: Call) -> Kernel:
    return _in_float64(call, _derivative_of_digamma)


@tensor_operation("trigamma")
def _trigamma(call: Call) -> Kernel:
    # PyTorch's own has only nine digits.
    one = torch.ones((), dtype=torch.float64, device=call.device)
    return _in_float64(call, lambda x: _derivative_of_digamma(one, x))


@tensor_operation("incomplete_gamma")
def _incomplete_gamma(call: Call) -> Kernel:
    return _in_float64(
        call, lambda a, x: torch.where((a > 0) & a.isfinite(), torch.igammac(a, x), torch.nan)
    )


def _stirling_error(x: Any) -> Any:
    """What Stirling's formula lacks of log_gamma(x)."""
    series, square = 0.0, x * x
    for term in reversed(STIRLING_TERMS):
        series = series / square + term
    direct = x.lgamma() - (x - 0.5) * x.log() + x - 0.5 * math.log(2 * math.pi)
    return torch.where(x < LARGE, direct, series / x)


def _deviance(a: Any, mean: Any, gap: Any) -> Any:
    """a log(a / mean) + gap, where gap is mean - a."""
    return gap - a * torch.where(gap.abs() < a / 2, (gap / a).log1p(), mean.log() - a.log())


def _lower_beta(levels: Any, a: Any, b: Any, x: Any, y: Any) -> Any:
    """For y = 1 - x, and an x that is not far above the mean, by DiDonato and Morris's fraction."""
    total, gap = a + b, a * y - b * x
    errors = _stirling_error(torch.stack((total, a, b)))
    deviances = _deviance(a, total * x, -gap) + _deviance(b, total * y, gap)
    exponent = errors[0] - errors[1] - errors[2] - deviances
    front = (a / total * b / (2 * math.pi)).sqrt() * exponent.exp()
    tail = torch.zeros_like(front)
    for n in levels:
        middle = a + (2 * n - 1)
        part = n * (b - n) * x / middle
        numerators = (a + (n - 1)) / middle * (total + (n - 1)) * x * part
        denominators = n + part + (a + n) / (middle + 2) * (gap + 1 + n * (1 + y))
        for numerator, denominator in zip(numerators.unbind(), denominators.unbind(), strict=True):
            tail = numerator / (denominator + tail)
    tail = torch.where(torch.minimum(a, b) > LARGEST_PARAMETER, torch.nan, tail)
    return torch.where(front == 0, 0, (front / (a / (a + 1) * (gap + 1) + tail)).clamp(max=1))


@tensor_operation("incomplete_beta")
def _incomplete_beta(call: Call) -> Kernel:
    deepest_first = torch.arange(LEVEL_COUNT, 0, -1, dtype=torch.float64, device=call.device)
    levels = deepest_first.reshape(-1, LEVELS_AT_ONCE, *[1] * len(call.result.sizes)).unbind()

    def integrate(a: Any, b: Any, x: Any) -> Any:
        is_low, y = x < (a + 1) / (a + b + 2), 1 - x
        turned = (torch.where(is_low, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
        lower = _lower_beta(levels, *turned)
        is_defined = (a > 0) & (b > 0) & (a + b).isfinite() & (x >= 0) & (x <= 1)
        return torch.where(is_defined, torch.where(is_low, lower, 1 - lower), torch.nan)

    return _in_float64(call, integrate)
