"""Imports a module if that gives what PyTorch gives, and otherwise leaves it to PyTorch."""

import contextlib
import gc
from dataclasses import replace
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from hansa._engine.device import first_line
from hansa._pytorch.calling import Habits
from hansa._pytorch.capture import capture
from hansa._pytorch.check import Check, cotangent_for, differing, tensors_to_try
from hansa._pytorch.constants import Constants
from hansa._pytorch.eager import release_memory
from hansa._pytorch.external import Uncompiled
from hansa._pytorch.function import ModuleFunction, Outcome, Tensors, writes_weight
from hansa._pytorch.graph import Graph
from hansa._pytorch.layers import BATCH_COUNT, describe_layer, locate_failure, plain_attributes
from hansa._pytorch.native import Functions, Imported, Signature
from hansa._pytorch.objective import LOSS, OUTPUT, Phase
from hansa._pytorch.values import UnsupportedError
from hansa.errors import ProgramError

_MOST_TEST_ROWS, _MOST_DOUBTED_ROWS = 256, 4096
# A branch that the sample did not take may yet change these.
_OF_BATCH_NORMS = ("running_mean", "running_var", BATCH_COUNT)


def _is_unread_count(module: torch.nn.Module, name: str) -> bool:
    """A batch norm reads its count only if it has no momentum."""
    layer, _, own = name.rpartition(".")
    return own == BATCH_COUNT and getattr(module.get_submodule(layer), "momentum", None) is not None


def _cause(module: torch.nn.Module, error: Exception) -> str:
    if isinstance(error, UnsupportedError) and len(error.args) > 1:
        return f"{describe_layer(module, error.args[1])}: {error.args[0]}"
    layer, line = locate_failure(module, error)
    if isinstance(error, UnsupportedError):
        line, why = "", error.args[0]
    elif isinstance(error, GuardOnDataDependentSymNode):
        why = (
            "it branches on a tensor's values, or has a shape that depends on them; "
            "torch.where, or a product with a mask, would be imported"
        )
    else:
        why = f"torch.export cannot capture it ({first_line(error)[:200]})"
    return f"{describe_layer(module, layer)}{line}: {why}"


