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
    function_type: type
    restore_containers: Callable[[Any, Any], Any]
    to_proto: Callable[[Any], Any]
    # A Struct's names and values, in order.
    fields: Callable[[Any], list[tuple[str | None, Any]]]
    infer_cardinalities: Callable[[Any, Any], Any]
    # Only TFF 0.87 has this. It gives data sets for sequences, and bytes for strings.
    dataset_structure: Callable[[Any], Any] | None = None


@cache
def _federated_language() -> Language:
    framework = importlib.import_module("federated_language").framework
    structure = importlib.import_module("federated_language.common_libs.structure")
    return Language(
        framework,
        importlib.import_module("federated_language.proto.computation_pb2"),
        structure.Struct,
        importlib.import_module("federated_language").FunctionType,
        framework.type_to_py_container,
        lambda computation: computation.to_proto(),
        structure.to_elements,
        framework.infer_cardinalities,
    )


@cache
def _tensorflow_federated() -> Language:
    tff = importlib.import_module("tensorflow_federated")
    inner = f"{tff.__name__}.python.core.impl"
    conversions = importlib.import_module(f"{inner}.types.type_conversions")
    return Language(
        tff.framework,
        importlib.import_module(f"{tff.__name__}.proto.v0.computation_pb2"),
        tff.structure.Struct,
        tff.FunctionType,
        conversions.type_to_py_container,
        tff.framework.ConcreteComputation.get_proto,
        tff.structure.to_elements,
        importlib.import_module(f"{inner}.executors.cardinalities_utils").infer_cardinalities,
        conversions.type_to_tf_structure,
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
