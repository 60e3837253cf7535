"""A torch.nn.Module as a model, by way of ONNX."""

import copy
import math
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hansa import library
from hansa._computation import parameter
from hansa._trace import warn
from hansa._values import LENT_FROM_BYTES
from hansa.errors import ProgramError

_STATISTICS = "statistics."
_LENT = "lent."
_COMPARED_BYTES = 2**20


def _input_shapes(example: Sequence[int], is_torchs_layout: bool) -> list[tuple[int, ...]]:
    """Those to offer the module, in turn. Files hold images channels last."""
    first = [(example[2], example[0], example[1])] if len(example) == 3 else []
    likely = [tuple(example), *first] if is_torchs_layout else [*first, tuple(example)]
    return [*likely, (math.prod(example),)]


def _find_input(module: Any, shapes: Sequence[tuple[int, ...]]) -> Any:
    failures = []
    for shape in shapes:
        rows = torch.zeros(2, *shape)
        try:
            with torch.no_grad():
                output = module.eval()(rows)
        except (RuntimeError, ValueError, IndexError) as error:
            failures.append(error)
            continue
        if not isinstance(output, torch.Tensor):
            raise ProgramError(f"the module must give one tensor, not {type(output).__name__}")
        if output.shape[:1] == rows.shape[:1]:
            return rows
    cause = f": {failures[0]}" if failures else ""
    raise ProgramError(
        f"the module cannot take float32 examples of shape {list(shapes[0])}{cause}\n"
        '  hint: hansa.command("data", ...) shows how a table\'s columns become features; '
        "for indices, call .long() in forward"
    ) from next(iter(failures), None)


def _is_worth_lending(tensor: Any) -> bool:
    is_plain = type(tensor) in (torch.nn.Parameter, torch.Tensor) and tensor.layout == torch.strided
    is_frozen = is_plain and tensor.is_floating_point() and not tensor.requires_grad
    return bool(is_frozen and 4 * tensor.numel() >= LENT_FROM_BYTES)


def _copy_sharing_frozen(module: Any) -> tuple[Any, dict[str, Any]]:
    """A float32 copy on the CPU, and by name its large frozen tensors, which are not copied."""
    # A buffer with one axis may be a norm's running statistic.
    buffers = [(name, x) for name, x in module.named_buffers() if x.dim() > 1]
    named = [*module.named_parameters(), *buffers]
    lent, stand_ins = {}, {}
    for name, tensor in [] if isinstance(module, torch.jit.ScriptModule) else named:
        if _is_worth_lending(tensor):
            # Each of these gives back the tensor itself, if it has nothing to do.
            data = tensor.cpu().float().contiguous()
            if type(data) is not type(tensor):
                data = torch.nn.Parameter(data, requires_grad=False)
            lent[name] = stand_ins[id(tensor)] = data
    return copy.deepcopy(module, stand_ins).cpu().float(), lent


@contextmanager
def _undoing_writes(tensors: Sequence[Any]) -> Iterator[None]:
    """A forward pass may write to a buffer. The old bytes wait on disk, and not in memory."""
    arrays = [tensor.numpy().reshape(-1).view(np.uint8) for tensor in tensors]
    chunks = [part for x in arrays for part in np.array_split(x, 1 + x.size // _COMPARED_BYTES)]
    with tempfile.TemporaryFile() as file:
        file.writelines(chunk.data for chunk in chunks)
        try:
            yield
        finally:
            file.seek(0)
            for chunk in chunks:
                saved = np.frombuffer(file.read(chunk.size), np.uint8)
                if not np.array_equal(chunk, saved):
                    chunk[:] = saved


def _export(module: Any, rows: Any, lent: Mapping[str, Any], path: Path) -> None:
    # The tracer takes a tensor that is also an argument for that argument. So the lent ones become
    # inputs of the graph, and the exporter never copies them.
    if lent:
        module.register_forward_pre_hook(lambda _, arguments: arguments[:1], prepend=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The other exporter folds batch norms away, and drops dropout.
        torch.onnx.export(
            module,
            (rows, *lent.values()),
            str(path),
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
            input_names=["x", *(_LENT + name for name in lent)],
            dynamic_axes={"x": {0: "rows"}},
        )


class TorchModel:
    """It is exported once the shape of the data is known."""

    def __init__(self, module: Any, is_torchs_layout: bool) -> None:
        self._module, self._is_torchs_layout = module, is_torchs_layout
        self._folder = tempfile.TemporaryDirectory(prefix="hansa-")
        self._path = Path(self._folder.name) / "module.onnx"
        self._shape: tuple[int, ...] | None = None
        self._lent: dict[str, Any] = {}
        parameters = module.named_parameters(remove_duplicate=False)
        self._trained = {name for name, x in parameters if x.requires_grad}

    def create(self, example: list[int], outputs: int) -> dict[str, Any]:
        return self.create_for(example, {"outputs": outputs, "link": "softmax"})

    def create_for(self, example: list[int], task: Any) -> dict[str, Any]:
        if self._shape is None:
            exported, self._lent = _copy_sharing_frozen(self._module)
            with _undoing_writes(list(self._lent.values())):
                rows = _find_input(exported, _input_shapes(example, self._is_torchs_layout))
                _export(exported, rows, self._lent, self._path)
            self._shape = tuple(rows.shape[1:])
        # Examples of a flat shape are never taken for images that need turning.
        flat = [math.prod(example)] if self._shape == tuple(example) else example
        whole = library.load(self._path).create_for(flat, task)
        first = whole.init(())
        frozen = {name: x for name, x in dict(first.weights).items() if name not in self._trained}
        frozen |= {_LENT + name: parameter(x, name) for name, x in self._lent.items()}
        trained = {name: x for name, x in dict(first.weights).items() if name in self._trained}

        def apply(weights: Any, statistics: Any, batch: Any, key: Any, training: Any) -> Any:
            return whole.apply({**dict(weights), **frozen}, statistics, batch, key, training)

        # The export has run the module in training, so the file's statistics are a step on.
        state = self._module.state_dict()
        statistics = {name: state[name].float() for name in dict(first.statistics)}
        return {"init": lambda key: {"weights": trained, "statistics": statistics}, "apply": apply}


def load_weights(module: Any, weights: Mapping[str, NDArray[Any]]) -> None:
    state = module.state_dict(keep_vars=True)
    loaded = set()
    with torch.no_grad():
        for name, array in weights.items():
            tensor = state[name if name in state else name.removeprefix(_STATISTICS)]
            tensor.copy_(torch.from_numpy(np.array(array)))
            loaded.add(id(tensor))
    parameters = module.named_parameters()
    if missed := [name for name, x in parameters if x.requires_grad and id(x) not in loaded]:
        warn(f"these parameters were not trained, being unused or scalars: {', '.join(missed)}")
