"""A module's frozen tensors, and what is worked out from them, as constants of a program."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from hansa._computation import Computation, local_computation
from hansa._native import Pointer, encode, lib
from hansa._pytorch.eager import HALVES
from hansa._pytorch.values import Value, dtype_of, literal, op
from hansa._terms import from_term
from hansa._trace import active
from hansa._values import LENT_FROM_BYTES, tensor_value


def lent_value(tensor: Any) -> Pointer:
    """The tensor's own memory. NumPy has no bfloat16, so it sees only the bits."""
    if tensor.dtype != torch.bfloat16:
        return tensor_value(tensor.detach().numpy(), lend=True)
    return tensor_value(tensor.detach().view(torch.int16).numpy(), lend=True, name="bfloat16")


class Constants:
    def __init__(self, frozen: Mapping[str, Any]) -> None:
        self._names = {id(tensor): name for name, tensor in frozen.items()}
        self._folded: dict[Any, Any] = {}
        # Each gives one parameter, whose digest is then taken once for all the traces.
        self._parameters: dict[int, tuple[Any, Computation]] = {}

    def is_frozen(self, tensor: Any) -> bool:
        return id(tensor) in self._names

    def folded(self, node: Any, make: Callable[[], Any]) -> Any:
        if node not in self._folded:
            with torch.no_grad():
                self._folded[node] = make()
        return self._folded[node]

    def _parameter(self, tensor: Any) -> Any:
        def lend() -> Any:
            assert active.trace is not None
            name = encode(self._names.get(id(tensor), "constant"))
            value = lent_value(tensor.detach().cpu().contiguous())
            return from_term(active.trace, active.trace.step(lib.hansa_term_parameter, name, value))

        if id(tensor) not in self._parameters:
            self._parameters[id(tensor)] = tensor, local_computation(lend)
        return self._parameters[id(tensor)][1]()

    def value(self, tensor: Any) -> Value:
        dtype, shape = dtype_of(tensor.dtype), tuple(tensor.shape)
        if tensor.nbytes < LENT_FROM_BYTES:
            array = (tensor.float() if tensor.dtype in HALVES else tensor).detach().cpu().numpy()
            return Value(literal(np.array(array)), shape)
        data = self._parameter(tensor)
        if tensor.dtype not in HALVES:
            return Value(data, shape)
        value = Value(op.cast(data, dtype), shape)
        value.made["narrow"] = data
        return value
