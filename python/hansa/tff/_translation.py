"""Another package's computations, arguments and results as Hansa's, and back."""

import functools
import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

from hansa._computation import Computation
from hansa._externals import Runner, decode_program
from hansa._iterables import LazySequence
from hansa._native import Pointer, items_of
from hansa._types import FederatedType, SequenceType, StructType, TensorType, Type
from hansa._values import Made, Prepared, Unpacker, fields_of
from hansa.errors import ProgramError
from hansa.tff._columns import Tracing, declared_columns
from hansa.tff._languages import Language


def with_tensorflow(module: str) -> ModuleType:
    """Imports one of the modules that need TensorFlow, which other programs can do without."""
    if importlib.util.find_spec("tensorflow") is None:
        raise ProgramError("the program holds TensorFlow graphs; install tensorflow to run it")
    return importlib.import_module(f"hansa.tff.{module}")


def resolve_leaf(
    language: Language, outer: Any, name: str, payload: bytes, type: Type
) -> Runner | None:
    """`outer` is the type of the whole program, or None."""
    if name == "federated_language.Xla":
        raise ProgramError(
            "Hansa cannot run an XLA computation\n"
            "  hint: wrap the JAX function with hansa.external_function and "
            "hansa.tff.to_computation"
        )
    if name != "federated_language.TensorFlow":
        return None
    message = language.messages.TensorFlow.FromString(payload)
    tracing = Tracing.find(language, message, type, outer)
    leaf: Runner = with_tensorflow("_leaf").Leaf(message, type, tracing)
    return leaf


def to_program(language: Language, computation: Any) -> Computation:
    resolve = functools.partial(resolve_leaf, language, computation.type_signature)
    message = language.to_proto(computation)
    return decode_program(message.SerializeToString(), functools.cache(resolve))


def to_argument(language: Language, thing: Any, type: Type, declared: Any) -> Any:
    """Gives what `to_value` takes. `declared` is the other package's type, which has containers."""
    if isinstance(type, TensorType) or isinstance(thing, Prepared):
        return thing
    if isinstance(type, SequenceType):
        if isinstance(thing, list):
            thing = [to_argument(language, x, type.element, declared.element) for x in thing]
        if "tensorflow" not in sys.modules:
            return thing
        return Made(with_tensorflow("_datasets").sequence_value(thing, type, declared.element))
    if isinstance(type, FederatedType) and type.all_equal:
        return to_argument(language, thing, type.member, declared.member)
    if isinstance(type, FederatedType) and isinstance(thing, list | tuple):
        return [to_argument(language, member, type.member, declared.member) for member in thing]
    if not isinstance(type, StructType):
        return thing
    if isinstance(thing, language.struct) and all(name for name, _ in language.fields(thing)):
        thing = dict(language.fields(thing))
    fields = enumerate(zip(fields_of(thing, type), type, strict=True))
    return [to_argument(language, field, part, declared[at]) for at, (field, part) in fields]


def to_result(language: Language, value: Pointer, type: Type, declared: Any) -> Any:
    def pack(names: Any, items: list[Any]) -> Any:
        return language.struct(list(zip(names, items, strict=True)))

    unpack = Unpacker(pack, gives_bytes=language.dataset_structure is not None)

    def convert(value: Pointer, type: Type, declared: Any) -> Any:
        if isinstance(type, StructType):
            fields = enumerate(zip(items_of(value), type, strict=True))
            return pack(type.names, [convert(x, part, declared[at]) for at, (x, part) in fields])
        if isinstance(type, FederatedType):
            members = [convert(x, type.member, declared.member) for x in items_of(value)]
            return members[0] if type.all_equal else members
        if not isinstance(type, SequenceType):
            return unpack(value, type)
        if language.dataset_structure is None:
            if isinstance(elements := unpack(value, type), list):
                return elements
            return LazySequence(
                value,
                type,
                lambda x: language.restore_containers(unpack(x, type.element), declared.element),
            )
        columns = declared_columns(type.element, declared.element)
        graph = with_tensorflow("_datasets").graph_of(value, type, columns)
        return graph.dataset(language.dataset_structure(declared.element))

    return language.restore_containers(convert(value, type, declared), declared)
