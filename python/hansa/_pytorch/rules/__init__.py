"""Says what each of PyTorch's operations is in Hansa's.

A rule takes the operation's arguments, with a Value for each tensor, and gives a Value. For several
results it gives a tuple, in which one that is seldom used may be a function that makes it.
"""

from hansa._pytorch.rules import (
    elementwise,
    indexing,
    layers,
    random,
    recurrent,
    reductions,
    shapes,
    windows,
)
from hansa._pytorch.rules.table import find_rule

__all__ = [
    "elementwise",
    "find_rule",
    "indexing",
    "layers",
    "random",
    "recurrent",
    "reductions",
    "shapes",
    "windows",
]
