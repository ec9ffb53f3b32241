"""GPU memory comes back, and running out of it leaves the GPU usable."""

import gc

import numpy as np
import pytest

import pysparsemm as psm
from place import Place
from structures import structure


def in_use(gpu):
    gc.collect()
    psm.synchronize(gpu)
    return psm.memory_stats(gpu)["in_use"]


@pytest.mark.parametrize("name", ["blocks", "dense_wide", "power_law", "shuffled"])
def test_nothing_stays_in_use(gpu, name):
    entries, place = structure(name), Place(gpu, resident=True)
    x, y = (np.ones((length, 67), np.float32) for length in entries.shape)
    before = in_use(gpu)
    a = entries.build(place)
    assert in_use(gpu) >= before + a.nbytes
    place.spmm(a, y)
    place.spmm(a.astype(np.float64), x, adjoint_a=True)
    place.sddmm(a, x, y)
    with pytest.raises(IndexError):
        place.from_coo(entries.rows, entries.columns + a.shape[1], entries.values, a.shape)
    del a
    assert in_use(gpu) == before


@pytest.mark.large
def test_a_full_gpu_recovers(gpu):
    tall = psm.SparseMatrix.from_coo(([0], [0]), np.float32([2]), (2**20, 1), device=gpu)
    b = psm.asarray(np.ones((1, 1024), np.float32), device=gpu)
    results = []
    with pytest.raises(MemoryError, match="out of memory on cuda"):
        results.extend(tall @ b for _ in range(1000))
    assert results
    results.clear()
    assert psm.asnumpy(tall @ psm.asarray(np.float32([3]), device=gpu))[0] == 6
    psm.trim_memory(gpu)
    assert psm.memory_stats(gpu)["cached"] < 2**30
