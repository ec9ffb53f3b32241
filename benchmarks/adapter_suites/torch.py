"""Forward plus backward of a sparse layer, against the fastest form of torch.sparse.mm."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import pysparsemm as psm
from adapter_suites import Row
from pysparsemm.torch import spmm
from timing import best_time

TARGETS = {"learned weights": 3, "fixed weights": 3}
ROUNDS, WIDTHS = 7, (16, 64)
# With a COO matrix, PyTorch's gradient of the values passes through a dense one.
MOST_DENSE_ELEMENTS = {"cpu": 1 << 25, "cuda": 1 << 31}


def step(layer: Callable[[], Tensor], inputs: list[Tensor], grad: Tensor) -> list[Tensor]:
    result = layer()
    return [result, *torch.autograd.grad(result, inputs, grad)]


def check(results: list[Tensor], expected: list[Tensor]) -> None:
    for result, wanted in zip(results, expected, strict=True):
        result, wanted = (x if x.layout == torch.strided else x.values() for x in (result, wanted))
        if not (result - wanted).abs().max() <= 1e-4 * wanted.abs().max():
            raise ValueError("wrong result")


def measure(a: Any, device: str) -> Iterator[Row]:
    values = torch.rand(a.nnz, device=device)
    indices = [torch.tensor(x, device=device) for x in (a.indptr, a.indices)]
    matrix = psm.SparseMatrix.from_csr(*indices, values, a.shape)
    csr = torch.sparse_csr_tensor(*indices, values, a.shape)
    for n in WIDTHS:
        b = torch.randn(a.shape[1], n, device=device, requires_grad=True)
        grad = torch.randn(a.shape[0], n, device=device)
        for group, learned in zip(TARGETS, (True, False), strict=True):
            # The peer's matrix is itself the leaf, which spares it building one on each step.
            forms = [(csr, ())]
            if device == "cpu":
                forms.append((csr, ("sum",)))  # This has kernels of its own.
            if not learned or a.shape[0] * a.shape[1] <= MOST_DENSE_ELEMENTS[device]:
                forms.append((csr.to_sparse_coo().coalesce(), ()))
            weights = [values.clone().requires_grad_()] * learned
            layer = functools.partial(spmm, matrix, b, *weights)
            steps = [functools.partial(step, layer, [b, *weights], grad)]
            for form, options in forms:
                leaf = form.detach().requires_grad_(learned)
                layer = functools.partial(torch.sparse.mm, leaf, b, *options)
                steps.append(functools.partial(step, layer, [b] + [leaf] * learned, grad))
            check(steps[0](), steps[1]())
            ours, *peers = (best_time(call, device != "cpu", ROUNDS) for call in steps)
            yield group, f"n={n}", ours, min(peers)
