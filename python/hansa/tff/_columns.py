"""The order of a data set's columns.

A tf.data graph has no names, only a flat list of columns. It sorts the keys of a dict, and keeps
the fields of a named tuple in order. A serialised program does not say which of the two a
TensorFlow function was traced with, so the order has to come from the Python objects that do.
"""

import gc
import itertools
from collections.abc import Mapping
from typing import Any, TypeAlias

from hansa._types import SequenceType, StructType, Type
from hansa.tff._languages import Language

# For each column in tf.data's order, the position of its leaf in the type.
Columns: TypeAlias = tuple[int, ...]

_MOST_CANDIDATES = 4096


def leaves_of(type: Type) -> list[Type]:
    if not isinstance(type, StructType):
        return [type]
    return [leaf for part in type for leaf in leaves_of(part)]


def _by_name(type: StructType) -> list[int]:
    positions = list(range(len(type)))
    return sorted(positions, key=lambda at: str(type.names[at])) if all(type.names) else positions


def _join(type: StructType, fields: list[Columns], sorts: bool) -> Columns:
    firsts = [0, *itertools.accumulate(map(len, fields))]
    order = _by_name(type) if sorts else range(len(type))
    return tuple(firsts[at] + position for at in order for position in fields[at])


def declared_columns(type: Type, declared: Any = None) -> Columns:
    """`declared` is TFF's own type. Where that has no container, TFF uses a dict."""
    if not isinstance(type, StructType):
        return (0,)
    container = getattr(declared, "python_container", None)
    fields = [
        declared_columns(part, None if declared is None else declared[at])
        for at, part in enumerate(type)
    ]
    return _join(type, fields, container is None or issubclass(container, Mapping))


def possible_columns(type: Type) -> list[Columns]:
    """The orders that any choice of containers would give, with that of dicts first."""
    if not isinstance(type, StructType):
        return [(0,)]
    choices = itertools.islice(itertools.product(*map(possible_columns, type)), _MOST_CANDIDATES)
    orders = (_join(type, list(fields), sorts) for fields in choices for sorts in (True, False))
    return list(dict.fromkeys(orders))


def depends_on_containers(type: Type) -> bool:
    """Whether the type holds a sequence whose columns could be in more than one order."""
    if isinstance(type, SequenceType):
        columns = declared_columns(type.element)
        return columns != tuple(sorted(columns))
    return any(map(depends_on_containers, type._parts))


def traced_type(language: Language, message: Any, type: Type) -> Any:
    """The type, with its containers, of the computation that this graph was traced for.

    A program keeps no link to that computation, so this gives None once it has been collected.
    """
    kind = language.framework.ConcreteComputation
    found = [
        each.type_signature
        for each in gc.get_referrers(kind)
        if isinstance(each, kind)
        and language.to_proto(each).tensorflow == message
        and str(each.type_signature) == str(type)
    ]
    # A copy that was deserialised has lost them.
    return max(found, key=lambda each: len(repr(each)), default=None)
