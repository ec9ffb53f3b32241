"""sddmm."""

import numpy as np
import pytest

import pysparsemm as psm
from reference import KERNEL_TYPES, assert_same, random_array, random_entries


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
def test_widths_of_each_type(place, dtype):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (70, 90), 1500)
    a = entries.build(place)
    for n in [*range(1, 10), 16, 31, 32, 33, 50, 64, 100, 128, 257, 1100]:
        x, y = (random_array(rng, (length, n), dtype) for length in entries.shape)
        entries.sample(x, y).check(place.sddmm(a, x, y))


def test_nothing_is_conjugated(place):
    a = place.from_dense([[5j]])
    for matrix in a, a.H:
        assert_same(place.sddmm(matrix, [[1j, 2]], [[1j, 1j]]), [-1 + 2j])


def test_result_lines_up_with_with_values(place):
    a = place.from_coo([1, 0, 1], [0, 1, 0], np.ones(3), (2, 2))
    weights = psm.sddmm(a, place.put([[1.0], [2.0]]), place.put([[10.0], [100.0]]))
    assert_same(a.with_values(weights).to_dense(), [[0.0, 100.0], [40.0, 0.0]])


def test_memory_follows_the_entries(place):
    diagonal, ones = np.arange(200_000), np.ones((200_000, 8))  # A dense product needs 320 GB.
    a = place.from_coo(diagonal, diagonal, ones[:, 0], (200_000, 200_000))
    assert_same(place.sddmm(a, ones, ones), np.full(200_000, 8.0))
