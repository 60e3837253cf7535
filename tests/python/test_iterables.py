"""Python's iterables as sequences, which are read only as far as a program needs them."""

import itertools
import operator

import numpy as np
import pytest
from conftest import run_python

import hansa

total = hansa.federated_computation(lambda x: hansa.sequence_sum(x), "int64*")
twice = hansa.federated_computation(lambda x: (total(x), total(x)), "int64*")


@hansa.federated_computation("int64*", "int64")
def scaled(numbers, factor):
    return hansa.sequence_map(lambda x: x * factor, numbers)


@hansa.external_function("int64*", result="int64*")
def first_four(numbers):
    return itertools.islice(numbers, 4)


def test_only_what_is_taken_is_read():
    counter = itertools.count()
    program = hansa.federated_computation(lambda x: total(first_four(scaled(x, 10))), "int64*")
    assert program(counter) == 60
    assert next(counter) == 4
    assert program(range(10**18)) == 60


def test_an_endless_result_is_read_after_the_call():
    result = scaled(scaled(itertools.count(1), 2), 5)
    for _ in range(2):
        assert list(itertools.islice(result, 3)) == [10, 20, 30]
    assert scaled(range(3), 2) == [0, 2, 4]


def test_a_result_does_not_see_later_changes_to_an_argument():
    scale = hansa.federated_computation(
        lambda numbers, by: hansa.sequence_map(lambda x: x * by, numbers), "int64*", "int64[9999]"
    )
    result = scale(iter([1, 2]), factors := np.full(9999, 3))
    factors[:] = 0
    assert [row[0] for row in result] == [3, 6]


def test_a_result_goes_round_and_round():
    same = hansa.federated_computation(lambda x: x, "int64*")
    numbers = iter([1, 2])
    for _ in range(2000):
        numbers = same(numbers)
    assert list(numbers) == [1, 2]


OVERFLOW = """
import hansa
same = hansa.federated_computation(lambda x: x, "int64*")
at_depth = lambda depth, numbers: at_depth(depth - 1, numbers) if depth else list(numbers)
for depth in range(10):
    numbers = iter([1, 2])
    for _ in range(300):
        numbers = same(iter(numbers))
    try:
        print(at_depth(depth, numbers))
    except (RecursionError, hansa.RunError):
        print("raised")
"""


def test_running_out_of_stack_never_looks_like_the_end():
    assert set(run_python("-c", OVERFLOW).stdout.splitlines()) <= {"raised", "[1, 2]"}


def test_maps_may_pile_up():
    @hansa.federated_computation("int64*")
    def many(numbers):
        def step(state):
            return state[0] + 1, hansa.sequence_map(lambda x: x + 1, state[1])

        return total(hansa.while_loop((0, numbers), lambda state: state[0] < 50_000, step)[1])

    assert many(iter([1, 2])) == 100_003


def test_a_generator_can_be_read_twice_and_may_reuse_its_array():
    def rows():
        row = np.zeros(5000, np.int64)
        for _ in range(3):
            row += 1
            yield row

    sums = hansa.federated_computation(
        lambda x: (hansa.sequence_sum(x), hansa.operation("stack")(x)), "int64[5000]*"
    )
    summed, stacked = sums(rows())
    assert (summed[0], stacked[:, 0].tolist()) == (6, [1, 2, 3])


class Rows:
    """40 MB, which is more than is kept."""

    def __init__(self, starts_again):
        self.starts_again, self.index = starts_again, 0

    def __iter__(self):
        self.index *= not self.starts_again
        while self.index < 40:
            self.index += 1
            yield np.full(125_000, self.index)


def test_a_long_iterable_is_started_again_or_refused():
    @hansa.federated_computation("int64[125000]*")
    def sum_and_product(rows):
        first = hansa.sequence_reduce(rows, np.int64(0), lambda sum, row: sum + row[0])
        return hansa.sequence_reduce(rows, first, lambda sum, row: sum + first * row[1])

    assert sum_and_product(Rows(starts_again=True)) == 820 + 820 * 820
    for rows in Rows(starts_again=False), iter(Rows(starts_again=True)):
        with pytest.raises(hansa.DataError, match="read twice"):
            sum_and_product(rows)


def test_a_generators_exception_reaches_the_caller_and_is_never_taken_for_its_end():
    result = scaled((1 // x for x in [1, 0, 1]), 1)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            list(result)
    with pytest.raises(hansa.DataError, match="expected int64"):
        twice(iter([1, "two"]))


def test_what_has_no_length_is_refused_at_the_clients():
    summed = hansa.federated_computation(lambda x: hansa.federated_sum(x), "{int32}@CLIENTS")
    assert summed(range(4)) == summed(np.arange(4)) == 6
    for clients in (x for x in [1]), map(operator.neg, [1]), itertools.count():
        with pytest.raises(hansa.DataError, match="has no length"):
            summed(clients)
    with pytest.raises(hansa.DataError, match="expected 2 fields"):
        hansa.federated_computation(lambda x: x, "<int32,int32>")(itertools.count())


INTERRUPTED = """
import itertools, os, resource, signal, sys
import numpy as np, hansa

def row(index):
    if index == 100:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    if index == 1500:
        os.kill(os.getpid(), signal.SIGINT)
    return np.ones(125_000)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(120)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
rows = "float64[125000]*"
count = hansa.external_function(rows, result="int64")(lambda rows: sum(1 for _ in rows))
for reduce in hansa.sequence_sum, count:
    program = hansa.federated_computation(
        lambda x: reduce(hansa.sequence_map(np.negative, x)), rows
    )
    try:
        program(map(row, itertools.count()))
    except KeyboardInterrupt:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_an_endless_reduction_stops_at_ctrl_c_in_flat_memory(monkeypatch):
    # Each thread of BLAS would take its own part of the limit.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    peaks_kb = list(map(int, run_python("-c", INTERRUPTED).stdout.split()))
    assert len(peaks_kb) == 4
    assert peaks_kb[1] - peaks_kb[0] < 50_000 and peaks_kb[3] - peaks_kb[2] < 50_000
