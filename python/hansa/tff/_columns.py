"""The order of a data set's columns.

A tf.data graph has no names, only a flat list of columns. It sorts the keys of a dict, and keeps
the fields of a named tuple in order. A serialised program does not say which of the two a
TensorFlow function was traced with, so the order has to come from the Python objects that do.
"""

import gc
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from hansa._types import SequenceType, StructType, Type
from hansa.errors import DataError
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


@dataclass(frozen=True)
class Tracing:
    """What is known of the containers that a TensorFlow function was traced with."""

    types: list[Any]
    is_exact: bool = False  # and then there is one
    # The program around it has the same type, so one of them may be only the program's.
    is_shadowed: bool = False

    @staticmethod
    def find(language: Language, message: Any, type: Type, outer: Any) -> "Tracing":
        """A program keeps no link to the computations in it, so this looks through all objects."""
        if not depends_on_containers(type):
            return Tracing([])
        notation = str(type)
        found = [
            each.type_signature
            for each in _instances(language.framework.ConcreteComputation)
            if language.to_proto(each).tensorflow == message
            and str(each.type_signature) == notation
        ]
        if found:
            # A copy that was deserialised has lost its containers.
            return Tracing([max(found, key=lambda each: len(repr(each)))], is_exact=True)
        # The computation is gone, but TFF keeps every type that it has made.
        similar = [x for x in _instances(language.function_type) if str(x) == notation]
        return Tracing(similar, is_shadowed=str(outer) == notation)


def _instances(kind: type) -> list[Any]:
    return [each for each in gc.get_referrers(kind) if isinstance(each, kind)]


@dataclass(frozen=True)
class Orders:
    """Those that one sequence of a function may have been traced with, as far as is known."""

    element: Type
    candidates: frozenset[Columns]
    tracing: Tracing

    @staticmethod
    def of(element: Type, declared: list[Any], tracing: Tracing) -> "Orders":
        telling = (x for x in declared if tracing.is_exact or getattr(x, "python_container", None))
        return Orders(element, frozenset(declared_columns(element, x) for x in telling), tracing)

    @property
    def only(self) -> Columns | None:
        return next(iter(self.candidates)) if len(self.candidates) == 1 else None

    def to_read(self, made: Columns | None) -> Columns:
        """The order in which to give the function a data set that has that one, or else elements.

        A candidate from named tuples could be another function's, so the data must bear it out.
        """
        usual = declared_columns(self.element)
        if self.only is not None:
            if self.tracing.is_exact or self.only in (usual, made):
                return self.only
        elif not self.candidates:
            if made in (None, usual):
                return usual
        elif made is not None and made in self.candidates and not self.tracing.is_shadowed:
            return made
        refuse_unknown_order(self.element)


def refuse_unknown_order(element: Type) -> NoReturn:
    raise DataError(
        f"nothing shows the order of the columns in a data set of {element}, since the TensorFlow "
        "computation's Python object is gone\n"
        "  hint: keep a reference to that computation, or use dicts in place of named tuples"
    )
