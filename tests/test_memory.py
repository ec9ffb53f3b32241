"""The GPU memory of matrices and products comes back."""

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
