"""Runs the `onnx` package's node cases through Hansa, and judges each by its own tolerance."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import hansa


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def is_tensor(value):
    return isinstance(value, np.ndarray | np.generic)


def with_initializers(model, inputs, kept):
    """A copy in which all but the first `kept` inputs are initializers."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for port, value in list(zip(model.graph.input, inputs, strict=True))[kept:]:
        if is_tensor(value):
            copy.graph.initializer.append(numpy_helper.from_array(np.asarray(value), port.name))
    return copy


def by_run(model, inputs, expected, path):
    """All the outputs of `run`. Float inputs are arguments, and the others are constants."""
    onnx.save(model, path)
    given = dict(zip([port.name for port in model.graph.input], inputs, strict=True))
    loaded = hansa.library.load(path)
    first = model.graph.input[0].name if given else None
    sized = "range" in model.graph.name
    if first is None or sized or not is_tensor(given[first]) or given[first].dtype.kind != "f":
        return list(hansa.local_computation(lambda: loaded.run(given))().values()), expected
    kind = hansa.TensorType(given[first].dtype, given[first].shape)
    run = hansa.local_computation(kind)(lambda x: loaded.run({**given, first: x}))
    return list(run(given[first]).values()), expected


def by_apply(model, inputs, expected, path):
    """The first output of `apply`, for rows that each hold the whole first input.

    The graph is given nodes that take one flat row to it, and its output to such a row. A row of
    other numbers is in the batch too, and must change nothing.
    """
    if not inputs or not is_tensor(inputs[0]) or not is_tensor(expected[0]):
        raise hansa.errors.ProgramError("a batch and an output are tensors")
    model, x = with_initializers(model, inputs, 1), np.asarray(inputs[0])
    graph, port = model.graph, model.graph.input[0]
    before = [
        helper.make_node("Reshape", ["row", "sizes_in"], [port.name], allowzero=1),
    ]
    after = [
        helper.make_node("Reshape", [graph.output[0].name, "sizes_out"], ["flat"], allowzero=1)
    ]
    sizes = {"sizes_in": x.shape, "sizes_out": (1, np.size(expected[0]))}
    graph.initializer.extend(numpy_helper.from_array(np.int64(v), k) for k, v in sizes.items())
    nodes = [*before, *graph.node, *after]
    row = helper.make_tensor_value_info("row", port.type.tensor_type.elem_type, [1, x.size])
    for field, items in (graph.node, nodes), (graph.input, [row]):
        del field[:]
        field.extend(items)
    graph.output[0].name = "flat"
    onnx.save(model, path)

    trains = any(node.op_type == "BatchNormalization" for node in nodes)

    @hansa.local_computation(hansa.TensorType(x.dtype, [None, x.size]))
    def apply(rows):
        made = hansa.library.load(path).create_for([x.size], {"outputs": 0, "link": "none"})
        first = made.init(())
        batch, key = {"x": rows}, hansa.random_key(0)
        return made.apply(first.weights, first.statistics, batch, key, trains).output

    flat = x.reshape(-1)
    other = flat if trains else flat[::-1]  # a batch norm does mix rows
    return list(apply(np.stack([flat, other, flat]))[::2]), [np.reshape(expected[0], -1)] * 2


def agrees(found, expected, rtol, atol):
    if isinstance(expected, list):
        pairs = zip(found, expected, strict=False)
        return len(found) == len(expected) and all(agrees(*pair, rtol, atol) for pair in pairs)
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(found, expected)
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as the package's own runner allows
    return np.allclose(found.astype("d"), expected.astype("d"), rtol, atol, equal_nan=True)


def judge(route, model, data_sets, rtol, atol, path):
    """Gives "passed", "wrong" or "refused", and any message."""
    for inputs, expected in data_sets:
        try:
            found, wanted = route(model, [*map(as_array, inputs)], [*map(as_array, expected)], path)
        except hansa.errors.HansaError as error:
            return "refused", str(error)
        if not agrees(found, wanted, rtol, atol):
            return "wrong", f"{found} is not {wanted}"
    return "passed", ""
