"""Sequences as serialised tf.data graphs, which is how they enter and leave TensorFlow.

A graph is handed on unread, so it may be endless, and is read only if Hansa needs its elements.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from hansa._iterables import MOST_LISTED_ELEMENTS, Source, iterable_value, source_of
from hansa._native import Pointer, lib
from hansa._types import SequenceType, StructType, TensorType, Type
from hansa._values import Unpacker, fields_of, to_value
from hansa.errors import DataError
from hansa.tff._columns import (
    Columns,
    Orders,
    declared_columns,
    depends_on_containers,
    leaves_of,
    possible_columns,
    refuse_unknown_order,
)
from hansa.tff._sessions import new_session

unpack = Unpacker(lambda _, items: items, gives_bytes=True, copies_loans=False)
_IGNORE_PYTHON_STATE = 1


def flatten(value: Any, type: Type) -> list[Any]:
    """Of a value whose structs are lists."""
    if not isinstance(type, StructType):
        return [value]
    return [leaf for item, part in zip(value, type, strict=True) for leaf in flatten(item, part)]


def nest(leaves: Iterator[Any], type: Type) -> Any:
    return [nest(leaves, part) for part in type] if isinstance(type, StructType) else next(leaves)


def specs_of(element: Type, columns: Columns) -> tuple[Any, ...]:
    leaves = [leaf for leaf in leaves_of(element) if isinstance(leaf, TensorType)]
    if len(leaves) != len(columns):
        raise DataError(f"a tf.data.Dataset cannot have elements of type {element}")
    dtypes = [tf.string if leaf.dtype.kind == "U" else leaf.dtype for leaf in leaves]
    return tuple(tf.TensorSpec(leaves[at].shape, dtypes[at]) for at in columns)


def serialised(variant: Any) -> Any:
    return tf.raw_ops.DatasetToGraphV2(
        input_dataset=variant,
        external_state_policy=_IGNORE_PYTHON_STATE,
        strip_device_assignment=True,
    )


def extent_of(cardinality: int) -> int:
    if cardinality == tf.data.INFINITE_CARDINALITY:
        return int(lib.HANSA_ENDLESS)
    is_short = 0 <= cardinality <= MOST_LISTED_ELEMENTS
    return int(lib.HANSA_FINITE if is_short else lib.HANSA_UNKNOWN_EXTENT)


def _made_specs(graph: bytes) -> list[Any]:
    """What the graph's columns hold, in its own order."""
    nodes = {node.name: node for node in tf.compat.v1.GraphDef.FromString(graph).node}
    last = nodes[next(x for x in nodes.values() if x.op == "_Retval").input[0].partition(":")[0]]
    dtypes = (last.attr.get("output_types") or last.attr["Toutput_types"]).list.type
    shapes = last.attr["output_shapes"].list.shape
    return [tf.TensorSpec(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=False)]


@dataclass(frozen=True, eq=False)
class DatasetGraph(Source):
    graph: bytes
    element: Type
    columns: Columns | None  # None if nothing says how its maker ordered them
    extent: int
    # The Python objects that the graph calls. With any, it runs only in this process.
    callees: frozenset[object] = frozenset()
    maker: Orders | None = None  # if a TensorFlow function made it

    @property
    def byte_count(self) -> int:  # type: ignore[override]
        return len(self.graph)

    def dataset(self, structure: Any) -> Any:
        variant = tf.raw_ops.DatasetFromGraph(graph_def=self.graph)
        dataset = tf.data.experimental.from_variant(variant, structure)
        dataset.hansa_callees = self.callees
        return dataset

    def _own_columns(self, expected: Columns | None) -> Columns:
        """What a function has made has the order that its reader expects, as in TFF, or else is
        sorted, unless the types of its columns show another."""
        if self.maker is None:
            assert self.columns is not None
            return self.columns
        orders = possible_columns(self.element)
        is_in_doubt = len(self.maker.candidates) > 1
        usual = self.columns or expected or (None if is_in_doubt else orders[0])
        if usual is not None and len(orders) == 1:
            return usual
        made = _made_specs(self.graph)
        fitting = [
            order
            for order in orders
            if all(map(tf.TensorSpec.is_compatible_with, specs_of(self.element, order), made))
        ]
        if usual is not None and usual in fitting:
            return usual
        return fitting[0] if len(fitting) == 1 else refuse_unknown_order(self.element)

    def values(self) -> Iterator[Pointer]:
        columns = self._own_columns(None)
        places = np.argsort(columns)
        for row in self.dataset(specs_of(self.element, columns)).as_numpy_iterator():
            yield to_value(nest((row[at] for at in places), self.element), self.element)

    def ordered(self, columns: Columns | None) -> "DatasetGraph":
        """With None, a reader gets the columns as they were made, as it does in TFF."""
        if columns is None or (own := self._own_columns(columns)) == columns:
            return self
        places = [own.index(position) for position in columns]
        pick = tf.autograph.experimental.do_not_convert(
            lambda *row: tuple(row[at] for at in places)
        )
        variant = tf.data.experimental.to_variant(
            self.dataset(specs_of(self.element, own)).map(pick)
        )
        return replace(self, graph=serialised(variant).numpy(), columns=columns, maker=None)


