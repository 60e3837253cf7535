"""No two columns are ever swapped. All have one dtype here, so nothing else would show it.

TFF's own runtime refuses or swaps the fields of a named tuple that are not sorted, so those are
held against sums that are worked out by hand.
"""

import collections
import gc
import itertools

import attrs
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_federated as tff
from runtimes import Dataset, assert_agree, at_clients, on_hansa

import hansa

Row = collections.namedtuple("Row", "weight age")


@attrs.define
class Record:
    weight: object
    age: object


CONTAINERS = [collections.OrderedDict, Row, Record]
WEIGHTS, AGES = np.float32([70, 80, 90]), np.float32([1, 2, 4])


def field(row, name):
    return row[name] if isinstance(row, dict) else getattr(row, name)


def rows_type(container):
    return tff.SequenceType(container(weight=np.float32, age=np.float32))


def rows(container):
    return Dataset.from_tensor_slices(container(weight=WEIGHTS, age=AGES))


def add(total, row):
    return Row(total[0] + field(row, "weight"), total[1] + field(row, "age"))


def summer(container):
    return tff.tensorflow.computation(
        lambda data: data.reduce(Row(0.0, 0.0), add), rows_type(container)
    )


def maker(container):
    return tff.tensorflow.computation(lambda: rows(container))


def test_dicts_are_summed_into_a_named_tuple_with_the_same_fields():
    total = summer(collections.OrderedDict)
    totals = tff.federated_computation(
        lambda data: tff.federated_map(total, data), at_clients(total.type_signature.parameter)
    )
    data = rows(collections.OrderedDict)
    assert assert_agree(lambda: total(data)) == (240, 7)
    assert assert_agree(lambda: totals([data, data.take(1)])) == [(240, 7), (70, 1)]


@pytest.mark.parametrize(("outer", "inner"), itertools.product(CONTAINERS, repeat=2))
def test_from_the_caller_to_a_graph(outer, inner):
    total = summer(inner)
    program = tff.federated_computation(lambda data: total(data), rows_type(outer))
    listed = [{"age": age, "weight": weight} for weight, age in zip(WEIGHTS, AGES, strict=True)]
    plain = Dataset.from_tensor_slices((WEIGHTS, AGES))
    with on_hansa():
        for data in *map(rows, CONTAINERS), plain, listed, iter(listed):
            assert program(data) == (240, 7)


@pytest.mark.parametrize(("made", "read"), itertools.product(CONTAINERS, repeat=2))
def test_from_a_graph_to_a_graph_and_to_intrinsics(made, read):
    make, total = maker(made), summer(read)
    pair = Row(np.float32, np.float32), rows_type(read).element
    step = tff.tensorflow.computation(add, *pair)
    same = tff.tensorflow.computation(lambda row: row, pair[1])

    @tff.federated_computation
    def program():
        zero = Row(np.float32(0), np.float32(0))
        mapped = tff.sequence_map(same, make())
        return total(make()), tff.sequence_reduce(make(), zero, step), total(mapped), make(), mapped

    with on_hansa():
        *sums, as_made, mapped = program()
    assert sums == [(240, 7)] * 3
    for data, container in (as_made, made), (mapped, read):
        assert {type(row) for row in data} == {container}
        assert [field(row, "age") for row in data] == [1, 2, 4]


@pytest.mark.parametrize("container", CONTAINERS)
def test_graphs_whose_python_objects_are_gone(container):
    def trace():
        total, make = summer(container), maker(container)
        return tff.federated_computation(
            lambda data: (total(data), total(make()), make()), rows_type(container)
        )

    program = trace()
    gc.collect()
    listed = list(zip(WEIGHTS, AGES, strict=True))
    with on_hansa():
        for data in rows(container), rows(Row), listed:
            given, made, data = program(data)
            assert given == made == (240, 7)
            assert [field(row, "age") for row in data] == [1, 2, 4]
        if container is not collections.OrderedDict:
            with pytest.raises(hansa.DataError, match="use the same container"):
                program(rows(collections.OrderedDict))


def test_types_show_the_order_of_a_graph_that_was_saved():
    make = tff.tensorflow.computation(
        lambda: Dataset.range(3).map(lambda x: Row(weight=tf.cast(x, tf.float32), age=10 * x))
    )
    saved = tff.framework.serialize_computation(make)
    del make
    gc.collect()
    with on_hansa():
        data = tff.framework.deserialize_computation(saved)()
    assert [dict(row) for row in data] == [{"weight": x, "age": 10 * x} for x in range(3)]


def test_structs_are_matched_by_name():
    person = collections.OrderedDict(weight=np.int32, age=np.int32)
    ages = tff.federated_computation(lambda people: people.age, at_clients(person))
    backwards = [("age", 1), ("weight", 70)]
    with on_hansa():
        assert ages([dict(backwards), tff.structure.Struct(backwards), (70, 1)]) == [1, 1, 1]
