"""Traces an exported graph into Hansa's operations, with a rule for each of its nodes."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch.fx import Node, map_arg
from torch.fx.node import map_aggregate

from hansa._pytorch import rules
from hansa._pytorch.capture import COTANGENT, CUSTOM, STOP
from hansa._pytorch.constants import Constants
from hansa._pytorch.eager import HALVES
from hansa._pytorch.layers import describe_layer, layer_of_node, line_of_node
from hansa._pytorch.values import (
    UnsupportedError,
    Value,
    each,
    frame,
    op,
    reshape,
    shape_of,
    size_of,
)
from hansa._trace import active
from hansa._values import LENT_FROM_BYTES

# The values of nodes. A PyTorch tensor is a constant.
Known: TypeAlias = dict[Node, Any]
# The result's own stand-in says what these would.
_OPTIONS_OF_RESULTS = {"dtype", "layout", "device", "pin_memory", "memory_format"}
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


def _is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), _NUMBERS)


def _source(node: Any) -> Any:
    """The node that this one only copies."""
    aten = torch.ops.aten
    while isinstance(node, Node) and node.target in (aten.clone.default, aten.alias.default):
        node = node.args[0]
    return node


def _settled(found: Any, stand_in: Any) -> Any:
    """PyTorch may know a size that Hansa's types have lost, such as that of the first two rows."""
    if not isinstance(found, Value):
        return found
    if (shape := shape_of(stand_in)) != found.shape and len(shape) != found.ndim:
        raise UnsupportedError(f"a result has the shape {list(found.shape)}, not {list(shape)}")
    sizes = [shape[axis] for axis in found.axes]
    is_vague = any(
        isinstance(a, int) and a != b for a, b in zip(sizes, found.data.shape, strict=True)
    )
    if shape == found.shape and not is_vague:
        return found
    return Value(reshape(found.data, sizes) if is_vague else found.data, shape, found.axes)


class Graph:
    def __init__(
        self, program: Any, tensors: Sequence[str], columns: Sequence[str], results: Sequence[str]
    ) -> None:
        signature, self.nodes = program.graph_signature, list(program.graph.nodes)
        by_name = {node.name: node for node in self.nodes}
        inputs = [by_name[name] for name in signature.user_inputs]
        # The inputs, by name.
        self.tensors = dict(zip(tensors, inputs, strict=False))
        self.columns = dict(zip(columns, inputs[len(tensors) :], strict=True))
        if len(outputs := self.nodes[-1].args[0]) != len(results) + len(tensors):
            raise UnsupportedError("it writes to a tensor that is no buffer")
        self.results = dict(zip(results, outputs, strict=False))
        left = zip(tensors, outputs[len(results) :], strict=True)
        # The new value of each tensor that the module changes.
        self.changed = {
            name: node for name, node in left if _source(node) is not self.tensors[name]
        }
        self._constants: Known = {
            by_name[name]: program.constants[target]
            for name, target in signature.inputs_to_lifted_tensor_constants.items()
        }
        # These are traced only on the way back, where their cotangents are known.
        self.backward: set[Node] = set()
        for node in self.nodes:
            follows = node.target is not CUSTOM and not self.backward.isdisjoint(
                self.operands(node)
            )
            if node.target is COTANGENT or follows:
                self.backward.add(node)

    @staticmethod
    def operands(node: Node) -> list[Node]:
        """A size is worked out from the number of rows, and not from the tensor that has it."""
        return [] if _is_number(node) else node.all_input_nodes

    def needed(self, targets: Iterable[Node], given: Collection[Node] = ()) -> list[Node]:
        found = set(targets)
        for node in reversed(self.nodes):
            if node in found and node not in given:
                found.update(self.operands(node))
        return [node for node in self.nodes if node in found and node not in given]

    def following(self, sources: Iterable[Node]) -> set[Node]:
        found = set(sources)
        for node in self.nodes:
            if not found.isdisjoint(self.operands(node)):
                found.add(node)
        return found

    def draws(self) -> bool:
        return any(
            torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
            for node in self.nodes
        )

    def check_supported(self, targets: Iterable[Node], variables: Iterable[Node]) -> None:
        """Names every operation that has no rule. Those on constants need none."""
        varying = self.following([*variables, *filter(_is_number, self.nodes)])
        lacking = [
            node
            for node in self.needed(targets)
            if node.op == "call_function" and node in varying and not _is_number(node)
            if node.target not in (operator.getitem, STOP, COTANGENT, CUSTOM)
            and not rules.find_rule(node.target)
        ]
        if lacking:
            names = ", ".join(dict.fromkeys(str(node.target) for node in lacking))
            raise UnsupportedError(f"Hansa has no kernel for {names}", layer_of_node(lacking[0]))

    def trace(
        self, targets: Sequence[Node], known: Known, constants: Constants, module: Any
    ) -> list[Value]:
        """`known` has a Value or a constant for each input that is needed, and gains the rest."""
        return _Tracer(self, {**self._constants, **known}, constants, module).values(targets)