def _columns_of(dataset: Any, element: Type) -> Columns:
    """It matches fields by name, and refuses elements of another type."""
    specs = tf.nest.flatten(dataset.element_spec)

    def match(found: Any, type: Type) -> list[int]:
        if isinstance(type, StructType):
            pairs = zip(fields_of(found, type), type, strict=True)
            return [column for field, part in pairs for column in match(field, part)]
        (wanted,) = specs_of(type, (0,))
        if not isinstance(found, int) or not wanted.is_compatible_with(specs[found]):
            raise DataError(f"expected elements of {element}, but found {dataset.element_spec}")
        return [found]

    numbered = tf.nest.pack_sequence_as(dataset.element_spec, range(len(specs)))
    return tuple(np.argsort(match(numbered, element)).tolist())


def from_dataset(dataset: Any, element: Type, columns: Columns) -> DatasetGraph | None:
    """`columns` is the order that the program declares. Gives None if it cannot be serialised."""
    own = _columns_of(dataset, element)
    try:
        graph = serialised(tf.data.experimental.to_variant(dataset)).numpy()
    except tf.errors.OpError:
        return None
    callees = frozenset([dataset] * (b"PyFunc" in graph))
    made = DatasetGraph(graph, element, own, extent_of(int(dataset.cardinality())), callees)
    return made.ordered(columns)


def from_graph(graph: bytes, element: Type) -> DatasetGraph:
    """As TFF's client sends one, which always has its columns sorted."""
    variant = tf.raw_ops.DatasetFromGraph(graph_def=graph)
    extent = extent_of(int(tf.raw_ops.DatasetCardinality(input_dataset=variant)))
    return DatasetGraph(graph, element, declared_columns(element), extent)


class _Ragged:
    """One column of every element. Shapes may differ, as a last batch's does."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        self._numbers = tf.compat.v1.placeholder(spec.dtype, [None])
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


def _writer_of(dataset: Any) -> Callable[[dict[Any, Any]], bytes]:
    written = serialised(tf.data.experimental.to_variant(dataset))
    return functools.partial(new_session(written.graph).run, written)


@functools.lru_cache(maxsize=64)
def _rows_writer(specs: tuple[Any, ...]) -> Callable[[list[list[Any]]], bytes]:
    """Tracing takes far longer than writing, so each type is traced once."""
    with tf.Graph().as_default():
        columns, count = list(map(_Ragged, specs)), tf.compat.v1.placeholder(tf.int64, [])
        pick = tf.autograph.experimental.do_not_convert(lambda i: tuple(x.at(i) for x in columns))
        write = _writer_of(tf.data.Dataset.range(count).map(pick))

    def write_rows(rows: list[list[Any]]) -> bytes:
        feeds = {count: len(rows)}
        for at, column in enumerate(columns):
            feeds.update(column.feeds([row[at] for row in rows]))
        return write(feeds)

    return write_rows


_callees: "weakref.WeakValueDictionary[int, Callable[[], Any]]" = weakref.WeakValueDictionary()
_keys = itertools.count()


@functools.cache
def _callback_writer(specs: tuple[Any, ...]) -> Callable[[int], bytes]:
    """TensorFlow keeps a generator as long as its graph, so this one finds its rows by a key."""
    with tf.Graph().as_default():
        key = tf.compat.v1.placeholder(tf.int64, [])
        dataset = tf.data.Dataset.from_generator(
            lambda key: _callees[int(key)](), args=(key,), output_signature=specs
        )
        write = _writer_of(dataset)
    return lambda number: write({key: number})


def from_elements(elements: Any, element: Type, columns: Columns) -> DatasetGraph:
    """Of a list, or else of a lazy sequence, as `unpack` gives them."""

    def rows() -> Iterator[Any]:
        for each in elements:
            leaves = flatten(each, element)
            yield tuple(leaves[at] for at in columns)

    specs = specs_of(element, columns)
    if isinstance(elements, list):
        return DatasetGraph(_rows_writer(specs)(list(rows())), element, columns, lib.HANSA_FINITE)
    _callees[key := next(_keys)] = rows
    graph = _callback_writer(specs)(key)
    return DatasetGraph(graph, element, columns, lib.HANSA_UNKNOWN_EXTENT, frozenset([rows]))


def graph_of(value: Pointer, type: SequenceType, columns: Columns | None) -> DatasetGraph:
    """Any sequence, in that order or else in the one that it has."""
    if isinstance(source := source_of(value), DatasetGraph):
        return source.ordered(columns)
    order = declared_columns(type.element) if columns is None else columns
    return from_elements(unpack(value, type), type.element, order)


def sequence_value(thing: Any, type: SequenceType, declared: Any) -> Pointer:
    """A caller's sequence. `declared` is TFF's own type of its elements."""
    columns = declared_columns(type.element, declared)
    if isinstance(thing, tf.data.Dataset) and (graph := from_dataset(thing, type.element, columns)):
        return iterable_value(graph)
    value = to_value(thing, type)
    if not depends_on_containers(type):
        return value
    return iterable_value(graph_of(value, type, columns))
