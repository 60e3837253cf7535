"""The two packages that trace TFF's programs: federated_language, and TFF 0.87's own copy."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any


@dataclass(frozen=True)
class Language:
    framework: Any
    messages: Any
    struct: type
    restore_containers: Callable[[Any, Any], Any]
    to_proto: Callable[[Any], Any]
    # TensorFlow gives strings so, and TFF's programs expect it.
    gives_bytes: bool


@cache
def _federated_language() -> Language:
    framework = importlib.import_module("federated_language").framework
    return Language(
        framework,
        importlib.import_module("federated_language.proto.computation_pb2"),
        importlib.import_module("federated_language.common_libs.structure").Struct,
        framework.type_to_py_container,
        lambda computation: computation.to_proto(),
        gives_bytes=False,
    )


@cache
def _tensorflow_federated() -> Language:
    tff = importlib.import_module("tensorflow_federated")
    conversions = importlib.import_module(f"{tff.__name__}.python.core.impl.types.type_conversions")
    return Language(
        tff.framework,
        importlib.import_module(f"{tff.__name__}.proto.v0.computation_pb2"),
        tff.structure.Struct,
        conversions.type_to_py_container,
        tff.framework.ConcreteComputation.get_proto,
        gives_bytes=True,
    )


def installed_languages() -> list[Language]:
    """TFF's own comes first. Importing TFF sets a default context, so that is done here."""
    found = []
    if importlib.util.find_spec("tensorflow_federated") is not None:
        importlib.import_module("tensorflow_federated")
        if importlib.util.find_spec("tensorflow_federated.proto.v0.computation_pb2") is not None:
            found.append(_tensorflow_federated())
    if importlib.util.find_spec("federated_language") is not None:
        found.append(_federated_language())
    if not found:
        raise ImportError("hansa.tff needs federated-language or tensorflow-federated; install one")
    return found
