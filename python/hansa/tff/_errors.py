"""Hansa's errors, as instances of the classes that TFF raises too."""

import functools
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hansa.errors import DataError, RunError
from hansa.tff._languages import Language


def _as(error: Exception, kind: type[Exception]) -> Exception:
    copy = kind.__new__(kind, *error.args)
    vars(copy).update(vars(error))
    return copy.with_traceback(error.__traceback__)


@functools.cache
def _both(own: type, theirs: type) -> type[Exception]:
    def reduce(error: Exception) -> Any:
        """A class that is made here has no name to be pickled by."""
        return _as(error, own).__reduce__()

    return type(own.__name__, (own, theirs), {"__module__": own.__module__, "__reduce__": reduce})


def _also(error: Exception, theirs: type) -> Exception:
    """A copy of the error that is an instance of both classes."""
    own: type = type(error)
    return _as(error, _both(own, theirs))


@functools.cache
def _failed_call() -> type:
    """TFF runs a program in a server, so whatever fails there is an error of gRPC."""
    grpc = importlib.import_module("grpc")
    members = {"code": lambda _: grpc.StatusCode.INTERNAL, "details": lambda error: str(error)}
    return type("FailedCall", (grpc.RpcError,), members)


def _of_argument(language: Language, error: DataError, argument: Any, declared: Any) -> Exception:
    try:
        if declared is not None:
            language.infer_cardinalities(argument, declared)
    except ValueError as conflict:
        return DataError(str(conflict))
    except TypeError as theirs:
        return _also(error, type(theirs))
    except LookupError:
        pass
    return _also(error, TypeError)


@contextmanager
def raising_theirs(language: Language, argument: Any, declared: Any) -> Iterator[None]:
    """`declared` is the other package's type of the argument."""
    of_graphs = getattr(getattr(sys.modules.get("tensorflow"), "errors", None), "OpError", RunError)
    try:
        yield
    except DataError as error:
        raise _of_argument(language, error, argument, declared) from None
    except (RunError, of_graphs) as error:
        if language.dataset_structure is None:
            raise
        raise _also(error, _failed_call()) from None
