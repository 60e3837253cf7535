"""An execution context for another package's computations."""

import functools
import importlib
import importlib.util
from collections.abc import Iterator
from typing import Any

from hansa._computation import Computation
from hansa._containers import Names
from hansa._contexts import SyncContext
from hansa._externals import Runner, decode_program
from hansa._types import Type
from hansa._values import Unpacker
from hansa.errors import ProgramError
from hansa.tff._languages import Language, installed_languages

_KEPT_PROGRAMS = 64
# The other package copies only their bytes and their external functions must last.
_handed_over: list[Computation] = []


def _parts(type: Any) -> list[Any]:
    if hasattr(type, "items") or hasattr(type, "__len__"):
        return [type[index] for index in range(len(type))]
    found = [getattr(type, name, None) for name in ("parameter", "result", "member", "element")]
    return [part for part in found if part is not None]


def _ordered_structs(type: Any) -> Iterator[Names]:
    """The names of the structs whose containers tf.data does not sort."""
    container: Any = getattr(type, "python_container", None)
    if hasattr(container, "_fields"):
        yield tuple(container._fields)
    elif hasattr(container, "__attrs_attrs__"):
        yield tuple(field.name for field in container.__attrs_attrs__)
    for part in _parts(type):
        yield from _ordered_structs(part)


def _translate(language: Language, computation: Any) -> Computation:
    ordered = set(_ordered_structs(computation.type_signature))

    @functools.cache
    def resolve(name: str, payload: bytes, type: Type) -> Runner | None:
        if name == "federated_language.Xla":
            raise ProgramError(
                "Hansa cannot run an XLA computation\n"
                "  hint: wrap the JAX function with hansa.external_function and "
                "hansa.tff.to_computation"
            )
        if name != "federated_language.TensorFlow":
            return None
        if importlib.util.find_spec("tensorflow") is None:
            raise ProgramError("the program holds TensorFlow graphs; install tensorflow to run it")
        message = language.messages.TensorFlow.FromString(payload)
        leaf: Runner = importlib.import_module("hansa.tff._leaf").Leaf(message, type, ordered)
        return leaf

    return decode_program(language.to_proto(computation).SerializeToString(), resolve)


def _create(language: Language, context: SyncContext) -> Any:
    # Keyed by identity, since comparing computations reads all their graphs.
    programs: dict[int, tuple[Any, Computation]] = {}

    def pack(names: Names, items: list[Any]) -> Any:
        return language.struct(list(zip(names, items, strict=True)))

    def invoke(_: object, comp: Any, arg: Any) -> Any:
        known = programs.pop(id(comp), None) or (comp, _translate(language, comp))
        programs[id(comp)] = known
        for oldest in list(programs)[:-_KEPT_PROGRAMS]:
            programs.pop(oldest, None)
        program = known[1]
        value = context._run(program, [arg])
        result = Unpacker(pack, language.gives_bytes)(value, program.type_signature.result)
        return language.restore_containers(result, comp.type_signature.result)

    members = {"invoke": invoke, "sizes": lambda _: context.sizes()}
    return type("HansaContext", (language.framework.SyncContext,), members)()


def create_context(**options: Any) -> Any:
    """A context for `get_context_stack().install`, with the options of `hansa.SyncContext`."""
    return _create(installed_languages()[0], SyncContext(**options))


def set_default_context(**options: Any) -> None:
    """Makes Hansa run this thread's computations in TFF and federated_language, where installed."""
    context = SyncContext(**options)
    for language in installed_languages():
        language.framework.set_default_context(_create(language, context))


def to_computation(computation: Computation) -> Any:
    """Wraps one of Hansa's computations for TFF or federated_language to call or to map."""
    language = installed_languages()[0]
    message = language.messages.Computation.FromString(computation.serialize())
    framework = language.framework
    _handed_over.append(computation)
    return framework.ConcreteComputation(
        computation_proto=message, context_stack=framework.get_context_stack()
    )
