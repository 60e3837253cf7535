"""Seeded TFF programs, with nested structures, dictionaries in any order, and sequences.

Leaves mostly share a dtype and a shape, and each has a weight of its own in every step, so that two
which change places change the result.
"""

import collections
import functools
import random
from dataclasses import dataclass

import attrs
import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

NAMES = ["weight", "age", "x", "y", "label", "Z", "a", "b2", "b10"]


@dataclass
class Leaf:
    dtype: type
    shape: tuple


@dataclass
class Struct:
    make: object  # from a list of parts
    names: list | None
    parts: list


@functools.cache
def named_tuple(*names):
    return collections.namedtuple("Named", names)


@functools.cache
def attributes(*names):
    return attrs.make_class("Attributes", list(names))


def leaves(tree):
    return [tree] if isinstance(tree, Leaf) else [x for part in tree.parts for x in leaves(part)]


def build(tree, leaf):
    if isinstance(tree, Leaf):
        return leaf(tree)
    return tree.make([build(part, leaf) for part in tree.parts])


def read(tree, value):
    """The value's leaves, which are found by name wherever they have one."""
    if isinstance(tree, Leaf):
        return [value]
    if tree.names is None:
        parts = [value[at] for at in range(len(tree.parts))]
    else:
        parts = [value[x] if isinstance(value, dict) else getattr(value, x) for x in tree.names]
    return [x for part, item in zip(tree.parts, parts, strict=True) for x in read(part, item)]


def type_of(tree):
    return tff.types.to_type(build(tree, lambda leaf: tff.TensorType(leaf.dtype, leaf.shape)))


def leaf_function(mix, *trees):
    function = (lambda a, b: mix(a, b)) if len(trees) == 2 else (lambda a: mix(a))
    return tff.tensorflow.computation(function, *map(type_of, trees))


