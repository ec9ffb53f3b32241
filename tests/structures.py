"""Matrices large and varied enough to reach every tuned kernel."""

import functools

import numpy as np

from reference import Entries

MILLION = 2**20


def from_pairs(rows, columns, shape):
    """Sorted, and without duplicates."""
    keys = np.sort(rows.ravel() * shape[1] + columns.ravel())
    return *np.divmod(keys[np.diff(keys, prepend=-1) > 0], shape[1]), shape


def uniform(rng, m, k, density):
    return *np.nonzero(rng.random((m, k), np.float32) < density), (m, k)


def drawn(rng, m, k, count, row_skew=1, column_skew=1):
    rows, columns = (
        rng.permutation(length)[(rng.random(count) ** skew * length).astype(int)]
        for length, skew in [(m, row_skew), (k, column_skew)]
    )
    return from_pairs(rows, columns, (m, k))


def stencil(m, offsets, block=1):
    node, offset, i, j = np.meshgrid(np.arange(m), offsets, range(block), range(block))
    inside = (node + offset >= 0) & (node + offset < m)
    rows, columns = node * block + i, (node + offset) * block + j
    return from_pairs(rows[inside], columns[inside], (m * block, m * block))


def with_giant_row(rng, k):
    """A million entries in one row; they repeat columns if `k` is smaller."""
    rows, columns, shape = drawn(rng, 301, k, 3000)
    at = np.searchsorted(rows, 100)
    giant = np.sort(np.arange(MILLION) % k)
    return np.insert(rows, at, np.full(MILLION, 100)), np.insert(columns, at, giant), shape


def mostly_empty(rng):
    rows, columns, (m, k) = drawn(rng, 600, 5000, 40_000)
    return np.sort(rng.choice(100 * m, m, replace=False))[rows], columns, (100 * m, k)


def uneven(rng, m, k):
    """Dense on the whole, yet with empty rows, full rows and a wide gap in the columns."""
    stored = rng.random((m, k), np.float32) < rng.choice([0, 0.002, 0.1, 1], (m, 1))
    stored[:, k // 4 : 3 * k // 4] = stored[:3] = stored[-3:] = False
    return *np.nonzero(stored), (m, k)


def repeated(rng, rows, columns, shape):
    counts = rng.integers(1, 4, len(rows))
    return rows.repeat(counts), columns.repeat(counts), shape


def unsorted(rng, rows, columns, shape):
    """Rows in order, and the columns of each in none."""
    return rows, columns[np.argsort(rows + rng.random(len(rows)))], shape


def shuffled(rng, rows, columns, shape):
    order = rng.permutation(len(rows))
    return rows[order], columns[order], shape


PATTERNS = {
    "small": lambda rng: uniform(rng, 101, 67, 0.3),
    "nearly_full": lambda rng: uniform(rng, 515, 700, 0.9),
    "dense": lambda rng: uniform(rng, 1501, 1000, 0.3),
    "dense_unsorted": lambda rng: unsorted(rng, *uniform(rng, 1100, 900, 0.3)),
    "dense_large": lambda rng: uniform(rng, 4100, 4099, 0.13),
    "dense_wide": lambda rng: uniform(rng, 401, 9001, 0.2),
    "dense_wide_unsorted": lambda rng: unsorted(rng, *uniform(rng, 600, 7000, 0.1)),
    "dense_tall": lambda rng: uniform(rng, 20_001, 512, 0.05),
    "dense_uneven": lambda rng: uneven(rng, 500, 9000),
    "hub_columns": lambda rng: drawn(rng, 3000, 70_001, 700_000, column_skew=6),
    "short_rows": lambda rng: drawn(rng, 60_001, 50_000, 180_000),
    "banded": lambda rng: stencil(20_001, np.add.outer([-300, 0, 300], range(-4, 5)).ravel()),
    "blocks": lambda rng: stencil(5001, np.add.outer([-70, 0, 70], [-1, 0, 1]).ravel(), 3),
    "blocks_unsorted": lambda rng: unsorted(rng, *stencil(4001, [-9, -1, 0, 1, 9], 3)),
    "power_law": lambda rng: drawn(rng, 30_000, 30_000, 500_000, row_skew=5, column_skew=5),
    "giant_row": lambda rng: with_giant_row(rng, MILLION),
    "giant_row_of_repeats": lambda rng: with_giant_row(rng, 3001),
    "mostly_empty": mostly_empty,
    "duplicates": lambda rng: repeated(rng, *uniform(rng, 900, 800, 0.3)),
    "shuffled": lambda rng: shuffled(rng, *repeated(rng, *uniform(rng, 1000, 1200, 0.15))),
}


def small_integers(rng, shape, largest=3):
    """Never zero, so that every term shows. Sums of them are exact in float32, in any order."""
    magnitudes = rng.integers(1, largest + 1, shape, np.int16)
    return (magnitudes * (2 * rng.integers(2, size=shape, dtype=np.int16) - 1)).astype(np.float32)


@functools.cache
def structure(name):
    rng = np.random.default_rng(0)
    rows, columns, shape = PATTERNS[name](rng)
    values = small_integers(rng, len(rows))
    return Entries(rows.astype(np.int32), columns.astype(np.int32), values, shape)
