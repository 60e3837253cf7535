"""A module and its objective as a pure function of named tensors. The module is left as it was."""

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from hansa._engine.device import HOST
from hansa._pytorch.eager import HALVES, EagerMode
from hansa._pytorch.objective import Objective, Phase, base_of
from hansa._values import LENT_FROM_BYTES
from hansa.errors import ProgramError

Tensors: TypeAlias = Mapping[str, Any]


def map_tensors(function: Callable[[Any], Any], thing: Any) -> Any:
    """Over the arguments of a PyTorch function, in which only plain containers nest."""
    if type(thing) in (list, tuple):
        return type(thing)(map_tensors(function, item) for item in thing)
    if type(thing) is dict:
        return {name: map_tensors(function, item) for name, item in thing.items()}
    return function(thing) if isinstance(thing, torch.Tensor) else thing


class _Substitution(TorchFunctionMode):  # type: ignore[misc]
    """A loss or a plain list may hold a parameter itself, which no swap in the module reaches."""

    def __init__(
        self, stand_ins: Mapping[int, Any], device: Any, replaced: Mapping[Any, Any]
    ) -> None:
        super().__init__()
        self._stand_ins, self._device, self._replaced = stand_ins, device, replaced
        self.has_seen_hook = False

    def _stand_in(self, x: Any) -> Any:
        return self._stand_ins.get(id(x), x)

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        self.has_seen_hook |= function is torch.Tensor.register_hook
        arguments = map_tensors(self._stand_in, arguments)
        options = map_tensors(self._stand_in, options) if options else {}
        try:
            return self._replaced.get(function, function)(*arguments, **options)
        except RuntimeError as error:
            name = getattr(function, "__name__", "")
            if "device" not in str(error) or "out" in options:
                raise
        # A tensor that the module does not own, such as a loss's weights, may be on another device.
        kept = int(name.endswith("_") and (name == "__setitem__" or not name.endswith("__")))
        moved, options = map_tensors(lambda x: x.to(self._device), (arguments[kept:], options))
        return function(*arguments[:kept], *moved, **options)


def first_value(tensor: Any, is_trained: bool) -> Any:
    """Each step gives back the same memory if it has nothing to do, so a base is not copied."""
    tensor = tensor.detach().cpu().contiguous()
    stays_narrow = tensor.dtype in HALVES and not is_trained and tensor.nbytes >= LENT_FROM_BYTES
    return tensor.float() if tensor.is_floating_point() and not stays_narrow else tensor


def writes_weight(name: str) -> ProgramError:
    return ProgramError(
        f"the module writes to its weight {name!r} as it runs, which only an optimizer may do\n"
        "  hint: constrain it with torch.nn.utils.parametrize, or freeze it; an embedding's "
        "max_norm does this too"
    )


def seed_of(key: Any) -> int:
    return int(key[0]) << 31 ^ int(key[1])


@contextmanager
def seeded(seed: int, device: Any = HOST) -> Iterator[None]:
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    backend: Any = getattr(torch, device.type, None)
    if has_generator := hasattr(backend, "manual_seed"):
        of_device = backend.get_rng_state(device)
        backend.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
        if has_generator:
            backend.set_rng_state(of_device, device)


def _python_generators() -> object:
    return random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]  # type: ignore[index]


def _training_modes(module: Any) -> list[bool]:
    """Whether each layer may train. A mix of modes is a choice, unless a loader has made it."""
    modes, base = [layer.training for layer in module.modules()], base_of(module)
    is_as_loaded = hasattr(base, "from_pretrained") and not base.training
    return [True] * len(modes) if is_as_loaded or not any(modes) else modes


def copy_hooks(own: Any, stand_in: Any) -> None:
    for hook in (own._backward_hooks or {}).values():
        stand_in.register_hook(hook)
    for hook in (own._post_accumulate_grad_hooks or {}).values():
        stand_in.register_post_accumulate_grad_hook(hook)


@dataclass
class Outcome:
    """What one call in PyTorch has given and done."""

    results: dict[str, Any]
    # The buffers and frozen weights that it has changed, with their new values.
    changed: dict[str, Any]
    gradients: dict[str, Any] = field(default_factory=dict)
    # Each operation, with those of its arguments that are not tensors.
    log: list[str] = field(default_factory=list)
    draws_in_python: bool = False
    # The subclasses of torch.autograd.Function that the gradient has passed through.
    custom_gradients: set[type] = field(default_factory=set)
    has_other_weights: bool = False
    writes_batch: bool = False
    # Of all the tensors that it has made on the way forward.
    byte_count: int = 0


