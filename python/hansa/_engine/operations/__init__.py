"""Every operation in PyTorch's terms. Importing a module puts its operations in the table."""

from hansa._engine.operations import (  # noqa: F401
    convolutions,
    cumulative,
    dtypes,
    elementwise,
    indexing,
    orders,
    pools,
    products,
    random,
    reductions,
    secure,
    shapes,
    softmax,
    special,
    trees,
)
from hansa._engine.operations.table import OPERATIONS

__all__ = ["OPERATIONS"]
