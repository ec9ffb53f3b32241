"""Products of blocks that a cluster holds, against the same tasks with SciPy's product."""

import functools
import os
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from unittest import mock

import dask.array as da
import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster, wait

import pysparsemm.dask
from adapter_suites import Row

TARGETS = {"SciPy blocks": 3, "prepared blocks": 3}
ROUNDS, WIDTH = 3, 64


def scipy_block(a: Any, b: np.ndarray, adjoint_a: bool, device: str) -> np.ndarray:
    return (a.T if adjoint_a else a) @ b


def no_product(a: Any, b: np.ndarray, adjoint_a: bool, device: str) -> np.ndarray:
    """Only writes a result: what is left is Dask's own time, which bounds every ratio."""
    return np.ones((a.shape[adjoint_a], b.shape[1]), b.dtype)


@functools.cache
def cluster() -> Client:
    """One worker process for each core. It ends with this process."""
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    return Client(LocalCluster(n_workers=os.cpu_count(), **options))


def distribute(a: Any, grid: tuple[int, int]) -> da.Array:
    rows, columns = (
        np.linspace(0, n, parts + 1, dtype=int) for n, parts in zip(a.shape, grid, strict=True)
    )
    blocks = [
        [a[top:bottom, left:right] for left, right in pairwise(columns)]
        for top, bottom in pairwise(rows)
    ]
    futures = iter(cluster().scatter([block for row in blocks for block in row], hash=False))
    like = scipy.sparse.csr_array((0, 0), dtype=a.dtype)
    held = [
        [da.from_delayed(next(futures), block.shape, meta=like) for block in row] for row in blocks
    ]
    return da.block(held).persist()


def seconds(product: da.Array) -> float:
    """Until the workers hold the result."""
    start = time.perf_counter()
    held = product.persist()
    wait(held)
    elapsed = time.perf_counter() - start
    held[:, 0].compute()  # Unlike `wait`, this raises the error of a task that failed.
    cluster().cancel(held)
    time.sleep(0.1)  # The workers drop it, or the next round would find it ready.
    return elapsed


def measure(a: Any, device: str) -> Iterator[Row]:
    workers = len(cluster().nthreads())
    for grid, adjoint_a in [((workers, 1), False), ((workers, 2), False), ((workers, 1), True)]:
        blocks, matrix = distribute(a, grid), a.T if adjoint_a else a
        dense = np.random.default_rng(0).random((matrix.shape[1], WIDTH), a.dtype)
        b = da.from_array(dense, (blocks.chunks[0 if adjoint_a else 1], -1)).persist()
        prepared = pysparsemm.dask.prepare(blocks).persist()
        ours = [
            pysparsemm.dask.spmm(x, b, adjoint_a=adjoint_a, device=device)
            for x in (blocks, prepared)
        ]
        others = []
        for stand_in in no_product, scipy_block:
            with mock.patch.object(pysparsemm.dask, "multiply_block", stand_in):
                others.append(pysparsemm.dask.spmm(blocks, b, adjoint_a=adjoint_a))
        expected = matrix @ dense[:, :2].astype(float)
        for product in [*ours, others[-1]]:
            np.testing.assert_allclose(product[:, :2].compute(), expected, 1e-5)
        *best, peer = np.min([list(map(seconds, ours + others)) for _ in range(ROUNDS)], axis=0)
        for group, mine in zip([*TARGETS, "no product"], best, strict=True):
            yield group, f"{grid[0]} x {grid[1]} blocks" + ", adjoint" * adjoint_a, mine, peer