class Generator:
    """TFF's runtime swaps the columns of a dict in sequence_reduce, and has no sequence_map for
    what a graph has made. So with `for_tff`, a program has a graph that does their work."""

    def __init__(self, seed, for_tff=False):
        self.random, self.for_tff = random.Random(seed), for_tff

    def tree(self, is_element=False, depth=2):
        pick = self.random
        if depth == 0 or pick.random() < (0.1 if depth == 2 else 0.6):
            dtype = pick.choice([np.float32] * 6 + [np.int32, np.int64])
            return Leaf(dtype, pick.choice([()] * 5 + [(2,)]))
        parts = [self.tree(is_element, depth - 1) for _ in range(pick.randint(1, 3))]
        names = pick.sample(NAMES, len(parts))
        kinds = ["dict"] * 3 + ["named", "tuple"] + ["attrs", "list"] * (not is_element)
        match pick.choice(kinds):
            case "dict":
                return Struct(
                    lambda items: collections.OrderedDict(zip(names, items, strict=True)),
                    names,
                    parts,
                )
            case "named":
                # In a data set, TFF takes a named tuple only if its fields are sorted.
                names = sorted(names) if is_element else names
                return Struct(named_tuple(*names)._make, names, parts)
            case "attrs":
                return Struct(lambda items: attributes(*names)(*items), names, parts)
            case kind:
                # TFF's client cannot read a data set that has a tuple of one.
                parts *= 2 if is_element and len(parts) == 1 else 1
                return Struct({"tuple": tuple, "list": list}[kind], None, parts)

    def mixer(self, sources, target):
        """A function of TensorFlow from values of those trees to one of the target."""
        count = sum(len(leaves(source)) for source in sources)
        weights = [self.random.sample(range(1, 40), count) for _ in leaves(target)]

        def mix(*values):
            found = [x for pair in zip(sources, values, strict=True) for x in read(*pair)]
            sums = [tf.cast(tf.reduce_sum(x), tf.int64) for x in found]
            rows = iter(weights)

            def leaf(wanted):
                mixed = sum(x * weight for x, weight in zip(sums, next(rows), strict=True)) % 997
                return tf.cast(mixed + np.int64([0, 1] if wanted.shape else 0), wanted.dtype)

            return build(target, leaf)

        return mix

    def value(self, tree):
        return build(
            tree,
            lambda leaf: np.reshape(
                self.random.sample(range(50), 2)[: 1 + len(leaf.shape)], leaf.shape
            ).astype(leaf.dtype)[()],
        )

    def sequence(self, element):
        rows = [self.value(element) for _ in range(self.random.randint(1, 4))]
        if self.random.random() < 0.3:
            return rows
        columns = iter(np.stack(x) for x in zip(*(read(element, row) for row in rows), strict=True))
        data = tf.data.Dataset.from_tensor_slices(build(element, lambda _: next(columns)))
        return data.take(0) if self.random.random() < 0.1 else data

    def on_sequences(self, data, element):
        """One step from the clients' sequences to others."""
        given, target = tff.SequenceType(type_of(element)), self.tree(is_element=True)
        mix = self.mixer([element], target)

        # tf.data spreads a plain tuple over a function's parameters.
        is_spread = isinstance(element, Struct) and element.names is None

        def mapped(rows):
            return rows.map((lambda *row: mix(row)) if is_spread else mix)

        match self.random.choice(["map", "endless", "rebatch"]):
            case "map":
                steps, element = [mapped], target
            case "endless":
                steps = [lambda rows: rows.repeat(), lambda rows: rows.take(5)]
            case _:
                steps = [lambda rows: rows.batch(2), lambda rows: rows.unbatch()]
        for step in steps:
            function = tff.tensorflow.computation(step, given)
            data, given = tff.federated_map(function, data), function.type_signature.result
        return data, element

    def reduced(self, data, element):
        total, target = self.tree(is_element=True), self.tree(is_element=True)
        mix, step = self.mixer([element], target), self.mixer([total, target], total)
        zero, rows_type = self.value(total), tff.SequenceType(type_of(element))
        if self.random.random() < 0.5 or self.for_tff:
            reduce = tff.tensorflow.computation(
                lambda rows: rows.reduce(zero, lambda sum, row: step(sum, mix(row))), rows_type
            )
        else:
            start = tff.tensorflow.computation(lambda: zero)
            mapper, reducer = leaf_function(mix, element), leaf_function(step, total, target)
            reduce = tff.federated_computation(
                lambda rows: tff.sequence_reduce(tff.sequence_map(mapper, rows), start(), reducer),
                rows_type,
            )
        return tff.federated_map(reduce, data), total

    def aggregated(self, values, tree):
        are_floats = all(leaf.dtype is np.float32 for leaf in leaves(tree))
        kind = self.random.choice(["sum", "aggregate"] + ["mean", "max"] * are_floats)
        if kind != "aggregate":
            return getattr(tff, f"federated_{kind}")(values)
        add = tff.tensorflow.computation(
            lambda a, b: tf.nest.map_structure(tf.add, a, b), type_of(tree), type_of(tree)
        )
        zero = tff.tensorflow.computation(lambda: build(tree, lambda x: tf.zeros(x.shape, x.dtype)))
        report = leaf_function(self.mixer([tree], self.tree()), tree)
        return tff.federated_aggregate(values, zero(), add, add, report)

    def program(self):
        """Gives a computation, and its arguments."""
        element, state = self.tree(is_element=True), self.tree()

        @tff.federated_computation(
            tff.FederatedType(type_of(state), tff.SERVER),
            tff.FederatedType(tff.SequenceType(type_of(element)), tff.CLIENTS),
        )
        def program(server, data):
            rows = element
            for _ in range(self.random.randint(0, 2)):
                data, rows = self.on_sequences(data, rows)
            values, tree = self.reduced(data, rows)
            if self.random.random() < 0.7:
                given, tree = (tree, state), self.tree()
                function = leaf_function(self.mixer(given, tree), *given)
                values = tff.federated_map(function, (values, tff.federated_broadcast(server)))
            results = [("total", self.aggregated(values, tree)), ("each", values), ("data", data)]
            return collections.OrderedDict(self.random.sample(results, self.random.randint(1, 3)))

        clients = [self.sequence(element) for _ in range(self.random.randint(1, 3))]
        return program, (self.value(state), clients)

    def shuffled(self, value):
        """The same, with the keys of each dictionary in another order."""
        if isinstance(value, dict):
            items = self.random.sample(list(value.items()), len(value))
            return {name: self.shuffled(item) for name, item in items}
        if type(value) in (list, tuple):
            return type(value)(map(self.shuffled, value))
        return value