class _Tracer:
    def __init__(self, graph: Graph, known: Known, constants: Constants, module: Any) -> None:
        self._graph, self._known, self._constants, self._module = graph, known, constants, module
        self._of_constants: dict[int, Value] = {}

    def values(self, targets: Sequence[Node], goes_back: bool = False) -> list[Value]:
        assert active.trace is not None
        for node in self._graph.needed(targets, self._known):
            if node in self._graph.backward and (not goes_back or node.target is COTANGENT):
                continue
            layer = layer_of_node(node)
            active.trace.place = describe_layer(self._module, layer), line_of_node(node)
            try:
                self._known[node] = _settled(self._evaluate(node), node.meta.get("val"))
            except Exception as error:
                cause = (
                    error.args[0]
                    if isinstance(error, UnsupportedError)
                    else f"Hansa cannot take {node.target} as it is called"
                )
                raise UnsupportedError(cause, layer) from error
        active.trace.place = None
        return [self._value(self._known[node]) for node in targets]

    def _value(self, thing: Any) -> Any:
        if not isinstance(thing, torch.Tensor):
            return thing
        if id(thing) not in self._of_constants:
            self._of_constants[id(thing)] = self._constants.value(thing)
        return self._of_constants[id(thing)]

    def _is_foldable(self, node: Node) -> bool:
        """A large constant is shared by all the clients, so no second one is made from it."""

        def is_small(thing: Any) -> bool:
            if isinstance(thing, torch.Tensor):
                return thing.nbytes < LENT_FROM_BYTES or not self._constants.is_frozen(thing)
            return isinstance(thing, int | float)

        is_pure = getattr(node.target, "namespace", None) == "aten"
        is_pure = is_pure and torch.Tag.nondeterministic_seeded not in node.target.tags
        return is_pure and all(is_small(self._known[each]) for each in node.all_input_nodes)

    def _evaluate(self, node: Node) -> Any:
        if _is_number(node):
            return size_of(node.meta["val"])
        if node.op != "call_function":
            raise UnsupportedError("it reaches one of its tensors in a way that cannot be followed")
        if node.target is CUSTOM:
            return self._custom_gradient(*node.args)
        arguments, options = map_arg((node.args, node.kwargs), self._known.__getitem__)
        if node.target is operator.getitem:
            return arguments[0][arguments[1]]
        if _source(node) is not node or (
            node.target is STOP and not isinstance(arguments[0], Value)
        ):
            return arguments[0]
        if self._is_foldable(node):
            options = {
                name: torch.float32 if name == "dtype" and x in HALVES else x
                for name, x in options.items()
            }
            return self._constants.folded(node, lambda: node.target(*arguments, **options))
        arguments, options = map_aggregate((arguments, options), self._value)
        if node.target is STOP:
            return each("stop_gradient", arguments[0])
        if (found := rules.find_rule(node.target)) is None:
            raise UnsupportedError(f"Hansa has no kernel for {node.target}")
        frame.get().result = node.meta["val"]
        options = {name: x for name, x in options.items() if name not in _OPTIONS_OF_RESULTS}
        result = found(*arguments, **options)
        return (
            tuple(map(self._made_now(node), enumerate(result)))
            if isinstance(result, tuple)
            else result
        )

    @staticmethod
    def _made_now(node: Node) -> Any:
        """Makes the results that some node reads, while the frame is still this node's."""
        used = {user.args[1] for user in node.users}
        return lambda item: item[1]() if callable(item[1]) and item[0] in used else item[1]

    def _custom_gradient(self, *lists: Sequence[Node]) -> tuple[Value, ...]:
        values, inputs = ([self._value(self._known[node]) for node in nodes] for nodes in lists[:2])

        def backward(*cotangents: Any) -> tuple[Any, ...]:
            # What is made on the way back must not be remembered outside it.
            known = map_aggregate(
                dict(self._known), lambda x: x.holding(x.data) if isinstance(x, Value) else x
            )
            given = {
                node: x.holding(data)
                for node, x, data in zip(lists[2], values, cotangents[0], strict=True)
            }
            gradients = _Tracer(
                self._graph, {**known, **given}, self._constants, self._module
            ).values(lists[3], True)
            pairs = zip(gradients, inputs, strict=True)
            return tuple(op.reshape_like(gradient.laid(x.axes), x.data) for gradient, x in pairs)

        data = op.custom_gradient(
            tuple(x.data for x in values), tuple(x.data for x in inputs), lambda c: backward(c)
        )
        return tuple(x.holding(own) for x, own in zip(values, data, strict=True))


def known_values(nodes: Mapping[str, Node], data: Mapping[str, Any]) -> Known:
    """A graph that was exported for one row knows a size that the data's type does not."""
    return {nodes[name]: _settled(Value(x), nodes[name].meta["val"]) for name, x in data.items()}
