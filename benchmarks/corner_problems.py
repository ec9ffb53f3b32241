"""The ways into the library that the other suites do not take, beside the peers' own."""

import functools
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

import c_interface
import matrices
import pysparsemm as psm
import pysparsemm.scipy
import pysparsemm.torch
from cases import OURS
from dense_calls import DenseProblem, array_library, as_ours
from problem import Matrix, laid_out, random, to_numpy

Calls = dict[str, Callable[[], Any]]


@functools.lru_cache(1)
def named_matrix(name: str, device: torch.device, dtype: torch.dtype) -> Matrix:
    return Matrix(matrices.generate(name, str(device)), dtype)


def sparse_library(device: torch.device) -> tuple[str, Any]:
    """SciPy's sparse module, or CuPy's copy of it."""
    if device.type == "cpu":
        return "scipy", scipy.sparse
    return "cupy", importlib.import_module("cupyx.scipy.sparse")


def prepare(matrix: Matrix) -> psm.SparseMatrix:
    return psm.SparseMatrix.from_csr(*map(as_ours, matrix.csr), matrix.pattern.shape)


def in_blocks(matrix: Matrix, b: np.ndarray) -> Calls:
    import dask.array

    import pysparsemm.dask

    a = dask.array.from_array(matrix.in_scipy, ((matrix.pattern.shape[0] + 1) // 2, -1))
    columns = b.reshape(len(b), -1)
    peer = a.map_blocks(
        lambda block: block @ columns, chunks=(a.chunks[0], columns.shape[1:]), meta=columns[:0]
    )
    lazy = {OURS: pysparsemm.dask.spmm(a, b), "scipy": peer[:, 0] if b.ndim == 1 else peer}
    return {name: result.compute for name, result in lazy.items()}


def gradient(layer: Callable[[Tensor], Tensor], b: Tensor, grad: Tensor) -> Tensor:
    return torch.autograd.grad(layer(b), b, grad)[0]


def product(
    device: torch.device, dtype: torch.dtype, route: str, name: str, n: int
) -> DenseProblem:
    """A product with a matrix that every library already holds."""
    matrix = named_matrix(name, device, dtype)
    shape, tensor, a = matrix.pattern.shape, matrix.in_torch, prepare(matrix)
    b = random((shape[1], n) if n > 1 else shape[1:], dtype, device)
    expected, wrap = tensor.double() @ b.double(), array_library(device)[2]
    peer, module = sparse_library(device)
    theirs = module.csr_matrix(tuple(map(wrap, matrix.csr[::-1])), shape=shape)
    ours, array, on_host = as_ours(b), wrap(b), to_numpy(b)
    calls: Calls = {"torch": lambda: tensor @ b, peer: lambda: theirs @ array}
    if b.is_cuda and route in ("numpy", "operator"):
        to_cupy = array_library(device)[1].asarray
        calls["torch"] = lambda: (tensor @ torch.from_numpy(on_host).cuda()).cpu()
        calls[peer] = lambda: (theirs @ to_cupy(on_host)).get(order="A")
    match route:
        case "torch" | "cupy" | "numpy":
            calls[OURS] = partial(a.__matmul__, as_ours(b, route))
        case "with_values":
            values = as_ours(matrix.values)
            calls[OURS] = lambda: a.with_values(values) @ ours
            calls["torch"] = lambda: torch.sparse_csr_tensor(*matrix.csr, shape) @ b
        case "borrowed":
            calls[OURS] = partial(psm.spmm, tensor, b)
        case "accelerate":
            calls[OURS] = partial(pysparsemm.scipy.accelerate(theirs).__matmul__, array)
        case "operator":
            calls[OURS] = partial(pysparsemm.scipy.aslinearoperator(a).dot, on_host)
            if not b.is_cuda:
                calls = {OURS: calls[OURS]}
                calls[peer] = partial(scipy.sparse.linalg.aslinearoperator(theirs).dot, on_host)
        case "dask":
            calls = in_blocks(matrix, on_host)
        case "autograd":
            b, grad = b.view(-1, n).clone().requires_grad_(), random((shape[0], n), dtype, device)
            expected = tensor.double().t() @ grad.double()
            layers = {OURS: partial(pysparsemm.torch.spmm, a), "torch": tensor.mm}
            calls = {key: partial(gradient, layer, b, grad) for key, layer in layers.items()}
        case "capi":
            calls[OURS] = c_interface.Product(matrix, b, torch.empty_like(expected, dtype=dtype))
    return DenseProblem(calls, expected)


def construction(device: torch.device, dtype: torch.dtype, name: str, source: str) -> DenseProblem:
    """A checked CSR matrix that owns its data, and its first product."""
    matrix = named_matrix(name, device, dtype)
    shape, tensor = matrix.pattern.shape, matrix.in_torch
    b, wrap = random((shape[1], 8), dtype, device), array_library(device)[2]
    peer, module = sparse_library(device)
    make: Calls = {}
    if source == "dense":
        dense = tensor.to_dense()
        make[OURS] = partial(psm.SparseMatrix, as_ours(dense))
        make["torch"], make[peer] = dense.to_sparse_csr, partial(module.csr_matrix, wrap(dense))
    elif source == "scipy":
        host = matrix.in_scipy.astype(np.float64)
        make[OURS] = partial(psm.SparseMatrix, host, dtype=np.float32, device=device.type)
        make[peer] = partial(module.csr_matrix, host, dtype=np.float32)
    elif source == "coo":
        order = torch.randperm(matrix.pattern.nnz, device=device)
        pairs = torch.stack([matrix.pattern.rows, matrix.pattern.indices])[:, order].long()
        values = matrix.values[order]
        make[OURS] = partial(psm.SparseMatrix.from_coo, as_ours(pairs.T), as_ours(values), shape)
        coo = partial(torch.sparse_coo_tensor, pairs, values, shape, check_invariants=True)
        make["torch"] = lambda: coo().to_sparse_csr()
        make[peer] = partial(module.csr_matrix, (wrap(values), tuple(map(wrap, pairs))), shape)
    elif source == "csc":
        columns = tensor.to_sparse_csc()
        make[OURS], make["torch"] = partial(psm.SparseMatrix, columns), columns.to_sparse_csr
    else:
        make[OURS] = partial(psm.SparseMatrix.from_csr, *map(as_ours, matrix.csr), shape)
        make["torch"] = lambda: torch.sparse_csr_tensor(
            *(part.clone() for part in matrix.csr), shape, check_invariants=True
        )
    operands = {OURS: as_ours(b), "torch": b, peer: wrap(b)}
    calls: Calls = {key: partial(lambda key: make[key]() @ operands[key], key) for key in make}
    return DenseProblem(calls, tensor.double() @ b.double())


def conversion(
    device: torch.device, dtype: torch.dtype, shape: tuple[int, ...], to: str, layout: str
) -> DenseProblem:
    x = laid_out(random(shape, dtype, device), layout)
    peer, _, wrap = array_library(device)
    calls: Calls = {
        OURS: partial(psm.asarray, as_ours(x), to),
        "torch": partial(x.to, getattr(torch, to)),
        peer: partial(wrap(x).astype, to),
    }
    return DenseProblem(calls, x.double())


def transfer(
    device: torch.device, dtype: torch.dtype, shape: tuple[int, ...], way: str
) -> DenseProblem:
    """To a GPU, from it, or there and back around a sum."""
    x = random(shape, dtype, device)
    host, (peer, cupy, wrap) = to_numpy(x), array_library(device)
    ways: dict[str, list[Callable[[], Any]]] = {
        "up": [
            partial(psm.asarray, host, device="cuda"),
            torch.from_numpy(host).cuda,
            partial(cupy.asarray, host),
        ],
        "down": [partial(psm.asnumpy, as_ours(x)), x.cpu, wrap(x).get],
        "sum": [
            partial(psm.sum, host, 1, device="cuda"),
            lambda: torch.from_numpy(host).cuda().sum(1).cpu(),
            lambda: cupy.asarray(host).sum(1).get(),
        ],
    }
    calls = dict(zip((OURS, "torch", peer), ways[way], strict=True))
    return DenseProblem(calls, x.double().sum(1) if way == "sum" else x.double())
