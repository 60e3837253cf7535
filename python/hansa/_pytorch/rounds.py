"""Gives a module each round's weights for the callbacks, and sees that they leave it unchanged."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hansa._pytorch.check import cotangent_for, differing, tensors_to_try
from hansa._pytorch.function import Outcome
from hansa._pytorch.layers import plain_attributes
from hansa._pytorch.model import STATISTICS, TorchModel, load_weights
from hansa._pytorch.objective import Phase
from hansa.errors import UsageError


class RoundWatcher:
    """An import is made once, so it would ignore a change, such as a schedule's."""

    def __init__(self, module: Any, model: TorchModel) -> None:
        self._module, self._model = module, model
        self._shares_first_weights = True
        self._first: Outcome | None = None

    def _load(self, weights: Mapping[str, Any]) -> None:
        # The job reads the first weights in place, and the baselines start from them again.
        if self._shares_first_weights:
            for name, tensor in self._module.state_dict(keep_vars=True).items():
                if name in weights or STATISTICS + name in weights:
                    tensor.data = tensor.data.clone()
        self._shares_first_weights = False
        load_weights(self._module, weights)

    def _state(self, with_attributes: bool) -> dict[str, Any]:
        """A callback that calls the module in training mode moves its statistics harmlessly."""
        trained = self._model.importer.signature.weights
        return {
            name: (
                x.requires_grad,
                name in trained and hash(x.detach().float().cpu().numpy().tobytes()),
            )
            for name, x in self._module.named_parameters()
        } | (plain_attributes(self._module) if with_attributes else {})

    def _try(self) -> Outcome:
        """With the first weights, so that only an attribute, a constant or a closure moves it."""
        function, sample = self._model.function, self._model.fitting.sample
        return function.run(
            tensors_to_try(function), sample, Phase.TRAINING, cotangent=cotangent_for
        )

    def _has_moved(self, first: Outcome) -> bool:
        now = self._try()
        if now.log != first.log or now.gradients.keys() != first.gradients.keys():
            return True
        return bool(
            differing(now.results, first.results) + differing(now.gradients, first.gradients)
        )

    @contextmanager
    def __call__(self, weights: Mapping[str, Any]) -> Iterator[None]:
        self._load(weights)
        # PyTorch itself reads the attributes of a module that is left to it.
        is_imported = Phase.TRAINING not in self._model.importer.causes
        # A step of a language model takes seconds, so only its attributes are compared.
        is_slow = self._model.is_slow
        if is_imported and not is_slow and self._first is None:
            self._first = self._try()
        before = self._state(is_slow)
        yield
        changed = [name for name, x in self._state(is_slow).items() if before.get(name, x) != x]
        if changed or (self._first is not None and self._has_moved(self._first)):
            what = repr(changed[0]) if changed else "what the module or its loss computes"
            raise UsageError(
                f"a callback has changed {what}, which the clients would not see\n"
                "  hint: for a schedule, call hansa.train once for each stretch of rounds; the "
                "module keeps its weights from one to the next"
            )
