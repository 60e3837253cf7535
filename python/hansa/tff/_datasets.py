"""Sequences into and out of TensorFlow graphs, where they are tf.data data sets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from hansa._containers import Names
from hansa._types import SequenceType, StructType, TensorType, Type
from hansa._values import refuse_endless


def flatten(value: Any, type: Type) -> list[Any]:
    """Of a value whose structs are lists."""
    if not isinstance(type, StructType):
        return [value]
    return [leaf for item, part in zip(value, type, strict=True) for leaf in flatten(item, part)]


def nest(leaves: Iterator[Any], type: Type) -> Any:
    return [nest(leaves, part) for part in type] if isinstance(type, StructType) else next(leaves)


def _named_structs(type: Type) -> set[Names]:
    own = {type.names} if isinstance(type, StructType) and all(type.names) else set()
    return own.union(*map(_named_structs, type._parts))


def _components(type: Type, ordered: set[Names], first: int = 0) -> list[tuple[int, Any]]:
    """The leaves with their positions, in tf.data's order, which sorts a dict's keys."""
    if not isinstance(type, StructType):
        if not isinstance(type, TensorType):
            raise NotImplementedError(f"Hansa cannot hand TensorFlow a sequence of {type}")
        return [(first, type)]
    fields = []
    for part in type:
        fields.append(_components(part, ordered, first))
        first += len(fields[-1])
    if all(type.names) and type.names not in ordered:
        fields = [fields[type.names.index(name)] for name in sorted(map(str, type.names))]
    return [component for field in fields for component in field]


def _spec(type: TensorType) -> Any:
    return tf.TensorSpec(type.shape, tf.string if type.dtype.kind == "U" else type.dtype)


class _Ragged:
    """One leaf of every element. Shapes may differ, as a last batch's does."""

    def __init__(self, type: TensorType) -> None:
        self._spec = _spec(type)
        self._numbers = tf.compat.v1.placeholder(self._spec.dtype, [None])
        self._axes = tf.compat.v1.placeholder(tf.int64, [None])
        # For each element, where its numbers and its axes start.
        self._starts = tf.compat.v1.placeholder(tf.int64, [None, 2])

    def at(self, index: Any) -> Any:
        start, end = self._starts[index], self._starts[index + 1]
        leaf = tf.reshape(self._numbers[start[0] : end[0]], self._axes[start[1] : end[1]])
        leaf.set_shape(self._spec.shape)
        return leaf

    def feeds(self, leaves: Sequence[Any]) -> dict[Any, Any]:
        dtype = self._spec.dtype.as_numpy_dtype
        arrays = [np.asarray(leaf, dtype) for leaf in leaves]
        return {
            self._numbers: np.concatenate([np.empty(0, dtype), *(x.ravel() for x in arrays)]),
            self._axes: np.array([size for x in arrays for size in x.shape], np.int64),
            self._starts: np.cumsum([(0, 0), *((x.size, x.ndim) for x in arrays)], 0),
        }


class DatasetInput:
    """`tensor` takes the place of the graph's own input, `name`."""

    def __init__(self, binding: Any, type: SequenceType, ordered: set[Names]) -> None:
        self._element = type.element
        self._leaves = {at: _Ragged(leaf) for at, leaf in _components(type.element, ordered)}
        self._count = tf.compat.v1.placeholder(tf.int64, [])
        dataset = tf.data.Dataset.range(self._count).map(
            tf.autograph.experimental.do_not_convert(
                lambda index: tuple(leaf.at(index) for leaf in self._leaves.values())
            )
        )
        self.name = binding.variant_tensor_name or binding.graph_def_tensor_name
        # tf.data would optimise this again for each client, which takes longer than reading it.
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        variant = tf.data.experimental.to_variant(dataset.with_options(options))
        self.tensor = variant if binding.variant_tensor_name else _serialised(variant)

    def feeds(self, elements: Sequence[Any]) -> dict[Any, Any]:
        rows = [flatten(element, self._element) for element in elements]
        feeds = {self._count: len(rows)}
        for position, leaf in self._leaves.items():
            feeds.update(leaf.feeds([row[position] for row in rows]))
        return feeds


def _serialised(variant: Any) -> Any:
    return tf.raw_ops.DatasetToGraphV2(input_dataset=variant, strip_device_assignment=True)


def _made_specs(serialised: bytes) -> list[Any]:
    """What a data set's elements hold, in its own order."""
    nodes = {node.name: node for node in tf.compat.v1.GraphDef.FromString(serialised).node}
    last = nodes[next(x for x in nodes.values() if x.op == "_Retval").input[0].partition(":")[0]]
    dtypes = (last.attr.get("output_types") or last.attr["Toutput_types"]).list.type
    shapes = last.attr["output_shapes"].list.shape
    return [tf.TensorSpec(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=False)]


class DatasetOutput:
    """`tensor` is fetched in place of a data set, which cannot leave its session."""

    def __init__(self, binding: Any, type: SequenceType, ordered: set[Names]) -> None:
        name = binding.variant_tensor_name or binding.graph_def_tensor_name
        found = tf.compat.v1.get_default_graph().get_tensor_by_name(name)
        self.tensor = _serialised(found) if binding.variant_tensor_name else found
        self._element, self._ordered = type.element, ordered

    def elements(self, serialised: bytes) -> list[Any]:
        # A program's inner types have lost their containers, so the data set shows their order.
        pairs = zip(
            _components(self._element, self._ordered), _made_specs(serialised), strict=False
        )
        if not all(_spec(leaf).is_compatible_with(made) for (_, leaf), made in pairs):
            self._ordered |= _named_structs(self._element)
        positions, leaves = zip(*_components(self._element, self._ordered), strict=True)
        variant = tf.raw_ops.DatasetFromGraph(graph_def=serialised)
        dataset = tf.data.experimental.from_variant(variant, tuple(map(_spec, leaves)))
        refuse_endless(dataset)
        return [
            nest((row[at] for at in np.argsort(positions)), self._element)
            for row in dataset.as_numpy_iterator()
        ]
