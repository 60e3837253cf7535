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


lengths = itertools.count(1)


def outcome(program, rows):
    try:
        (found,) = tf.nest.flatten(program(rows))
        return int(np.sum(field(next(iter(found)), "age") if isinstance(found, Dataset) else found))
    except hansa.DataError as error:
        return "refused" if "keep a reference" in str(error) else error


def in_a_list(body, type):
    return tff.federated_computation(lambda x: [body(x)], type)


def without_python_objects(outer, inner, length, wraps=False):
    """The age in one row, which goes four ways. The length keeps its types apart from others'."""
    vector, one = tff.TensorType(np.int32, [length]), np.int32(np.arange(length) == 0)
    rows_of = lambda container: tff.SequenceType(container(weight=vector, age=vector))  # noqa: E731

    def trace():
        def age_in(data):
            return field(data.get_single_element(), "age")

        age = tff.tensorflow.computation(age_in, rows_of(inner))
        make = tff.tensorflow.computation(
            lambda: Dataset.from_tensors(inner(weight=70 * one, age=one))
        )
        same = tff.tensorflow.computation(lambda row: row, rows_of(outer).element)
        if wraps:
            return [tff.federated_computation(lambda data: age(data), rows_of(outer))]
        bodies = [
            lambda data: age(data),
            lambda data: age(tff.sequence_map(same, data)),
            lambda _: age(make()),
            lambda _: tff.sequence_map(same, make()),
        ]
        return [in_a_list(body, rows_of(outer)) for body in bodies]

    programs = trace()
    gc.collect()
    rows = [collections.OrderedDict(weight=70 * one, age=one)]
    with on_hansa():
        found = [outcome(program, rows) for program in programs]
        assert outcome(programs[0], Dataset.from_tensors(rows[0])) == found[0]
    return found


@pytest.mark.parametrize("outer", CONTAINERS)
def test_a_graph_of_dicts_needs_no_python_object(outer):
    assert without_python_objects(outer, collections.OrderedDict, next(lengths)) == [1] * 4


def test_a_graph_of_named_tuples_whose_object_is_gone_is_right_or_refused():
    no, dicts = "refused", collections.OrderedDict
    assert without_python_objects(dicts, Row, next(lengths)) == [no, no, 1, 1]
    assert without_python_objects(Row, Row, length := next(lengths)) == [1, no, 1, 1]
    # Now there are two kinds of graph with each type.
    assert without_python_objects(dicts, dicts, length) == [1, no, 1, no]
    assert without_python_objects(Row, Row, length) == [1, no, 1, no]
    for outer, inner in itertools.product([dicts, Row], repeat=2):
        found = without_python_objects(outer, inner, next(lengths), wraps=True)
        assert found == [1 if outer is inner else no]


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
