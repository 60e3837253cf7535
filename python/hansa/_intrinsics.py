"""Federated operations, sequences, control and gradients. docs/operations.md describes each."""

import functools
from collections.abc import Callable
from typing import Any

from hansa._computation import Function, operation, run_now
from hansa._containers import split
from hansa._types import CLIENTS, Placement


def federated_broadcast(value: Any, placement: Placement = CLIENTS) -> Any:
    """Sends a value at the server to every client, or a value to a placement inside its own."""
    return operation("federated_broadcast")(value, placement)


def federated_value(value: Any, placement: Placement) -> Any:
    """Places a value at CLIENTS, at SERVER or at a custom placement."""
    return operation("federated_value")(value, placement)


def federated_eval(fn: Function, placement: Placement) -> Any:
    """Calls a function with no parameter once at each participant of the placement."""
    return operation("federated_eval")(fn, placement)


def federated_map(fn: Function, arg: Any) -> Any:
    """Calls a function on each member of a placed value. A container of them is zipped first."""
    return operation("federated_map")(fn, arg)


def federated_zip(value: Any) -> Any:
    """Turns a container of values with one placement into a placed struct."""
    return operation("federated_zip")(value)


def federated_sum(value: Any) -> Any:
    """Adds up the clients' values; integers wrap."""
    return operation("federated_sum")(value)


def federated_mean(value: Any, weight: Any = None) -> Any:
    """Averages the clients' values, with weights if given; with no clients, gives NaN."""
    return operation("federated_mean")(*([value] if weight is None else [value, weight]))


def federated_min(value: Any) -> Any:
    """The least of the clients' values, element by element."""
    return operation("federated_min")(value)


def federated_max(value: Any) -> Any:
    """The greatest of the clients' values, element by element."""
    return operation("federated_max")(value)


def federated_aggregate(
    value: Any, zero: Any, accumulate: Function, merge: Function, report: Function
) -> Any:
    """Folds each range of clients from a neutral zero, merges the ranges, and reports the total."""
    return operation("federated_aggregate")(value, zero, accumulate, merge, report)


def federated_secure_sum(value: Any, max_input: Any) -> Any:
    """Marks a sum of integers from 0 to max_input whose terms a backend should hide."""
    return operation("federated_secure_sum")(value, max_input)


def federated_secure_sum_bitwidth(value: Any, bitwidth: Any) -> Any:
    """Like `federated_secure_sum`, for integers from 0 to 2^bitwidth - 1."""
    return operation("federated_secure_sum_bitwidth")(value, bitwidth)


def federated_secure_modular_sum(value: Any, modulus: Any) -> Any:
    """Like `federated_secure_sum`, for any integers, modulo the modulus."""
    return operation("federated_secure_modular_sum")(value, modulus)


def federated_select(client_keys: Any, max_key: Any, server_val: Any, select_fn: Function) -> Any:
    """Gives each client select_fn(server_val, key) for each of its keys, in order."""
    return operation("federated_select")(client_keys, max_key, server_val, select_fn)


def federated_secure_select(
    client_keys: Any, max_key: Any, server_val: Any, select_fn: Function
) -> Any:
    """Marks a selection whose keys a backend should hide; Hansa's own does not hide them."""
    return operation("federated_secure_select")(client_keys, max_key, server_val, select_fn)


def federated_collect(value: Any) -> Any:
    """Sends every client's value to the server, as a sequence."""
    return operation("federated_collect")(value)


def federated_reduce(value: Any, zero: Any, op: Function) -> Any:
    """Sends every client's value to the server, and folds them there in order."""
    return operation("federated_reduce")(value, zero, op)


def sequence_map(fn: Function, arg: Any) -> Any:
    """Calls a function on each element of a sequence."""
    return operation("sequence_map")(fn, arg)


def sequence_reduce(value: Any, zero: Any, op: Function) -> Any:
    """Folds a sequence from the left with op(carry, element), starting from zero."""
    return operation("sequence_reduce")(value, zero, op)


def sequence_scan(value: Any, zero: Any, op: Function) -> Any:
    """A fold whose steps give (carry, output); gives the last carry and all the outputs."""
    return operation("sequence_scan")(value, zero, op)


def sequence_sum(value: Any) -> Any:
    """Adds up the elements of a sequence."""
    return operation("sequence_sum")(value)


def if_else(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Calls `then` if the condition holds, and else `otherwise`. Both must give the same type."""
    return operation("if_else")(condition, then, otherwise)


def while_loop(state: Any, condition: Function, body: Function) -> Any:
    """Replaces the state with body(state) for as long as condition(state) holds."""
    return operation("while_loop")(state, condition, body)


def map_leaves(function: Function, *structs: Any) -> Any:
    """Applies a function to the matching tensors of nested containers."""
    return operation("map_leaves")(function, *structs)


def value_and_grad(function: Function) -> Function:
    """A function that gives `(value, gradient)`, for the first argument.

    The value may be a container whose first field is the loss.
    """

    def both(first: Any, /, *rest: Any, **keywords: Any) -> tuple[Any, Any]:
        of_first = operation("value_and_grad")(lambda x: function(x, *rest, **keywords))
        _, (value, gradient) = split(of_first(first)) or ((), ())
        return value, gradient

    return _like(function, both)


def grad(function: Function) -> Function:
    """A function that gives the gradient for the first argument, which may be a container."""
    both = value_and_grad(function)
    return _like(function, lambda *arguments, **keywords: both(*arguments, **keywords)[1])


def _like(function: Function, derived: Function) -> Function:
    # Operations read the parameters, to know whether to take a struct apart.
    @functools.wraps(function, updated=())
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return run_now(derived, arguments, keywords)

    return wrapper
