"""Matrix products, Cholesky factors and triangular systems."""

from typing import Any

import torch

from hansa._engine.operations.calls import filled, integer_of, is_short_on_cpu, narrowing
from hansa._engine.table import Call, Kernel, holder_of, tensor_operation


@tensor_operation("matmul")
def _matmul(call: Call) -> Kernel:
    turns_x, turns_y = integer_of(call, 2), integer_of(call, 3)

    def multiply(x: Any, y: Any) -> Any:
        return torch.matmul(x.mT if turns_x else x, y.mT if turns_y else y)

    def multiply_turned(x: Any, y: Any) -> Any:
        return torch.matmul(y if turns_y else y.mT, x).mT

    # The gradient of a few classes' weights, which is made faster with its long side last.
    rows, columns = call.result.sizes[-2:]
    if turns_x and rows > columns and is_short_on_cpu(call, columns):
        return narrowing(call, multiply_turned)
    return narrowing(call, multiply if turns_x or turns_y else torch.matmul)


@tensor_operation("cholesky")
def _cholesky(call: Call) -> Kernel:
    size = call.result.sizes[0]
    if size == 0:
        return filled(call)
    identity = torch.eye(size, dtype=holder_of(call.result.dtype), device=call.device)
    column_numbers = torch.arange(1, size + 1, device=call.device)

    def factor(x: Any) -> Any:
        attempt, failed_at = torch.linalg.cholesky_ex(x)
        # Some libraries let a pivot of NaN pass.
        is_good = ((column_numbers == failed_at) | attempt.diagonal().isnan()).cumsum(0) == 0
        in_good_row = is_good.unsqueeze(1)
        # LAPACK promises nothing of a matrix that it fails on, so the good block is factored again.
        block = torch.linalg.cholesky_ex(torch.where(in_good_row & is_good, x, identity)).L
        below = torch.linalg.solve_triangular(
            block.mT, torch.where(is_good, x, 0), upper=True, left=False
        )
        return torch.where(is_good, torch.where(in_good_row, block, below), torch.nan)

    return factor


@tensor_operation("solve_triangular")
def _solve_triangular(call: Call) -> Kernel:
    turns, sizes = bool(integer_of(call, 2)), call.result.sizes
    if 0 in sizes:
        return filled(call)

    def solve(lower: Any, right: Any) -> Any:
        triangle, columns = lower.mT if turns else lower, right.reshape(sizes[0], -1)
        return torch.linalg.solve_triangular(triangle, columns, upper=turns).reshape(sizes)

    return solve
