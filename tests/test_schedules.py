"""Random sizes, since the choice of kernel and of its launch turns on them. Results are exact."""

import numpy as np
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from reference import KERNEL_TYPES, Entries, assert_same
from strategies import LAYOUTS, poison
from structures import drawn, from_pairs, small_integers

MOST_ENTRIES = 2_000_000
MOST_ELEMENTS = 1_000_000
PERIOD = 5


def any_size(rng, most):
    """Evenly spread over the orders of magnitude, with twice the weight on the largest ones."""
    return int(most ** rng.random() ** 0.5)


def any_pattern(rng):
    m, k = any_size(rng, 50_000), any_size(rng, 50_000)
    count = min(any_size(rng, MOST_ENTRIES), 2 * m * k)
    if rng.random() < 0.7:
        return drawn(rng, m, k, count, *rng.choice([1, 1, 2, 5], 2))
    rows = rng.integers(m, size=count)
    offsets = rng.integers(1 + int(count / m * rng.uniform(0.5, 2)), size=count)
    return from_pairs(rows, (rows // 4 * k * 4 // m + offsets) % k, (m, k))


@settings(max_examples=settings().max_examples // 4)
@given(seed=st.integers(0, 2**32))
def test_any_size(place, seed):
    rng = np.random.default_rng(seed)
    rows, columns, (m, k) = any_pattern(rng)
    values = small_integers(rng, len(rows))
    dtype = KERNEL_TYPES[rng.integers(len(KERNEL_TYPES))] if rng.random() < 0.7 else np.float32
    a = Entries(rows, columns, values.astype(dtype), (m, k)).build(place, "from_csr")
    x, y = (small_integers(rng, (length, PERIOD)) for length in (m, k))
    product = scipy.sparse.csr_array((values, (rows, columns)), (m, k)) @ y
    terms = x[rows] * y[columns]

    for _ in range(3):
        n = any_size(rng, min(600, MOST_ELEMENTS // max(m, k)))
        picks = rng.integers(PERIOD, size=-(-n // 8) * 8 if rng.random() < 0.5 else n)
        name = rng.choice(["row-major", "row-major", "column-major", "padded", "one item off"])
        left, right = (LAYOUTS[name](z.take(picks, 1).astype(dtype)) for z in (x, y))
        out = LAYOUTS[name](poison((m, len(picks)), np.dtype(dtype)))
        note = f"{a}, n={len(picks)}, {name}"
        assert_same(place.spmm(a, right, out=out), product.take(picks, 1), dtype, note)
        samples = terms @ np.bincount(picks, minlength=PERIOD)
        assert_same(place.sddmm(a, left, right), samples, dtype, note)
