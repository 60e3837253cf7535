"""Runs one of TFF's TensorFlow graphs as an external function."""

import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from hansa._iterables import iterable_value, source_of
from hansa._native import Pointer, items_of
from hansa._types import FunctionType, SequenceType, StructType, Type
from hansa._values import Made, give
from hansa.tff._columns import Orders, Tracing, declared_columns
from hansa.tff._datasets import (
    DatasetGraph,
    extent_of,
    graph_of,
    nest,
    serialised,
    specs_of,
    unpack,
)
from hansa.tff._sessions import Sessions

# The graph's initialize_op sets these again. Any other resource needs a new session.
_VARIABLES = ("VarHandleOp", "VariableV2")


@dataclass
class _Port:
    """A tensor or a sequence that is fed or fetched. A sequence goes as a serialised graph."""

    type: Type
    name: str
    is_variant: bool = False
    orders: Orders | None = None  # of a sequence
    cardinality: str = ""


def _ports(binding: Any, type: Type, declared: list[Any], tracing: Tracing) -> Iterator[_Port]:
    if isinstance(type, StructType):
        for at, (inner, part) in enumerate(zip(binding.struct.element, type, strict=True)):
            yield from _ports(inner, part, [each[at] for each in declared], tracing)
    elif isinstance(type, SequenceType):
        variant = binding.sequence.variant_tensor_name
        orders = Orders.of(type.element, [each.element for each in declared], tracing)
        yield _Port(type, variant or binding.sequence.graph_def_tensor_name, bool(variant), orders)
    else:
        yield _Port(type, binding.tensor.tensor_name)


def _leaf_values(value: Pointer, type: Type) -> Iterator[Pointer]:
    if isinstance(type, StructType):
        for item, part in zip(items_of(value), type, strict=True):
            yield from _leaf_values(item, part)
    else:
        yield value


def _nodes(definition: Any) -> list[Any]:
    functions = definition.library.function
    return [*definition.node, *(node for function in functions for node in function.node_def)]


def _keeps_state(definition: Any) -> bool:
    return any("shared_name" in x.attr and x.op not in _VARIABLES for x in _nodes(definition))


def _called_by(nodes: Any) -> list[str]:
    attributes = [attribute for node in nodes for attribute in node.attr.values()]
    return [called.name for x in attributes for called in (x.func, *x.list.func) if called.name]


def _in_pipelines(definition: Any) -> set[str]:
    """The functions that are part of a data set, and those that they call."""
    bodies = {x.signature.name: x.node_def for x in definition.library.function}
    found: set[str] = set()
    waiting = _called_by(
        x for x in _nodes(definition) if "Dataset" in x.op and x.op != "ReduceDataset"
    )
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _called_by(bodies.get(name, ()))
    return found


def _without_repeated_optimising(graph: Any) -> Any:
    """tf.data sets its functions up again for each client. Optimising them then never pays."""
    definition = graph.as_graph_def()
    steps = set(_called_by(x for x in _nodes(definition) if x.op == "ReduceDataset"))
    # tf.data's own rewrites of a pipeline fail on a marked function that gives an int32.
    steps -= _in_pipelines(definition)
    for function in definition.library.function:
        if function.signature.name in steps:
            # This keeps it to one device, where the optimiser is left out.
            function.attr["experimental_ints_on_device"].b = True
    for node in _nodes(definition):
        if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            config = tf.compat.v1.ConfigProto.FromString(node.attr["config_proto"].s)
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            node.attr["config_proto"].s = config.SerializeToString()
    with tf.Graph().as_default() as changed:
        tf.import_graph_def(definition, name="")
    return changed


def _feed_as_graph(port: _Port) -> Any:
    """Gives what takes the place of the graph's own input, since a variant cannot be fed."""
    assert isinstance(port.type, SequenceType)
    graph = tf.compat.v1.placeholder(tf.string, [])
    port.name = graph.name
    specs = specs_of(port.type.element, declared_columns(port.type.element))
    dataset = tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph), specs)
    # tf.data would optimise this again for each client, which takes longer than reading it.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return tf.data.experimental.to_variant(dataset.with_options(options))


def _fetch_as_graph(port: _Port) -> None:
    found = tf.compat.v1.get_default_graph().get_tensor_by_name(port.name)
    variant = found if port.is_variant else tf.raw_ops.DatasetFromGraph(graph_def=found)
    port.name = serialised(variant).name
    port.cardinality = tf.raw_ops.DatasetCardinality(input_dataset=variant).name


def _graph_for(value: Pointer, orders: Orders) -> DatasetGraph:
    source = source_of(value)
    made = source.columns if isinstance(source, DatasetGraph) else None
    # Between two functions of which too little is known, it passes as it is, as in TFF.
    is_unknown = isinstance(source, DatasetGraph) and made is None and orders.only is None
    columns = None if is_unknown else orders.to_read(made)
    return graph_of(value, SequenceType(orders.element), columns)


class Leaf:
    def __init__(self, message: Any, type: FunctionType, tracing: Tracing) -> None:
        def ports(side: str) -> list[_Port]:
            declared = [getattr(each, side) for each in tracing.types]
            return list(_ports(getattr(message, side), getattr(type, side), declared, tracing))

        self._message, self._type = message, type
        self._inputs = [] if type.parameter is None else ports("parameter")
        self._outputs = ports("result")
        self._sessions: Sessions | None = None
        self._lock = threading.Lock()

    def _import(self) -> Sessions:
        definition = tf.compat.v1.GraphDef.FromString(self._message.graph_def.value)
        with tf.Graph().as_default() as graph:
            with tf.name_scope("hansa_inputs"):
                variants = [(port.name, port) for port in self._inputs if port.is_variant]
                replaced = {name: _feed_as_graph(port) for name, port in variants}
            tf.import_graph_def(definition, replaced, name="")
            for port in self._outputs:
                if isinstance(port.type, SequenceType):
                    _fetch_as_graph(port)
        return Sessions(_without_repeated_optimising(graph), not _keeps_state(definition))

    def _run(self, value: Pointer) -> Iterator[Any]:
        with self._lock:
            self._sessions = sessions = self._sessions or self._import()
        feeds, callees = {}, frozenset[object]()
        leaves = () if self._type.parameter is None else _leaf_values(value, self._type.parameter)
        for port, leaf in zip(self._inputs, leaves, strict=True):
            if port.orders is not None:
                given = _graph_for(leaf, port.orders)
                feeds[port.name], callees = given.graph, callees | given.callees
            else:
                feeds[port.name] = unpack(leaf, port.type)
        if self._message.session_token_tensor_name:
            feeds[self._message.session_token_tensor_name] = uuid.uuid4().hex.encode()
        names = {name for port in self._outputs for name in (port.name, port.cardinality) if name}
        with sessions.borrow() as session:
            if self._message.initialize_op:
                session.run(self._message.initialize_op, feeds)
            fetched = session.run({name: name for name in sorted(names)}, feeds)
        for port in self._outputs:
            if (orders := port.orders) is not None:
                made = DatasetGraph(
                    fetched[port.name],
                    orders.element,
                    orders.only,
                    extent_of(fetched[port.cardinality]),
                    callees,
                    maker=orders,
                )
                yield Made(iterable_value(made))
            else:
                yield fetched[port.name]

    def __call__(self, value: Pointer, out: Pointer) -> None:
        # With nothing to fetch, nothing runs.
        give(nest(self._run(value), self._type.result), self._type.result, out)
