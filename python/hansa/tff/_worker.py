"""A worker for TFF's remote client, which runs the TensorFlow graphs that it is sent."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from hansa._externals import Runner, attach_resolver
from hansa._iterables import MOST_LISTED_ELEMENTS, iterable_value
from hansa._job import Job
from hansa._native import Pointer, ToldError, lib
from hansa._serve import run_server
from hansa._types import FunctionType, SequenceType, Type
from hansa._values import Made, give
from hansa.errors import DataError, HansaError, RunError, UsageError
from hansa.tff._columns import declared_columns
from hansa.tff._languages import Language, installed_languages
from hansa.tff._translation import resolve_leaf, with_tensorflow


@contextlib.contextmanager
def _telling_caller(otherwise: type[HansaError]) -> Iterator[None]:
    """An exception cannot reach another process, so its text goes in its place."""
    try:
        yield
    except HansaError as error:
        raise ToldError(error) from error
    except Exception as error:
        text = getattr(error, "message", error)
        raise ToldError(otherwise(f"{type(error).__name__}: {text}")) from error


def _read_graph(graph: bytes, type: SequenceType, _: Pointer, out: Pointer) -> None:
    with _telling_caller(DataError):
        made = with_tensorflow("_datasets").from_graph(graph, type.element)
    give(Made(iterable_value(made)), type, out)


def _write_graph(type: FunctionType, value: Pointer, out: Pointer) -> None:
    sequence = type.parameter
    assert isinstance(sequence, SequenceType)
    datasets = with_tensorflow("_datasets")
    made = datasets.graph_of(value, sequence, None)
    if made.callees:
        is_endless = lib.hansa_value_source(value).extent == lib.HANSA_ENDLESS
        most = 0 if is_endless else MOST_LISTED_ELEMENTS + 1
        elements = list(itertools.islice(datasets.unpack(value, sequence), most))
        if len(elements) == most:
            raise DataError(
                "what sequence_map makes of an endless sequence cannot leave the worker\n"
                "  hint: use Dataset.map in a TensorFlow computation, or take its first elements"
            )
        made = datasets.from_elements(
            elements, sequence.element, declared_columns(sequence.element)
        )
    give(made.graph, type.result, out)


def _resolve(language: Language, name: str, payload: bytes, type: Type) -> Runner | None:
    if name == "tensorflow.Dataset" and isinstance(type, SequenceType):
        return functools.partial(_read_graph, payload, type)
    runner: Runner | None
    if name == "tensorflow.DatasetToGraph" and isinstance(type, FunctionType):
        # Later versions of TFF read only elements.
        is_read = language.dataset_structure is not None
        runner = functools.partial(_write_graph, type) if is_read else None
    else:
        with _telling_caller(DataError):
            runner = resolve_leaf(language, None, name, payload, type)
    return runner and _telling_caller(RunError)(runner)


def serve(progress: bool = True, **options: Any) -> None:
    """Runs a worker that has TensorFlow, until Ctrl-C. It takes the options of `hansa.serve`.

    A TensorFlow graph can read and write files, so a caller can do whatever this process can.
    """
    if options.get("data") is not None:
        raise UsageError("a site runs no TensorFlow graph; start it with hansa.serve")
    language = installed_languages()[0]
    with_tensorflow("_leaf")
    with Job("serve") as job:
        attach_resolver(job, functools.partial(_resolve, language))
        run_server(job, options, progress)
