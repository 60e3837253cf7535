"""Python's containers as structs, and structs as the containers that they came from."""

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeAlias

from hansa.errors import ProgramError

Names: TypeAlias = tuple[str | None, ...]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Which container holds a struct and each struct in it. A tensor's layout is None."""

    container: type
    names: Names
    children: tuple["Layout | None", ...]

    @cached_property
    def skeleton(self) -> tuple[Any, ...]:
        return self.names, tuple(child and child.skeleton for child in self.children)


def usual_container(names: Names) -> type:
    return dict if names and all(names) else tuple


def container_of(thing: object) -> type:
    kind: type = vars(type(thing)).get("_stands_for", type(thing))
    if isinstance(thing, Mapping) and kind is not OrderedDict:
        return dict
    return kind


def _attribute_names(thing: Any) -> Sequence[str] | None:
    if isinstance(thing, type):
        return None
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    if hasattr(type(thing), "__attrs_attrs__"):
        return [field.name for field in thing.__attrs_attrs__]
    if isinstance(thing, SimpleNamespace):
        return list(vars(thing))
    return getattr(type(thing), "_fields", None) if isinstance(thing, tuple) else None


def split(thing: Any) -> tuple[Names, Sequence[Any]] | None:
    """The names and the items of a container, or None for anything else."""
    if isinstance(thing, Mapping):
        for key in thing:
            if not isinstance(key, str) or not key:
                raise ProgramError(f"a dict's keys name its fields, so they are text, not {key!r}")
        return tuple(thing), list(thing.values())
    if (names := _attribute_names(thing)) is not None:
        return tuple(names), [getattr(thing, name) for name in names]
    return ((None,) * len(thing), thing) if isinstance(thing, tuple | list) else None


def build(container: Any, names: Names, items: Sequence[Any]) -> Any:
    if issubclass(container, dict):
        return container(zip(names, items, strict=True))
    if issubclass(container, tuple | list):
        return getattr(container, "_make", container)(items)
    # A constructor may check or convert its fields, which traced values would not survive.
    made = container.__new__(container)
    for name, item in zip(names, items, strict=True):
        object.__setattr__(made, str(name), item)
    return made
