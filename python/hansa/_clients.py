"""Clients' data that is converted once, or only while it is needed."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from hansa import _native
from hansa._containers import build, container_of, split
from hansa._native import Pointer, create, lib, own
from hansa._types import FederatedType, SequenceType, TensorType, Type
from hansa._values import Prepared, as_numpy, give, holds_only_numbers, to_value
from hansa.errors import DataError, UsageError


def _map_arrays(function: Callable[[Any], Any], thing: Any) -> Any:
    found = None if isinstance(thing, list) and holds_only_numbers(thing) else split(thing)
    if found is None:
        return function(thing)
    return build(container_of(thing), found[0], [_map_arrays(function, x) for x in found[1]])


class Batches(Prepared):
    """An array's rows, or those of a container of arrays, as a sequence of batches.

    It is converted once, where a list of batches is converted at every call. The arrays must not
    change afterwards. The last batch may be short.
    """

    def __init__(self, arrays: Any, size: int) -> None:
        self._arrays, self._size = _map_arrays(as_numpy, arrays), size
        counts: set[int] = set()
        _map_arrays(lambda array: counts.add(len(array)), self._arrays)
        if size < 1:
            raise UsageError(f"a batch has at least one row, not {size}")
        if len(counts) != 1:
            raise DataError(f"the arrays need the same number of rows, but have {sorted(counts)}")
        self._starts = range(0, counts.pop(), size)

    @property
    def type_signature(self) -> SequenceType:
        """The type of the sequence. The first size of each batch is unknown."""
        return SequenceType(
            _map_arrays(lambda x: TensorType(x.dtype, (None, *x.shape[1:])), self._arrays)
        )

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Any]:
        for start in self._starts:
            rows = operator.itemgetter(slice(start, start + self._size))
            yield _map_arrays(rows, self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self._arrays, self._size)

    def _as_value(self, type: Type, lend: bool) -> Pointer:
        if self._type != type:
            self._value = to_value(list(self), type, lend=True)
        self._type = type
        return self._value


def _load_client(state: Pointer, index: int, out: Pointer, error: Pointer) -> int:
    load, member = _native.lent(state)
    return _native.guard(lambda: give(load(index), member, out), error)


_loader = _native.callback("HansaLoader", _load_client)


class LazyClients(Prepared):
    """Clients whose values `load(index)` makes only while they are needed.

    It may be called more than once for a client, and from several threads at once.
    """

    def __init__(self, count: int, load: Callable[[int], Any]) -> None:
        if count < 0:
            raise UsageError(f"the number of clients cannot be {count}")
        self._count, self._load = count, load

    def _as_value(self, type: Type, lend: bool) -> Pointer:
        if not isinstance(type, FederatedType):
            raise DataError(f"expected {type}, but found lazy clients")
        state = _native.lend((self._load, type.member))
        arguments = type._pointer, self._count, _loader, _native.end_loan, state
        return own(create(lib.hansa_value_lazy, *arguments))
