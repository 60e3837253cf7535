"""TensorFlow functions of a data set of int64, which between them use most of tf.data."""

import collections

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset


def total(numbers):
    return numbers.reduce(np.int64(0), lambda so_far, x: so_far + tf.reduce_sum(x))


def count(elements):
    return elements.reduce(np.int64(0), lambda so_far, _: so_far + 1)


def add_to_variable(numbers):
    variable = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def add_all():
        for x in numbers:
            variable.assign_add(x)
        return variable.read_value()

    return add_all()


@tf.function
def iterate(numbers):
    so_far = tf.constant(0, tf.int64)
    for x in iter(numbers):
        so_far += x
    return so_far


@tf.function
def stop_early(numbers):
    so_far = tf.constant(0, tf.int64)
    for x in numbers:
        if x > 3:
            break
        so_far += x
    return so_far


@tf.function
def check(x):
    tf.debugging.assert_non_negative(x)


@tf.function
def double(x):
    return 2 * x


def checked(x):
    check(x)
    return double(x)


def branch(x):
    tf.cond(x > 2, lambda: check(x), lambda: None)
    return tf.cond(x > 2, lambda: x, lambda: -x)


def pair(x):
    return tf.cast(x, tf.int32), tf.cast(-x, tf.int32)


def reduce_to_pair(x):
    found = Dataset.range(x).reduce((0, 0), lambda state, _: (state[0] + 1, state[1] + 2))
    return tf.cast(found[0] * found[1], tf.int64)


def look_up(numbers):
    keys = tf.range(10, dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys * keys), -1)
    return total(numbers.map(table.lookup))


LEAVES = {
    "identity": lambda d: d,
    "twice": lambda d: (d, d),
    "unused": lambda _: 1,
    "nothing": lambda _: (),
    "variable": add_to_variable,
    "iterator": iterate,
    "break": stop_early,
    "function in map": lambda d: total(d.map(checked)),
    "function in result": lambda d: d.map(checked),
    "branch in map": lambda d: total(d.map(branch)),
    "int32 pairs": lambda _: count(Dataset.range(4).map(pair)),
    "int32 pairs in result": lambda d: d.map(pair),
    "int32 reduce in map": lambda _: total(Dataset.range(4).map(reduce_to_pair)),
    "empty field": lambda d: count(d.map(lambda x: collections.OrderedDict(x=x, y=()))),
    "own source": lambda _: total(Dataset.range(6).map(checked)),
    "table": look_up,
    "filter": lambda d: d.filter(lambda x: x % 2 < 1),
    "batches": lambda d: d.batch(3),
    "parallel": lambda d: total(d.map(double, tf.data.AUTOTUNE).prefetch(2)),
    "flat_map": lambda d: total(d.flat_map(Dataset.range)),
    "interleave": lambda d: d.interleave(Dataset.range, 2),
    "inner reduce": lambda d: total(d.map(lambda x: total(Dataset.range(x)))),
    "inner function": lambda d: total(d.map(lambda x: iterate(Dataset.range(x)))),
    "reduce in reduce": lambda d: d.reduce(np.int64(0), lambda a, x: a + total(Dataset.range(x))),
    "windows": lambda d: d.window(2).flat_map(lambda w: w.batch(2)),
    "groups": lambda d: d.group_by_window(lambda x: x % 2, lambda _, w: w.batch(2), 2),
    "padding": lambda d: d.map(tf.range).padded_batch(2),
    "scan": lambda d: d.scan(np.int64(0), lambda a, x: (a + x, a)),
    "unique": lambda d: d.map(lambda x: x // 2).unique(),
    "shuffle": lambda d: d.shuffle(8, seed=1),
    "zip": lambda d: Dataset.zip((d, d.skip(1).map(tf.strings.as_string))),
    "single": lambda d: d.batch(100).get_single_element(),
    "cardinality": lambda d: d.cardinality(),
    "ragged": lambda d: total(d.map(tf.range).ragged_batch(2).map(lambda x: x.flat_values)),
}
