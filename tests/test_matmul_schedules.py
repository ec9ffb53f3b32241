"""Shapes that reach each schedule of a dense product, with ragged edges and in every type."""

import itertools
from functools import partial

import numpy as np
import pytest

import pysparsemm as psm
from contractions import expect, matmul, tensordot
from reference import KERNEL_TYPES, adjoint, assert_same, random_array
from strategies import poison, shifted

# (batch, m, k, n)
SHAPES = {
    "square": (1, 256, 320, 264),
    "ragged": (1, 301, 259, 553),
    "tall": (1, 9001, 18, 15),
    "tall and wider": (1, 5000, 64, 32),
    "tall and tiny": (1, 100_003, 3, 3),
    "wide": (1, 13, 70, 5003),
    "deep": (1, 16, 40_002, 14),
    "deep and wider": (1, 72, 5000, 136),
    "outer": (1, 300, 1, 700),
    "shallow": (2, 45, 5, 1001),
    "less shallow": (1, 70, 23, 803),
    "matrix and vector": (1, 203, 2501, 1),
    "two vectors and matrix": (1, 2, 2100, 333),
    "dot": (1, 1, 300_001, 1),
    "batch of dots": (500, 1, 101, 1),
    "tiny batch": (40_001, 3, 2, 3),
    "batch of one fragment": (200, 16, 24, 16),
    "batch just over a fragment": (101, 17, 17, 17),
    "batch of matrices and vectors": (101, 17, 32, 1),
    "small batch": (301, 8, 8, 8),
    "medium batch": (21, 33, 30, 31),
    "large batch": (3, 130, 136, 144),
}


def operands(shape, dtype):
    batch, m, k, n = shape
    rng = np.random.default_rng(0)
    return random_array(rng, (batch, m, k), dtype), random_array(rng, (batch, k, n), dtype)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
@pytest.mark.parametrize("name", SHAPES)
def test_every_adjoint(place, name, dtype):
    a, b = operands(SHAPES[name], dtype)
    expected = expect(np.matmul, a, b)
    for adjoint_a, adjoint_b in itertools.product([False, True], repeat=2):
        x, y = (adjoint(a).copy() if adjoint_a else a), (adjoint(b).copy() if adjoint_b else b)
        out = poison(expected.value.shape, dtype)
        expected.check(matmul(place, x, y, adjoint_a=adjoint_a, adjoint_b=adjoint_b, out=out))
    old = np.asfortranarray(random_array(np.random.default_rng(1), expected.value.shape, dtype))
    expected.scaled(3, 2, old).check(matmul(place, a, b, alpha=3, beta=2, out=old))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
def test_tensors_over_scattered_axes(place, dtype):
    rng = np.random.default_rng(0)
    a, b = (random_array(rng, shape, dtype) for shape in [(9, 12, 22, 20), (20, 14, 12, 17)])
    axes = [1, 3], [2, 0]
    expect(partial(np.tensordot, axes=axes), a, b).check(tensordot(place, a, b, axes))
    turned, axes = a.T.copy(), ([0, 1, 2, 3], [3, 2, 1, 0])
    expect(partial(np.tensordot, axes=axes), a, turned).check(tensordot(place, a, turned, axes))
    for axis, length in enumerate(a.shape):
        factor = random_array(rng, (length, 32), dtype)
        expected = expect(partial(np.tensordot, axes=(axis, 0)), a, factor)
        expected.check(tensordot(place, a, factor, (axis, 0)))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
@pytest.mark.parametrize("depth", [128, 899])
def test_products_that_fill_a_gpu(place, dtype, depth):
    """Each row and column is one of a few, so a small reference serves."""
    a, b = operands((1, 7, depth, 5), dtype)
    side = 300 if place.device == "cpu" else 2048
    rows, columns = np.arange(side - 8) % 7, np.arange(side + 8 - depth % 2) % 5
    result = matmul(place, a[:, rows], b[..., columns])
    expect(np.matmul, a, b).check(result[:, :7, :5])
    assert_same(result, result[:, rows][..., columns])


def test_carries_of_long_integer_sums(place):
    side, depth = 2048 if place.resident else 20, 40_000  # A GPU splits the depth of fewer rows.
    a = np.lib.stride_tricks.sliding_window_view(np.full(side + depth - 1, -1), depth)
    assert_same(matmul(place, a, a.T), np.full((side, side), depth))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex64])
@pytest.mark.parametrize("name", SHAPES)
def test_same_bits_for_any_threads_and_alignment(place, set_threads, name, dtype):
    a, b = operands(SHAPES[name], dtype)
    a = a.mT.copy()
    seen = set()
    for threads, offset in [(1, 0), (2, 8), (3, 1), (16, 36)]:
        set_threads(threads)
        out = shifted(poison((len(a), a.shape[-1], b.shape[-1]), dtype), offset)
        seen.add(matmul(place, shifted(a, offset).mT, shifted(b, offset), out=out).tobytes())
    assert len(seen) == 1


@pytest.mark.large
def test_sizes_past_2_to_31(device):
    rows, factor = 2**25 + 3, np.arange(64, dtype=np.float16) % 4
    column = (np.arange(rows) % 5).astype(np.float16)
    tall = psm.matmul(psm.asarray(column[:, None], device=device), factor[None])
    result = psm.asnumpy(psm.matmul(tall, factor))
    assert_same(result, column * (factor @ factor))
