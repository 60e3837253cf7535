"""Exports a module's function as core ATen operations, with its stops and custom gradients.

`torch.export` keeps neither, so each becomes an operation of Hansa's own while it is traced.
"""

import builtins
import io
import logging
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import cache, partial
from typing import Any
from unittest import mock

import sympy
import torch
from torch._decomp import get_decompositions
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import CheckpointFunction

from hansa._pytorch.function import ModuleFunction, Tensors, map_tensors
from hansa._pytorch.objective import Phase
from hansa._pytorch.rewrites import REWRITES, cumulative_batch_norm
from hansa._pytorch.rules.table import find_rule
from hansa._pytorch.values import UnsupportedError

_aten = torch.ops.aten
_BatchNorm = torch.nn.modules.batchnorm._BatchNorm

_library = torch.library.Library("hansa", "FRAGMENT")
_library.define("stop(Tensor x) -> Tensor")
_library.define("cotangent(Tensor like) -> Tensor")
_library.define(
    "custom(Tensor[] values, Tensor[] inputs, Tensor[] cotangents, Tensor[] gradients) -> Tensor[]"
)
_library.impl("stop", torch.clone, "CompositeExplicitAutograd")
_library.impl("cotangent", torch.clone, "CompositeExplicitAutograd")
_library.impl("custom", lambda values, *_: [x.clone() for x in values], "CompositeExplicitAutograd")
STOP, COTANGENT, CUSTOM = (
    getattr(torch.ops.hansa, name).default for name in ("stop", "cotangent", "custom")
)


class _Stops(TorchFunctionMode):  # type: ignore[misc]
    """Writes `no_grad` and `.data` as `detach`, which the export does keep."""

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function == torch.Tensor.data.__get__:
            return arguments[0].detach()
        if function == torch.Tensor.data.__set__:
            arguments[0].detach().copy_(arguments[1].detach())
            return None
        if (
            not torch.is_grad_enabled()
            and function is not CUSTOM
            and function.__name__ != "__get__"
        ):
            arguments, options = map_tensors(
                lambda x: x.detach() if x.is_floating_point() else x, (arguments, options)
            )
        return REWRITES.get(function, function)(*arguments, **options or {})


class _Context:
    """What a torch.autograd.Function is given while both of its halves are traced."""

    def __init__(self, needs_input_grad: Sequence[bool]) -> None:
        self.needs_input_grad, self.saved_tensors = needs_input_grad, ()

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def _ignore(self, *_: Any) -> None:
        pass

    mark_non_differentiable = set_materialize_grads = save_for_forward = _ignore


def _is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _both_halves(kind: Any, forward: Callable[..., Any], *arguments: Any) -> Any:
    """The backward half is traced on stand-ins for the cotangents, which `graph` later supplies."""
    has_context = kind.setup_context is torch.autograd.Function.setup_context
    inputs = arguments[1:] if has_context else arguments
    context = _Context([_is_float(x) and x.requires_grad for x in inputs])
    given = forward(context, *inputs) if has_context else forward(*inputs)
    if not has_context:
        kind.setup_context(context, inputs, given)
    outputs = list(given) if isinstance(given, tuple) else [given]
    cotangents = [COTANGENT(x) if _is_float(x) else None for x in outputs]
    gradients = kind.backward(context, *cotangents)
    pairs = zip(inputs, gradients if isinstance(gradients, tuple) else [gradients], strict=False)
    kept = [
        (x, g.sum_to_size(x.shape).to(x.dtype)) for x, g in pairs if _is_float(x) and g is not None
    ]
    values = iter(
        CUSTOM(
            list(filter(_is_float, outputs)),
            [x for x, _ in kept],
            list(filter(_is_float, cotangents)),
            [gradient for _, gradient in kept],
        )
    )
    outputs = [next(values) if _is_float(x) else x for x in outputs]
    return tuple(outputs) if isinstance(given, tuple) else outputs[0]


def _without_checkpoint(function: Callable[..., Any], _: bool, *arguments: Any) -> Any:
    return function(*arguments)


def _length(thing: Any, usual: Callable[[Any], int] = len) -> Any:
    """Python's own would turn the number of rows into a constant."""
    return thing.shape[0] if isinstance(thing, torch.Tensor) and thing.ndim > 0 else usual(thing)