def _backward_nodes(result: Any) -> set[Any]:
    seen, pending = set(), [result.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return seen


def backward(result: Any, cotangent: Any, weights: Iterable[Any]) -> bool:
    """Sets their `grad`. Gives whether any other parameter has a part, which is left as it was."""
    own = set(map(id, weights))
    leaves = [node.variable for node in _backward_nodes(result) if hasattr(node, "variable")]
    others = [x for x in leaves if id(x) not in own and isinstance(x, torch.nn.Parameter)]
    kept = [x.grad for x in others]
    for x in others:
        x.grad = None
    # A reentrant checkpoint allows no torch.autograd.grad.
    result.backward(cotangent)
    for x, gradient in zip(others, kept, strict=True):
        x.grad = gradient
    return bool(others)


class ModuleFunction:
    def __init__(self, module: Any, objective: Objective, frozen: Collection[str]) -> None:
        self.module, self.objective = module, objective
        named = dict(module.named_parameters()) | dict(module.named_buffers())
        self.own = {name: x for name, x in named.items() if x.layout == torch.strided}
        self.buffers = self.own.keys() & dict(module.named_buffers()).keys()
        self.trainable = [
            name
            for name, x in self.own.items()
            if x.requires_grad and name not in frozen and name not in self.buffers
        ]
        self.first = {
            name: first_value(x, name in self.trainable or name in self.buffers)
            for name, x in self.own.items()
        }
        names = {id(x): name for name, x in self.own.items()}
        # A tied weight has several places, and one name.
        self._places = [
            (layer, table, key, names[id(x)])
            for layer in module.modules()
            for table in ("_parameters", "_buffers")
            for key, x in getattr(layer, table).items()
            if id(x) in names
        ]
        self._modes = list(zip(module.modules(), _training_modes(module), strict=True))
        self._has_own_train = any(
            type(x).train is not torch.nn.Module.train for x in module.modules()
        )
        # Whether it has ever put a hook on the gradient of a tensor that it makes.
        self._has_seen_hook = False

    def hooked_layer(self) -> str | None:
        """The name of a layer whose gradient passes through a hook, which an export leaves out."""
        for name in self.trainable:
            if self.own[name]._backward_hooks or self.own[name]._post_accumulate_grad_hooks:
                return str(name.rpartition(".")[0])
        layers = self.module.named_modules()
        found = (str(name) for name, x in layers if x._backward_hooks or x._backward_pre_hooks)
        return next(found, "" if self._has_seen_hook else None)

    @contextmanager
    def prepared(self, phase: Phase) -> Iterator[None]:
        """Sets the layers' modes, and afterwards puts back all their attributes."""
        saved = [(layer, dict(vars(layer)), layer.training) for layer, _ in self._modes]
        try:
            wanted = phase is Phase.TRAINING
            if self._has_own_train or any(x.training != (wanted and may) for x, may in self._modes):
                self.module.train(wanted)
                for layer, may_train in self._modes:
                    layer.training &= may_train
            yield
        finally:
            for layer, attributes, is_training in saved:
                vars(layer).clear()
                vars(layer).update(attributes)
                if layer.training != is_training:
                    layer.training = is_training

    @contextmanager
    def holding(
        self, tensors: Tensors, device: Any = HOST, replaced: Mapping[Any, Any] | None = None
    ) -> Iterator[Callable[[], Tensors]]:
        """Puts them in the module. The function gives them as the module has since left them.

        `replaced` has what to call in place of some of PyTorch's functions.
        """
        places = [(getattr(layer, table), key, name) for layer, table, key, name in self._places]
        earlier = [table[key] for table, key, _ in places]
        substitution = _Substitution(
            {id(x): tensors[name] for name, x in self.own.items()}, device, replaced or {}
        )

        def left() -> Tensors:
            held = [(name, table[key]) for table, key, name in places]
            return {**tensors, **{name: x for name, x in held if x is not tensors[name]}}

        try:
            for table, key, name in places:
                table[key] = tensors[name]
            with substitution:
                yield left
        finally:
            self._has_seen_hook |= substitution.has_seen_hook
            for (table, key, _), x in zip(places, earlier, strict=True):
                table[key] = x

    def apply(self, batch: Tensors, phase: Phase) -> dict[str, Any]:
        return self.objective(self.module, {name: x.clone() for name, x in batch.items()}, phase)

    def run(
        self,
        tensors: Tensors,
        batch: Tensors,
        phase: Phase,
        *,
        cotangent: Callable[[Any], Any] | None = None,
        is_prepared: bool = False,
    ) -> Outcome:
        """Runs it in PyTorch, where each of PyTorch's draws is a constant.

        `cotangent` is given the first result, and asks for the trainable weights' gradients.
        """
        given = {
            name: x.clone() if name in self.buffers else x.detach() for name, x in tensors.items()
        }
        for name in self.trainable if cotangent else ():
            copy_hooks(self.own[name], given[name].requires_grad_())
        batch = {name: x.clone() for name, x in batch.items()}
        shared = [x for name, x in given.items() if name not in self.buffers]
        mode = EagerMode([*shared, *batch.values()], fixes_draws=True)
        with ExitStack() as stack:
            if not is_prepared:
                stack.enter_context(self.prepared(phase))
            for context in seeded(0), torch.enable_grad(), mode.undoing_writes(), mode:
                stack.enter_context(context)
            generators = _python_generators()
            # A checkpointed layer runs again on the way back, so they stay in until then.
            left = stack.enter_context(self.holding(given))
            results = self.objective(self.module, batch, phase)
            outcome = Outcome(
                {name: x.detach() for name, x in results.items()}, {}, log=list(mode.log)
            )
            outcome.byte_count = mode.byte_count
            outcome.writes_batch = any(map(mode.has_written, batch.values()))
            outcome.draws_in_python = generators != _python_generators()
            if cotangent is not None and (first := next(iter(results.values()))).requires_grad:
                self._differentiate(first, cotangent(first), given, outcome)
            for name, x in left().items():
                is_shared = x.data_ptr() == tensors[name].data_ptr()
                if mode.has_written(x) or not (is_shared or torch.equal(x, tensors[name])):
                    outcome.changed[name] = x.detach().clone()
        return outcome

    def _differentiate(self, result: Any, cotangent: Any, given: Tensors, outcome: Outcome) -> None:
        outcome.custom_gradients = {
            node._forward_cls for node in _backward_nodes(result) if hasattr(node, "_forward_cls")
        }
        outcome.has_other_weights = backward(result, cotangent, given.values())
        found = {name: given[name].grad for name in self.trainable}
        outcome.gradients = {name: x.to_dense() for name, x in found.items() if x is not None}
