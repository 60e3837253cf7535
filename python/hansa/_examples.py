"""Examples with named columns, from arrays, frames or PyTorch's data sets, as arrays by name."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hansa._data import Arrays
from hansa._frames import is_table, own_columns
from hansa._trace import warn
from hansa._values import as_numpy
from hansa.errors import DataError


def _torch_data() -> Any:
    return sys.modules.get("torch.utils.data")


def is_dataset(thing: object) -> bool:
    data = _torch_data()
    if data is not None and isinstance(thing, data.Dataset | data.DataLoader):
        return True
    return type(thing).__module__.startswith("datasets.") and hasattr(thing, "features")


def join_clients(clients: Mapping[Any, Mapping[str, NDArray[Any]]]) -> Arrays:
    """A client with no examples has no columns, and takes no part."""
    clients = {name: columns for name, columns in clients.items() if columns}
    if not clients:
        raise DataError("the data has no examples")
    first_name, first = next(iter(clients.items()))
    for name, columns in clients.items():
        shapes = [{key: list(x.shape[1:]) for key, x in each.items()} for each in (columns, first)]
        if shapes[0] != shapes[1]:
            raise DataError(
                f"an example of the client {name!r} has the shapes {shapes[0]}, and one of "
                f"{first_name!r} has {shapes[1]}\n  hint: pad or crop all examples to one size"
            )
        if len({len(x) for x in columns.values()}) > 1:
            raise DataError(f"the columns of the client {name!r} have different numbers of rows")
    joined = {key: np.concatenate([each[key] for each in clients.values()]) for key in first}
    counts = [len(next(iter(columns.values()))) for columns in clients.values()]
    return Arrays(joined, client=np.repeat(list(clients), counts))


@dataclass(frozen=True)
class ExampleReader:
    """It takes the forms that a table cannot hold, and leaves all others as they are."""

    # The parameters of the model's `forward`, and how many of them have no default.
    parameters: Sequence[str] = ()
    required: int = 1
    # The column that names the clients, if they come in one table.
    client_column: str | None = None
    # Without this, it takes only PyTorch's data sets.
    takes_arrays: bool = False

    def __call__(self, data: Any) -> Any:
        if self.takes_arrays and _is_array(data):
            return Arrays(x=as_numpy(data))
        if self._is_client(data):
            return Arrays(self._columns(data))
        if isinstance(data, Mapping | list | tuple) and len(data) > 0:
            keys = map(str, data) if isinstance(data, Mapping) else range(len(data))
            items = data.values() if isinstance(data, Mapping) else data
            clients = dict(zip(keys, items, strict=True))
            if all(map(self._is_client, clients.values())):
                return join_clients({name: self._columns(x) for name, x in clients.items()})
        if isinstance(data, tuple) and len(data) == 3 and self._is_client(data[:2]):
            return Arrays(self._columns(data[:2]), client=as_numpy(data[2]))
        return data

    def _is_client(self, thing: Any) -> bool:
        if is_dataset(thing):
            return True
        if not self.takes_arrays:
            return False
        if is_table(thing):
            needed = set(self.parameters[: self.required])
            return len(needed) > 1 and needed <= dict(own_columns(thing)).keys()
        if isinstance(thing, Mapping):
            return all(map(_is_array, thing.values()))
        if not isinstance(thing, tuple) or len(thing) < 2 or not _is_array(thing[-1]):
            return False
        if isinstance(thing[0], Mapping | tuple):
            parts = thing[0].values() if isinstance(thing[0], Mapping) else thing[0]
            return len(thing) == 2 and all(map(_is_array, parts))
        return len(thing) in (2, self.required + 1) and all(map(_is_array, thing))

    def _named(self, parts: Any) -> dict[str, Any]:
        """In a tuple, the inputs come in the order of `forward`, and the label is last."""
        if isinstance(parts, Mapping):
            return {
                "client" if name == self.client_column else name: x for name, x in parts.items()
            }
        parts = list(parts) if isinstance(parts, tuple | list) else [parts]
        if isinstance(parts[0], Mapping) and len(parts) == 2:
            return {**parts[0], "y": parts[1]}
        if isinstance(parts[0], tuple | list) and len(parts) == 2 and _is_array(parts[0][0]):
            parts = [*parts[0], parts[1]]
        if len(parts) <= 2:
            return dict(zip("xy", parts, strict=False))
        if len(parts) - 1 > len(self.parameters):
            raise DataError(
                f"an example has {len(parts)} parts, which is more than the inputs and a label\n"
                '  hint: give each example as a dict, such as {"x": ..., "y": ..., "weight": ...}'
            )
        return {**dict(zip(self.parameters, parts[:-1], strict=False)), "y": parts[-1]}

    def _columns(self, thing: Any) -> dict[str, NDArray[Any]]:
        if not is_dataset(thing):
            named = self._named(dict(own_columns(thing)) if is_table(thing) else thing)
            return {name: as_numpy(x) for name, x in named.items()}
        if _torch_data() is not None and isinstance(thing, _torch_data().DataLoader):
            return _gather(map(self._named, thing), np.concatenate)
        if not hasattr(thing, "__len__") or hasattr(thing, "__iter__"):
            return _gather(map(self._named, thing), np.stack)
        columns = _gather((self._named(thing[at]) for at in range(len(thing))), np.stack)
        again = self._named(thing[0]) if columns else {}
        if any(not np.array_equal(as_numpy(x), columns[name][0]) for name, x in again.items()):
            warn(
                "the Dataset gives another example each time, and Hansa reads it only once; put "
                "random augmentation in the module, to draw it afresh for each batch"
            )
        return columns


def _is_array(thing: Any) -> bool:
    if isinstance(thing, list):
        return bool(thing) and (isinstance(thing[0], int | float) or _is_array(thing[0]))
    return getattr(thing, "ndim", 0) > 0 and not is_table(thing)


def _gather(examples: Iterable[Mapping[str, Any]], join: Any) -> dict[str, NDArray[Any]]:
    columns: dict[str, list[NDArray[Any]]] = {}
    for example in examples:
        for name, x in example.items():
            columns.setdefault(name, []).append(np.array(as_numpy(x)))
    for name, parts in columns.items():
        if len(shapes := {x.shape[join is np.concatenate :] for x in parts}) > 1:
            raise DataError(
                f"the examples' {name!r} has several shapes, such as {list(min(shapes))} and "
                f"{list(max(shapes))}\n  hint: pad or crop all examples to one size"
            )
    return {name: join(parts) for name, parts in columns.items()}