class Importer:
    def __init__(
        self,
        function: ModuleFunction,
        sample: Tensors,
        batch_size: int,
        calls_module: bool,
        is_private: bool,
    ) -> None:
        """A sample of one row says that an import is never given more.

        With `calls_module`, a training calls even a module that can be imported. It then has the
        same signature and the same test, so that the run can move to the native engine.
        """
        self._function, self._sample, self._batch_size = function, sample, batch_size
        self._habits = Habits(draws_in_groups=not is_private)
        self._rows = len(next(iter(sample.values())))
        most = min(max(batch_size, _MOST_TEST_ROWS), _MOST_DOUBTED_ROWS)
        self._most_rows = most if self._rows > 1 else 1
        self._doubts: dict[Phase, list[tuple[Tensors, Outcome]]] = {phase: [] for phase in Phase}
        self._constants = Constants(function.first)
        self._tensors = tensors_to_try(function)
        self._graphs: dict[Phase, Graph] = {}
        # Why each phase that is left to PyTorch is so.
        self.causes: dict[Phase, str] = {}
        self.least_rows = 1
        self._cases = {Phase.TRAINING: self._try(Phase.TRAINING)}
        self._tried = self._cases[Phase.TRAINING][0][1]
        self._check_trainable()
        release_memory()
        self._capture(Phase.TRAINING)
        self.signature = self._find_signature()
        self.training = self._functions(Phase.TRAINING)
        if Phase.TRAINING in self.causes:
            self.signature = self._find_signature()
            self.training = self._functions(Phase.TRAINING)
        elif calls_module:
            tried = [x for _, x in self._cases[Phase.TRAINING] + self._doubts[Phase.TRAINING]]
            habits = replace(
                self._habits,
                has_one_course=True,
                draws=self._graphs[Phase.TRAINING].draws(),
                writes_batch=any(x.writes_batch for x in tried),
                takes_one_row=self.least_rows == 1,
            )
            self.training = Uncompiled(function, self.signature, self._tried, batch_size, habits)
        self.has_other_weights = self._tried.has_other_weights
        # A language model's outputs are large, so only one phase's are kept at a time.
        del self._cases[Phase.TRAINING], self._tried
        self._cases[Phase.TESTING] = self._try(Phase.TESTING)
        self._capture(Phase.TESTING)
        self.testing = self._functions(Phase.TESTING)
        del self._cases, self._doubts
        release_memory()

    def _run(self, batch: Tensors, phase: Phase) -> Outcome:
        cotangent = cotangent_for if phase is Phase.TRAINING else None
        outcome = self._function.run(self._tensors, batch, phase, cotangent=cotangent)
        release_memory()
        return outcome

    def _try(self, phase: Phase) -> list[tuple[Tensors, Outcome]]:
        """What PyTorch gives for the sample, and for its first row if it can take that."""
        function, cases = self._function, [(self._sample, self._run(self._sample, phase))]
        if (rows := self._rows) == 1:
            return cases
        loss_shape = function.objective.loss_shape
        row = {name: x[:1] for name, x in self._sample.items()}
        try:
            cases.append((row, self._run(row, phase)))
        except (RuntimeError, ValueError, IndexError, AssertionError) as error:
            if phase is Phase.TRAINING and "more than 1 value" in str(error):
                self.least_rows = 2
            return cases
        if loss_shape[:2] == (rows, rows) and function.objective.loss_shape[:2] in ((1, 1), (1,)):
            raise ProgramError(
                f"the loss pairs each row with every other, in the shape {list(loss_shape)}\n"
                "  hint: give the outputs and the labels one shape; if the pairs are meant, take "
                "their mean"
            )
        return cases

    def compares_rows(self) -> bool:
        """Whether the rows of the sample have another mean loss together than each on its own."""

        def loss(rows: slice) -> Any:
            batch = {name: x[rows] for name, x in self._sample.items()}
            return self._function.run(self._tensors, batch, Phase.TESTING).results[LOSS]

        alone = torch.cat([loss(slice(at, at + 1)) for at in range(self._rows)])
        return bool(differing({LOSS: alone.mean()}, {LOSS: loss(slice(None)).mean()}))

    def _check_trainable(self) -> None:
        function, tried = self._function, self._tried
        if written := [name for name in function.trainable if name in tried.changed]:
            raise writes_weight(written[0])
        if not tried.gradients:
            raise ProgramError(
                "the loss has no gradient for any of the module's weights\n"
                "  hint: look for requires_grad=False, no_grad, detach, argmax or .item()"
            )
        with function.prepared(Phase.TRAINING):
            first = function.run(self._tensors, self._sample, Phase.TRAINING, is_prepared=True)
            numbers = plain_attributes(function.module)
            # Other rows come between, in case it remembers them.
            others = {
                n: x.flip(0) * 0.5
                if x.is_floating_point() and n in function.objective.inputs
                else x.flip(0)
                for n, x in self._sample.items()
            }
            with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):
                function.run(self._tensors, others, Phase.TRAINING, is_prepared=True)
            second = function.run(self._tensors, self._sample, Phase.TRAINING, is_prepared=True)
            counters = dict(plain_attributes(function.module).items() - numbers.items())
        # Autograd runs operations of its own, which a test would not.
        self._training_log = first.log
        if counters or differing(first.results, second.results):
            sign = f"changes its {min(counters)!r}" if counters else "gives another result"
            raise ProgramError(
                f"the module {sign} when it is called again, so it keeps some state "
                "in Python, which clients cannot share\n"
                "  hint: keep that state in a tensor, with register_buffer"
            )

    def _capture(self, phase: Phase) -> None:
        function, tried = self._function, self._cases[phase][0][1]
        trained = self._graphs.get(Phase.TRAINING)
        if (
            trained
            and trained.results.keys() == tried.results.keys() == {OUTPUT}
            and tried.log == self._training_log
        ):
            self._graphs[phase] = trained
            self._doubts[phase] = [
                (batch, self._run(batch, phase)) for batch, _ in self._doubts[Phase.TRAINING]
            ]
            return
        try:
            if phase is Phase.TRAINING and (hooked := function.hooked_layer()) is not None:
                raise UnsupportedError("it has a hook on a gradient", hooked)
            if tried.draws_in_python:
                raise UnsupportedError("it draws random numbers from Python or NumPy")
            program, results, counts = capture(
                function, self._sample, phase, tried.custom_gradients, self._most_rows
            )
            for count in counts:
                batch = {name: x[torch.arange(count) % len(x)] for name, x in self._sample.items()}
                self._doubts[phase].append((batch, self._run(batch, phase)))
            self._graphs[phase] = Graph(program, list(function.first), list(self._sample), results)
        except Exception as error:
            self.causes[phase] = _cause(function.module, error)
        # The exporter leaves its earlier graphs in cycles.
        gc.collect()
        release_memory()

    def _find_signature(self) -> Signature:
        """A weight with no gradient is frozen, as in PyTorch, unless a branch may give it one."""
        function, inputs = self._function, self._function.objective.inputs
        is_native = Phase.TRAINING not in self.causes
        changed = {
            *self._tried.changed,
            *(self._graphs[Phase.TRAINING].changed if is_native else ()),
        }
        if not is_native:
            changed |= {
                name for name in function.first if name.rpartition(".")[2] in _OF_BATCH_NORMS
            }
        weights = [
            name for name in function.trainable if name in self._tried.gradients or not is_native
        ]
        statistics = [
            name
            for name in function.first
            if name in changed and name not in function.trainable
            if not (is_native and _is_unread_count(function.module, name))
        ]
        return Signature(
            {name: function.first[name] for name in weights},
            {name: function.first[name] for name in statistics},
            {name: self._sample[name] for name in inputs},
            {name: x for name, x in self._sample.items() if name not in inputs},
        )

    def _functions(self, phase: Phase) -> Functions:
        function, cases = self._function, self._cases[phase]
        if phase not in self.causes:
            try:
                native = Imported(function, self.signature, self._graphs[phase], self._constants)
                native.check_supported()
                check = Check(function, self.signature, native, phase)
                for batch, theirs in [*cases, *self._doubts[phase]]:
                    check.require_agreement(batch, theirs)
            except UnsupportedError as error:
                self.causes[phase] = _cause(function.module, error)
            else:
                return native
        if phase is Phase.TRAINING and len(cases) == 1 and self._rows > 1:
            self.least_rows = 2
        habits = replace(self._habits, takes_one_row=self.least_rows == 1)
        return Uncompiled(function, self.signature, cases[0][1], self._batch_size, habits)
