"""The operands, candidates and reference of each dense product."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

import pysparsemm
from cases import OURS
from dense_calls import DenseProblem, array_library, as_ours
from problem import laid_out, random, widened

Product = Callable[[ModuleType, Any, Any], Any]


def problem(product: Product, a: Tensor, b: Tensor, interface: str = "own") -> DenseProblem:
    # The integers are small enough for float64 to be exact.
    expected = product(torch, widened(a), widened(b))
    if a.dtype == torch.int8:
        expected = expected.long().to(a.dtype)  # It wraps.
    calls = {OURS: partial(product, pysparsemm, as_ours(a, interface), as_ours(b, interface))}
    if not a.is_cuda or a.is_floating_point() or a.is_complex():
        calls["torch"] = partial(product, torch, a, b)
    if a.dtype != torch.bfloat16:
        name, module, convert = array_library(a.device)
        calls[name] = partial(product, module, convert(a), convert(b))
    if a.itemsize == 2:
        floats = [as_ours(x.float()) for x in (a, b)]
        calls[f"{OURS}-float32"] = partial(product, pysparsemm, *floats)
    return DenseProblem(calls, expected)


def matmul(
    device: torch.device,
    dtype: torch.dtype,
    a: Sequence[int],
    b: Sequence[int],
    form: str = "NN",
    layout: str = "plain",
    interface: str = "own",
) -> DenseProblem:
    operands = [
        random(shape[::-1], dtype, device).T if letter == "T" else random(shape, dtype, device)
        for shape, letter in zip((a, b), form, strict=True)
    ]
    left, right = (laid_out(operand, layout) for operand in operands)
    return problem(lambda library, x, y: library.matmul(x, y), left, right, interface)


def tensordot(
    device: torch.device, dtype: torch.dtype, a: Sequence[int], b: Sequence[int], axes: Any
) -> DenseProblem:
    operands = random(a, dtype, device), random(b, dtype, device)
    return problem(lambda library, x, y: library.tensordot(x, y, axes), *operands)
