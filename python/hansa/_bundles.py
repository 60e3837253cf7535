"""Named computations whose types the library has checked together."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from hansa._computation import Computation
from hansa._native import Pointer, check, create, decode, encode, ffi, lib, own, runtime, texts
from hansa.errors import DataError, ProgramError

_Self = TypeVar("_Self", bound="Bundle")


def value_of(computation: object, name: str) -> Pointer:
    if not isinstance(computation, Computation):
        raise ProgramError(
            f"{name} must be a computation with types, not {type(computation).__name__}\n"
            "  hint: decorate it with @hansa.federated_computation(TYPES)"
        )
    return computation._value


class Bundle:
    """Each part is an attribute, and is in `parts`."""

    _kind: ClassVar[str]
    # Every part, by name. Each is also an attribute.
    parts: dict[str, Computation]

    def __init__(self, parts: Mapping[str, Computation | None]) -> None:
        given = {name: part for name, part in parts.items() if part is not None}
        values = [value_of(part, name) for name, part in given.items()]
        arguments = encode(self._kind), texts(list(given)), values, len(values)
        self._adopt(create(lib.hansa_bundle_create, runtime, *arguments))
        # The caller's own still know their containers.
        self.parts.update(given)
        vars(self).update(given)

    def _adopt(self: _Self, pointer: Pointer) -> _Self:
        self._pointer = ffi.gc(pointer, lib.hansa_bundle_destroy)
        self.parts = {}
        while name := lib.hansa_bundle_name(pointer, len(self.parts)):
            value = lib.hansa_value_retain(lib.hansa_bundle_part(pointer, name))
            self.parts[decode(name)] = Computation(own(value))
        vars(self).update(self.parts)
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a .pb file for each part, and a manifest."""
        check(lib.hansa_bundle_save, self._pointer, encode(os.fspath(folder)))

    @classmethod
    def load(cls: type[_Self], folder: str | os.PathLike[str]) -> _Self:
        """Reads a folder that `save` wrote, which must be of this class's kind."""
        path = os.fspath(folder)
        loaded = cls.__new__(cls)._adopt(create(lib.hansa_bundle_load, runtime, encode(path)))
        if (kind := decode(lib.hansa_bundle_kind(loaded._pointer))) != cls._kind:
            raise DataError(f"'{path}' is of the kind '{kind}', and not '{cls._kind}'")
        return loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.parts)


def _restore(kind: type[Bundle], parts: Mapping[str, Computation]) -> Bundle:
    made = kind.__new__(kind)
    Bundle.__init__(made, parts)
    return made
