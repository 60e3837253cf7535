"""No term, however it is made, lets one example move a private sum by more than the clip."""

import numpy as np
import pytest

import hansa

key, sample, private_sum, matmul = map(
    hansa.operation, ["random_key", "private_sample", "private_sum", "matmul"]
)


def summed(term, rows, weights):
    types = hansa.SequenceType((rows.dtype, (None, *rows.shape[1:]))), (rows.dtype, weights.shape)

    @hansa.local_computation(*types)
    def work(data, weights):
        terms = hansa.sequence_map(lambda x: term(x, weights), sample(data, 1.0, key(1)))
        return private_sum(terms, 0.0, key(1))

    placed = (hansa.FederatedType(each, hansa.CLIENTS) for each in types)
    run = hansa.federated_computation(*placed)(lambda *given: hansa.federated_map(work, given))
    return run([[rows]], [weights])[0]


def test_factors_whose_squares_underflow():
    def term(x, _):
        return matmul(x.reshape(1, 8) * 1e-170, x.reshape(1, 8) * 1e150, True, False) * 1e30

    assert np.linalg.norm(summed(term, np.ones((1, 8)), np.ones(2))) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 300, 13), (3, 129, 131), (26, 64, 1024), (7, 1000, 33)])
def test_a_term_that_magnifies_rounding_is_the_same_at_every_place(dtype, shape):
    rows, depth, columns = shape
    numbers = np.random.default_rng(0)
    example, weights = numbers.normal(size=(1, rows, depth)), numbers.normal(size=(depth, columns))

    def term(x, w):
        product = np.tanh(x.reshape(rows, depth) @ w / depth) @ w.T
        return (product * (1 / np.finfo(dtype).eps) % 7).sum(axis=0)

    one, many = (
        summed(term, example.repeat(count, 0).astype(dtype), weights.astype(dtype))
        for count in (1, 20)
    )
    assert np.linalg.norm(one) == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(many, 20 * one, rtol=3e-7)


def test_a_leaf_that_ignores_the_example_counts_in_each_norm():
    rows, weights = np.array([[3, 0], [0, 0], [np.nan, 0]], "f"), np.array([4, 0], "f")
    own, shared = summed(lambda x, w: (x.reshape(2), w), rows, weights)
    np.testing.assert_allclose([own[0], shared[0]], [3 / 5, 4 / 5 + 1], rtol=1e-6)
