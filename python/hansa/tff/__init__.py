"""Runs the programs of TensorFlow Federated and of federated_language. See docs/from-tff.md."""

from hansa.tff._context import create_context, set_default_context, to_computation

__all__ = ["create_context", "set_default_context", "to_computation"]
