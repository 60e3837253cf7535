"""Execution contexts for another package's computations."""

import inspect
from typing import Any

from hansa._computation import Computation
from hansa._contexts import AsyncContext, Context, SyncContext
from hansa._native import Pointer
from hansa.tff._errors import raising_theirs
from hansa.tff._languages import Language, installed_languages
from hansa.tff._translation import to_argument, to_program, to_result

_KEPT_PROGRAMS = 64
# The other package copies only their bytes and their external functions must last.
_handed_over: list[Computation] = []


class _Bridge:
    """What both kinds of context share. Each also derives from the other package's own class."""

    def __init__(self, language: Language, context: Context) -> None:
        self._language, self._context = language, context
        # Keyed by identity, since comparing computations reads all their graphs.
        self._programs: dict[int, tuple[Any, Computation]] = {}

    def sizes(self) -> Any:
        return self._context.sizes()

    def _program(self, comp: Any) -> Computation:
        known = self._programs.pop(id(comp), None) or (comp, to_program(self._language, comp))
        self._programs[id(comp)] = known
        for oldest in list(self._programs)[:-_KEPT_PROGRAMS]:
            self._programs.pop(oldest, None)
        return known[1]

    def _arguments(self, comp: Any, program: Computation, arg: Any) -> list[Any]:
        if (type := program.type_signature.parameter) is None:
            return []
        return [to_argument(self._language, arg, type, comp.type_signature.parameter)]

    def _result(self, comp: Any, program: Computation, value: Pointer) -> Any:
        type = program.type_signature.result
        return to_result(self._language, value, type, comp.type_signature.result)


class _SyncBridge(_Bridge):
    _context: SyncContext

    def invoke(self, comp: Any, arg: Any) -> Any:
        program = self._program(comp)
        with raising_theirs(self._language, arg, comp.type_signature.parameter):
            value = self._context._run(program, self._arguments(comp, program, arg))
            return self._result(comp, program, value)


class _AsyncBridge(_Bridge):
    _context: AsyncContext

    async def invoke(self, comp: Any, arg: Any) -> Any:
        if inspect.isawaitable(arg):
            arg = await arg
        elif isinstance(arg, self._language.struct):
            fields = self._language.fields(arg)
            arg = self._language.struct(
                [(name, await x if inspect.isawaitable(x) else x) for name, x in fields]
            )
        program = self._program(comp)
        with raising_theirs(self._language, arg, comp.type_signature.parameter):
            value = await self._context._run(program, self._arguments(comp, program, arg))
            return self._result(comp, program, value)


def _create(language: Language, context: Context) -> Any:
    # TFF's programs check for its concrete class of asynchronous context.
    framework, is_async = language.framework, isinstance(context, AsyncContext)
    theirs = framework.AsyncExecutionContext if is_async else framework.SyncContext
    own = _AsyncBridge if is_async else _SyncBridge
    return type("HansaContext", (own, theirs), {})(language, context)


def _with_our_limits(options: dict[str, Any]) -> dict[str, Any]:
    """TFF writes -1 for no limit."""
    name = "max_concurrent_computation_calls"
    return {**options, name: max(options.get(name, 0), 0)}


def create_context(**options: Any) -> Any:
    """A context for `get_context_stack().install`, with the options of `hansa.SyncContext`."""
    return _create(installed_languages()[0], SyncContext(**_with_our_limits(options)))


def create_async_context(**options: Any) -> Any:
    """Like `create_context`, but calls give awaitables and accept them, and they overlap."""
    return _create(installed_languages()[0], AsyncContext(**_with_our_limits(options)))


def set_default_context(**options: Any) -> None:
    """Makes Hansa run this thread's computations in TFF and federated_language, where installed."""
    context = SyncContext(**_with_our_limits(options))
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
