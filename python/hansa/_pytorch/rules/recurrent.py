"""LSTM, GRU and plain recurrent layers, as loops that are not unrolled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from hansa import library
from hansa._pytorch.rules.layers import linear
from hansa._pytorch.rules.random import dropout
from hansa._pytorch.rules.shapes import concatenate, narrow
from hansa._pytorch.rules.table import RULES
from hansa._pytorch.values import Value, op

# From what the input and the hidden state give for the gates, and the state, to the next state.
Cell: TypeAlias = Callable[[Any, Any, Sequence[Any]], tuple[Any, ...]]


def _gates(x: Any, count: int) -> list[Any]:
    width = x.shape[1] // count
    return [op.slice(x, 1, gate * width, (gate + 1) * width) for gate in range(count)]


def _lstm(driven: Any, recalled: Any, state: Sequence[Any]) -> tuple[Any, ...]:
    admit, keep, candidate, show = _gates(driven + recalled, 4)
    memory = op.sigmoid(keep) * state[1] + op.sigmoid(admit) * op.tanh(candidate)
    return op.sigmoid(show) * op.tanh(memory), memory


def _gru(driven: Any, recalled: Any, state: Sequence[Any]) -> tuple[Any, ...]:
    new, old = _gates(driven, 3), _gates(recalled, 3)
    candidate = op.tanh(new[2] + op.sigmoid(new[0] + old[0]) * old[2])
    return (candidate + op.sigmoid(new[1] + old[1]) * (state[0] - candidate),)


def _run(
    cell: Cell, x: Value, first: Sequence[Value], weights: Sequence[Any], is_reversed: bool
) -> tuple[Value, list[Value]]:
    """x is [steps, rows, features]. The weights are PyTorch's five, of which some may be None."""
    of_input, of_hidden, input_bias, hidden_bias, projection = weights
    driven = linear(Value(x.plain, x.shape), of_input, input_bias).data
    matrix, projection = of_hidden.plain, projection and projection.plain

    def step(state: Any, driven: Any) -> Any:
        recalled = op.matmul(state[0], matrix, False, True)
        hidden, *rest = cell(
            driven, recalled if hidden_bias is None else recalled + hidden_bias.data, state
        )
        hidden = hidden if projection is None else op.matmul(hidden, projection, False, True)
        return (hidden, *rest), hidden

    driven = library.indexing.flip(driven, 0) if is_reversed else driven
    start = tuple(part.view(part.shape[1:]).plain for part in first)
    last, outputs = op.sequence_scan(op.unstack(driven), start, step)
    outputs = op.reshape_like(op.stack(outputs), op.reduce_sum(driven, [2], True) + start[0])
    outputs = library.indexing.flip(outputs, 0) if is_reversed else outputs
    ends = [Value(end, part.shape[1:]).padded(3) for end, part in zip(last, first, strict=True)]
    return Value(outputs, [*x.shape[:2], first[0].shape[2]]), ends


def _layers(cell: Cell, x: Value, start: Any, weights: Sequence[Value], *settings: Any) -> Any:
    has_biases, layer_count, share, training, is_bidirectional, is_batch_first = settings
    start = start if isinstance(start, list | tuple) else [start]
    x, ends = x.permute([1, 0, 2]) if is_batch_first else x, []
    directions = 2 if is_bidirectional else 1
    count = len(weights) // (layer_count * directions)
    for layer in range(layer_count):
        x, outputs = dropout(x, share) if training and share and layer > 0 else x, []
        for place in range(layer * directions, (layer + 1) * directions):
            own: list[Any] = list(weights[place * count : (place + 1) * count])
            own[2:2] = [] if has_biases else [None, None]
            first = [narrow(part, 0, place, 1) for part in start]
            output, end = _run(cell, x, first, [*own, None][:5], place % directions == 1)
            outputs.append(output)
            ends.append(end)
        x = concatenate(outputs, 2)
    states = (concatenate(parts, 0) for parts in zip(*ends, strict=True))
    return x.permute([1, 0, 2]) if is_batch_first else x, *states


RULES["lstm.input"] = partial(_layers, _lstm)
RULES["gru.input"] = partial(_layers, _gru)
RULES["rnn_tanh.input"] = partial(
    _layers, lambda driven, recalled, _: (op.tanh(driven + recalled),)
)
RULES["rnn_relu.input"] = partial(
    _layers, lambda driven, recalled, _: (op.relu(driven + recalled),)
)
