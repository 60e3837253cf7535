"""Runs the programs of TensorFlow Federated and of federated_language. See docs/from-tff.md."""

from hansa.tff._context import (
    create_async_context,
    create_context,
    set_default_context,
    to_computation,
)
from hansa.tff._worker import serve

__all__ = [
    "create_async_context",
    "create_context",
    "serve",
    "set_default_context",
    "to_computation",
]
