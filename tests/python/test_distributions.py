"""Special functions, distributions and factors, against SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import hansa

distributions = hansa.library.distributions
DEGREES = np.array([0.3, 1, 2, 3.5, 10, 23, 25, 180, 4e3, 9e4, 2e5, 1e7])
# Chances from both ends, at which the tails are tried.
TAILS = np.concatenate([10.0 ** -np.linspace(1, 299, 40), np.linspace(0.02, 0.98, 25), [1 - 1e-9]])


def call(function: Callable[..., Any] | str, *arguments: Any) -> Any:
    traced = hansa.operation(function) if isinstance(function, str) else function
    computation = hansa.local_computation(lambda values: traced(*values))
    return computation(tuple(np.asarray(each, np.float64) for each in arguments))


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("exp", np.exp), ("log", np.log), ("sigmoid", special.expit), ("log1p", np.log1p)],
)
def test_float64_functions_are_good_to_the_last_bits(name: str, oracle: Callable[..., Any]) -> None:
    x = np.exp(np.random.default_rng(0).uniform(-40, 6.5, 5000))
    x = x if name.startswith("log") else np.concatenate([x, -x])
    assert_allclose(call(name, x), oracle(x.astype(np.longdouble)), rtol=4e-16)


def test_digamma_and_trigamma() -> None:
    x = np.concatenate([10 ** np.linspace(-8, 12, 300), np.linspace(0.1, 30, 300)])
    assert_allclose(call("digamma", x), special.digamma(x), rtol=1e-14, atol=2e-15)
    assert_allclose(call("trigamma", x), special.polygamma(1, x), rtol=1e-14)
    below = -np.linspace(0.13, 20.13, 41)
    assert_allclose(call("digamma", below), special.digamma(below), rtol=1e-12)
    assert_allclose(call("trigamma", below), special.polygamma(1, below), rtol=1e-12)


def test_incomplete_beta() -> None:
    # Further out, SciPy's own steps underflow. The tails of t go on to 1e-300.
    a, b, p = np.meshgrid(DEGREES, DEGREES, TAILS[TAILS > 1e-240])
    x = special.betaincinv(a, b, p)
    kept = x > 1e-300
    a, b, x = a[kept], b[kept], x[kept]
    assert_allclose(call("incomplete_beta", a, b, x), special.betainc(a, b, x), 1e-9, 1e-300)


def test_normal_and_chi_squared_tails() -> None:
    z = stats.norm.isf(TAILS)
    assert_allclose(call(distributions.normal_tail, z), stats.norm.sf(z), rtol=1e-12)
    x = stats.chi2.isf(TAILS[:, None], DEGREES)
    assert_allclose(
        call(distributions.chi_squared_tail, x, DEGREES), stats.chi2.sf(x, DEGREES), 1e-9
    )
    edges = call(distributions.chi_squared_tail, [-1e-12, 0, 1e308, np.inf, np.nan], 3)
    assert_array_equal(edges, [1, 1, 0, 0, np.nan])


def test_t_tails() -> None:
    t = np.concatenate([10 ** np.linspace(-9, 60, 70), np.linspace(-38, 38, 153)])[:, None]
    degrees = np.append(DEGREES[2:], [1e12, np.inf])
    assert_allclose(call(distributions.t_tail, t, degrees), stats.t.sf(t, degrees), 1e-10, 1e-300)
    t = np.array([-np.inf, -3, 0, 1e-9, 2, 1e99, 1e101, 1e299, np.inf, np.nan])
    assert_allclose(call(distributions.t_tail, t, 1), np.arctan2(1, t) / np.pi, rtol=1e-12)


def test_f_tails() -> None:
    first, second, p = np.meshgrid(DEGREES[:8], DEGREES, TAILS[TAILS > 1e-240])
    x = np.minimum(stats.chi2.isf(p, first) / first * p ** (-0.5 / second.clip(1)), 1e200)
    found = call(distributions.f_tail, x, first, second)
    assert_allclose(found, stats.f.sf(x, first, second), 1e-8, 1e-300)
    assert_allclose(call(distributions.f_tail, 2.5, 4, np.inf), stats.chi2.sf(10, 4), rtol=1e-13)
    assert_array_equal(call(distributions.f_tail, [0, np.inf, np.nan], 2, 5), [1, 0, np.nan])


def test_quantiles() -> None:
    p = np.append(TAILS, [0, 1, -0.1, np.nan])
    assert_allclose(call(distributions.normal_quantile, p), stats.norm.ppf(p), 1e-13, 1e-15)
    degrees = np.append(DEGREES[2:], np.inf)
    t = call(distributions.t_quantile, TAILS[:, None], degrees)
    assert_allclose(stats.t.cdf(t, degrees) / TAILS[:, None], 1, rtol=1e-9)
    assert np.isnan(call(distributions.t_quantile, 0.975, [0, -1, np.nan])).all()


def test_bare_numbers_keep_their_digits() -> None:
    quantile = hansa.local_computation(lambda: distributions.t_quantile(0.975, 7))
    assert quantile() == pytest.approx(stats.t.ppf(0.975, 7), rel=1e-13)


@pytest.mark.parametrize("failing", [0, 1, 70, 299, 300])
def test_a_large_factor_is_right_up_to_the_column_that_fails(failing: int) -> None:
    rows = np.random.default_rng(failing).normal(size=(600, 300))
    matrix = rows.T @ rows
    expected = linalg.cholesky(matrix, lower=True)
    matrix[failing : failing + 1, failing : failing + 1] = 1e-3 * (failing > 1)
    expected[:, failing:] = np.nan
    assert_allclose(call("cholesky", matrix), expected, atol=1e-11)