@contextmanager
def _patched(module: Any, custom_gradients: Collection[type]) -> Iterator[None]:
    with ExitStack() as stack:
        # A checkpoint only saves memory, and a plan chooses for itself what to keep.
        stack.enter_context(mock.patch.object(CheckpointFunction, "apply", _without_checkpoint))
        for kind in set(custom_gradients) - {CheckpointFunction}:
            halves = staticmethod(partial(_both_halves, kind, kind.forward))  # type: ignore[attr-defined]
            stack.enter_context(mock.patch.object(kind, "forward", halves))
        for layer in module.modules():
            is_norm = type(layer).forward is _BatchNorm.forward and layer.track_running_stats
            if is_norm and layer.momentum is None and layer.training:
                stack.enter_context(
                    mock.patch.object(layer, "forward", partial(cumulative_batch_norm, layer))
                )
        # Its checks of the arguments would be branches on the data.
        stack.enter_context(
            mock.patch.object(torch.distributions.Distribution, "_validate_args", False)
        )
        stack.enter_context(mock.patch.object(builtins, "len", _length))
        yield


class _Exported(torch.nn.Module):  # type: ignore[misc]
    """It holds the module only so that each operation is told its layer."""

    def __init__(self, module: Any, forward: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self._forward = module, forward

    def forward(self, tensors: list[Any], columns: list[Any]) -> Any:
        return self._forward(tensors, columns)


@cache
def _decompositions() -> dict[Any, Any]:
    table = dict(torch.export.default_decompositions().items())
    table |= get_decompositions([_aten.grid_sampler_2d, _aten.col2im])
    table = {operation: how for operation, how in table.items() if find_rule(operation) is None}
    return table | {_aten.detach.default: STOP}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs and warns of its own workings, and Hansa reports any failure itself."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _doubtful_rows(rows: Any, most: int) -> list[int]:
    """The exporter follows any branch on the number of rows, and notes what it has assumed.

    Most such branches are PyTorch's choices of a kernel. This gives a number that takes each.
    """
    if not isinstance(rows, torch.SymInt) or rows.node.expr.is_number:
        raise UnsupportedError("it takes the number of rows as a Python integer")
    found = set()
    for guard in {guard.expr for guard in rows.node.shape_env.guards}:
        for count in range(2, most + 1):
            if (
                guard.xreplace(dict.fromkeys(guard.free_symbols, sympy.Integer(count)))
                == sympy.false
            ):
                found.add(count)
                break
    return sorted(found)


def capture(
    function: ModuleFunction,
    batch: Tensors,
    phase: Phase,
    custom_gradients: Collection[type],
    most_rows: int,
) -> tuple[Any, list[str], list[int]]:
    """Gives the program, the names of its results, and the sizes of batch on which it may be wrong.

    The program takes the module's tensors and then the batch's columns. It gives those results,
    and then each tensor as the module has left it.
    """
    names: list[str] = []

    def forward(tensors: list[Any], columns: list[Any]) -> list[Any]:
        with _patched(function.module, custom_gradients), _Stops():
            given = {name: x.clone() for name, x in zip(function.first, tensors, strict=True)}
            with function.holding(given) as held:
                results = function.apply(dict(zip(batch, columns, strict=True)), phase)
                left = held()
        names[:] = results
        return [*results.values(), *left.values()]

    # Only their types are read, so their memory is never touched.
    stand_ins = [
        torch.empty(
            x.shape, dtype=torch.float32 if x.is_floating_point() else x.dtype
        ).requires_grad_(name in function.trainable)
        for name, x in function.first.items()
    ]
    rows = {0: torch.export.Dim.AUTO} if most_rows > 1 else None
    sizes = [None] * len(stand_ins), [rows] * len(batch)
    with _quiet(), function.prepared(phase), torch.enable_grad():
        arguments = stand_ins, [x.clone() for x in batch.values()]
        program = torch.export.export(
            _Exported(function.module, forward), arguments, dynamic_shapes=sizes, strict=False
        )
        program = program.run_decompositions(dict(_decompositions()))
    first_column = program.graph.find_nodes(op="placeholder")[-len(batch)]
    doubts = _doubtful_rows(first_column.meta["val"].shape[0], most_rows) if rows else []
    return program, names, doubts
