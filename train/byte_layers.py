"""A linear layer that trains in int8, in which a CPU multiplies matrices more than twice as fast as in bf16.

Weights and sums keep their precision. The rounding pays only when it is compiled.
"""

from typing import Any

import torch
from torch import Tensor


def _rounded(matrix: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Bytes, and their steps. Values along `axis` share a step."""
    steps = matrix.float().abs().amax(axis, keepdim=True).clamp(min=1e-20) / 127
    return (matrix * steps.reciprocal()).round().to(torch.int8), steps


def _product(left: Tensor, right: Tensor) -> Tensor:
    (left, down), (right, across) = _rounded(left, 1), _rounded(right, 0)
    return torch._int_mm(left, right) * down * across


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return (_product(rows, weight.T) + bias).to(rows.dtype)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, weight = context.saved_tensors
        # Rounding before transposing keeps every pass in the order of memory.
        (left, down), (right, across) = _rounded(slope, 0), _rounded(rows, 0)
        for_weight = torch._int_mm(left.T, right) * down.T * across
        return _product(slope, weight).to(rows.dtype), for_weight, slope.float().sum(0)


def linear_in_bytes(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _Linear.apply(rows.bfloat16(), weight, bias)
