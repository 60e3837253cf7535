"""Runs one of TFF's TensorFlow graphs as an external function."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from hansa._containers import Names
from hansa._native import Pointer
from hansa._types import FunctionType, SequenceType, StructType, Type
from hansa._values import Unpacker, give
from hansa.tff._datasets import DatasetInput, DatasetOutput, flatten, nest

# The graph's initialize_op sets these again. Any other resource needs a new session.
_VARIABLES = ("VarHandleOp", "VariableV2")
_unpack = Unpacker(lambda _, items: items, gives_bytes=True, copies_loans=False)


def _bound(binding: Any, type: Type) -> Iterator[tuple[Any, Type]]:
    """The tensors and the sequences of a type, in order, with their bindings."""
    if isinstance(type, StructType):
        for inner, part in zip(binding.struct.element, type, strict=True):
            yield from _bound(inner, part)
    else:
        yield binding, type


def _nodes(definition: Any) -> list[Any]:
    functions = definition.library.function
    return [*definition.node, *(node for function in functions for node in function.node_def)]


def _keeps_state(definition: Any) -> bool:
    return any("shared_name" in x.attr and x.op not in _VARIABLES for x in _nodes(definition))


def _without_repeated_optimising(graph: Any) -> Any:
    """tf.data sets its functions up again for each client. Optimising them then never pays."""
    definition = graph.as_graph_def()
    for function in definition.library.function:
        if "_tf_data_function" in function.attr:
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


class _Graph:
    def __init__(self, message: Any, type: FunctionType, ordered: set[Names]) -> None:
        definition = tf.compat.v1.GraphDef.FromString(message.graph_def.value)
        parameters = [] if type.parameter is None else _bound(message.parameter, type.parameter)
        self.keeps_state = _keeps_state(definition)
        self.graph = tf.Graph()
        with self.graph.as_default():
            with tf.name_scope("hansa_inputs"):
                self.inputs = [
                    DatasetInput(binding.sequence, part, ordered)
                    if isinstance(part, SequenceType)
                    else binding.tensor.tensor_name
                    for binding, part in parameters
                ]
            replaced = {x.name: x.tensor for x in self.inputs if isinstance(x, DatasetInput)}
            tf.import_graph_def(definition, replaced, name="")
            self.outputs = [
                DatasetOutput(binding.sequence, part, ordered)
                if isinstance(part, SequenceType)
                else binding.tensor.tensor_name
                for binding, part in _bound(message.result, type.result)
            ]
        self.graph = _without_repeated_optimising(self.graph)

    def feeds(self, leaves: list[Any]) -> dict[Any, Any]:
        feeds: dict[Any, Any] = {}
        for input, leaf in zip(self.inputs, leaves, strict=True):
            feeds.update(input.feeds(leaf) if isinstance(input, DatasetInput) else {input: leaf})
        return {getattr(x, "name", x): leaf for x, leaf in feeds.items()}


class Leaf:
    def __init__(self, message: Any, type: FunctionType, ordered: set[Names]) -> None:
        self._message, self._type, self._ordered = message, type, ordered
        self._graph: _Graph | None = None
        self._lock = threading.Lock()
        self._idle: list[Any] = []

    def _imported(self) -> _Graph:
        # Not at once, since an earlier leaf may show how a sequence's fields are ordered.
        with self._lock:
            self._graph = self._graph or _Graph(self._message, self._type, self._ordered)
            return self._graph

    @contextmanager
    def _borrow_session(self, graph: _Graph) -> Iterator[Any]:
        with self._lock:
            session = self._idle.pop() if self._idle else None
        # With no pool between operations, a session works on the thread that calls it.
        config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
        session = session or tf.compat.v1.Session(graph=graph.graph, config=config)
        yield session
        if graph.keeps_state:
            session.close()
        else:
            self._idle.append(session)

    def _run(self, graph: _Graph, feeds: dict[Any, Any]) -> list[Any]:
        if self._message.session_token_tensor_name:
            feeds[self._message.session_token_tensor_name] = uuid.uuid4().hex
        with self._borrow_session(graph) as session:
            if self._message.initialize_op:
                session.run(self._message.initialize_op, feeds)
            fetched = session.run(
                [x.tensor.name if isinstance(x, DatasetOutput) else x for x in graph.outputs], feeds
            )
        return [
            output.elements(leaf) if isinstance(output, DatasetOutput) else leaf
            for output, leaf in zip(graph.outputs, fetched, strict=True)
        ]

    def __call__(self, value: Pointer, out: Pointer) -> None:
        graph, parameter = self._imported(), self._type.parameter
        leaves = []
        if parameter is not None:
            leaves = flatten(_unpack(value, parameter), parameter)
        results = self._run(graph, graph.feeds(leaves)) if graph.outputs else []
        give(nest(iter(results), self._type.result), self._type.result, out)
