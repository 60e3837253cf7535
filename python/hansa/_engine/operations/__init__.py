"""Every operation in PyTorch's terms. Importing a module puts its operations in the table."""

from hansa._engine.operations import (  # noqa: F401
    control,
    convolutions,
    cumulative,
    dtypes,
    elementwise,
    host,
    indexing,
    orders,
    pools,
    private,
    products,
    random,
    reductions,
    secure,
    sequences,
    shapes,
    softmax,
    special,
    trees,
)
from hansa._engine.table import OPERATIONS

__all__ = ["OPERATIONS"]
