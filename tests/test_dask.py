"""The Dask adapter, on threads and on a cluster of worker processes on loopback."""

import os
import pickle
import time

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import pysparsemm as psm

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402

from pysparsemm.dask import prepare, spmm  # noqa: E402

RNG = np.random.default_rng(0)
A = RNG.standard_normal((50, 40)) * (RNG.random((50, 40)) < 0.2)
CHUNKS = {
    "one": -1,
    "rows": (7, -1),
    "columns": (-1, 2),
    "uneven": ((1, 30, 0, 19), (13, 2, 9, 0, 1, 15)),
}


def blocks(dense, chunks, kind=scipy.sparse.csr_array):
    return da.from_array(dense, chunks).map_blocks(kind)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # To a lost worker.
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
@pytest.mark.parametrize("adjoint_a", [False, True])
@pytest.mark.parametrize("shape", [(-1,), (-1, 6), (2, -1, 3)])
def test_products(chunks, adjoint_a, shape, device):
    dense = A + 1j * A[::-1]
    matrix = dense.conj().T if adjoint_a else dense
    b = RNG.standard_normal([matrix.shape[1] if length < 0 else length for length in shape])
    for operand in (b, da.from_array(b, 4)):
        lazy = spmm(blocks(dense, chunks), operand, adjoint_a=adjoint_a, device=device)
        result = lazy.compute()
        assert (lazy.shape, lazy.dtype) == (result.shape, result.dtype)
        assert_allclose(result, matrix @ b, atol=1e-12)


@pytest.mark.parametrize("kind", [scipy.sparse.csc_matrix, scipy.sparse.coo_array])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_types(kind, dtype):
    dense, b = (A * 50).astype(np.int8).astype(dtype), RNG.integers(3, size=(40, 2)).astype(dtype)
    assert_array_equal(spmm(blocks(dense, 8, kind), b).compute(), dense @ b, strict=True)


def test_bad_input_is_refused_before_computing():
    a = blocks(A, 10)
    unknown = da.ones(50)[da.ones(50) > 0]
    for call, error, message in [
        (lambda: spmm(scipy.sparse.csr_array(A), A.T), TypeError, "a must be a Dask array"),
        (lambda: spmm(a, A), ValueError, r"b has 50 rows, but a has 40 columns.*adjoint_a=True"),
        (lambda: spmm(a, 2.0), ValueError, "a must have 2 axes, and b at least one"),
        (lambda: spmm(a, unknown), ValueError, "the chunk sizes .* must be known"),
        (lambda: spmm(a, A.T.astype(str)), TypeError, "b has type"),
        (lambda: spmm(a, np.ma.array(A.T)), TypeError, "b is a masked array"),
    ]:
        with pytest.raises(error, match=f"^spmm: {message}"):
            call()


def test_the_graph_holds_b_once():
    b = RNG.random((40, 5000))
    graph = spmm(blocks(A, (1, 20)), b).__dask_graph__()
    assert sum(len(pickle.dumps(task)) for task in dict(graph).values()) < 1.2 * b.nbytes


def test_each_task_takes_one_thread(set_threads, monkeypatch):
    seen = []

    def product(a, b, **options):
        time.sleep(0.001)  # Lets other tasks start and end meanwhile.
        seen.append(psm.get_num_threads())
        return psm.spmm(a, b, **options)

    monkeypatch.setattr("pysparsemm._products.spmm", product)
    set_threads(4)
    spmm(blocks(A, 10), A.T).compute(scheduler="threads", num_workers=4)
    assert seen == [1] * 20
    assert psm.get_num_threads() == 4


@pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)
@pytest.mark.parametrize("adjoint_a", [False, True])
def test_a_cluster_gives_the_same_bits(client, chunks, adjoint_a):
    lazy = spmm(blocks(A, chunks), A if adjoint_a else A.T, adjoint_a=adjoint_a)
    assert_array_equal(client.compute(lazy).result(), lazy.compute(scheduler="synchronous"))


def test_prepared_blocks(client):
    held = client.persist(prepare(blocks(A, CHUNKS["uneven"])))
    lazy = spmm(held, spmm(held, A.T), adjoint_a=True)
    assert_allclose(client.compute(lazy).result(), A.T @ A @ A.T, atol=1e-11)
    block = client.gather(distributed.futures_of(held))[0]
    assert dask.sizeof.sizeof(block) == block.nbytes


def test_a_lost_worker_changes_nothing(client, tmp_path):
    marker, tests = tmp_path / "died", os.getpid()

    def load(block, block_id=None):
        if block_id == (2, 4) and os.getpid() != tests and not marker.exists():
            marker.touch()
            os._exit(1)
        return scipy.sparse.csr_array(block)

    a = da.from_array(A, (10, 4)).map_blocks(load, meta=scipy.sparse.csr_array((0, 0)))
    lazy = spmm(a, A.T)
    assert_array_equal(client.compute(lazy).result(), lazy.compute(scheduler="synchronous"))
    assert marker.exists()
