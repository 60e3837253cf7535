"""Clients that scatter straight into the total of all, and those that must not, against NumPy."""

import numpy as np
import pytest

import hansa

scatter_add = hansa.operation("scatter_add")
PLACES = 7

# Each gives the next carry from the last one and a batch's scattered sums.
STEPS = {
    "both add": lambda a, b, new: (a + new(1), b + new(2)),
    "one grows": lambda a, b, new: (a + new(1), 2 * b + new(2)),
    "one reads the other's old value": lambda a, b, new: (a + new(1), b + a),
    "one reads the other's new value": lambda a, b, new: (c := a + new(1), b + c),
    "they swap": lambda a, b, new: (b + new(1), a + new(2)),
}
ENDS = [lambda a, b: (a, b), lambda a, b: (b, a), lambda a, b: (a, a), lambda a, b: (a, a * b)]


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
@pytest.mark.parametrize("name", STEPS)
def test_loops_at_clients(name, dtype):
    random, step = np.random.default_rng(0), STEPS[name]
    clients = [
        [random.integers(PLACES, size=random.integers(5), dtype=np.int32) for _ in range(i % 4)]
        for i in range(70)
    ]
    batches = "{int32[?]*}@CLIENTS"
    zeros = hansa.operation("zeros_like")

    def add_batch(carry, places):
        like = np.zeros(PLACES, dtype)
        return step(*carry, lambda k: scatter_add((places * 0 + k).astype(dtype), places, like))

    for end in ENDS:
        for first in 0, 3:

            def own(client, end=end, first=first):
                none = zeros(np.zeros(PLACES, dtype))
                start = (none, none + first if first else none)
                return end(*hansa.sequence_reduce(client, start, add_batch))

            expected = np.zeros((2, PLACES))
            for client in clients:
                carry = np.zeros(PLACES), np.full(PLACES, first)
                for places in client:
                    counts = np.bincount(places, minlength=PLACES)
                    carry = step(*carry, counts.__mul__)
                expected += end(*carry)
            total = hansa.federated_computation(batches)(
                lambda all, own=own: hansa.federated_sum(hansa.federated_map(own, all))
            )
            np.testing.assert_array_equal(total(clients), expected)


@pytest.mark.parametrize(
    ("dtype", "modulus"),
    [(np.int32, 1), (np.int32, 2**30), (np.int64, 2**62), (np.int64, 2**40 + 1), (np.uint8, 16)],
)
def test_a_modular_sum_of_members_that_are_negative_or_overflow(dtype, modulus):
    limits = np.iinfo(dtype)
    members = np.random.default_rng(0).integers(limits.min, limits.max, (50, 3), dtype)
    total = hansa.federated_computation(f"{{{dtype.__name__}[3]}}@CLIENTS")(
        lambda all: hansa.federated_secure_modular_sum(all, dtype(modulus))
    )
    assert list(total(list(members))) == list(members.astype(object).sum(axis=0) % modulus)
