"""Every structure at every width, on small integers, where results must be exact."""

import numpy as np
import pytest

from reference import KERNEL_TYPES, assert_same, random_array
from strategies import LAYOUTS, poison
from structures import PATTERNS, small_integers, structure

pytestmark = pytest.mark.kernels

WIDTHS = [*range(1, 10), 16, 31, 32, 33, 50, 64, 100, 128, 257]
FEW_WIDTHS = [1, 8, 37, 128]
MOST_ELEMENTS = 2**23 + 1
PERIOD = 3


@pytest.fixture(params=PATTERNS)
def entries(request):
    return structure(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitting(entries, widths):
    return [n for n in widths if n * max(entries.shape) < MOST_ELEMENTS]


def spread(x, n):
    """`n` different columns, each a positive multiple of one of `x`.

    That commutes with every reducer, so one narrow reference serves all widths.
    """
    multiples, columns = np.divmod(np.arange(n), PERIOD)
    return x.astype(np.float32).take(columns, axis=1) * (multiples + 1).astype(np.float32)


def narrow_problem(rng, entries, reduce="sum", largest=3):
    b = small_integers(rng, (entries.shape[1], PERIOD), largest)
    return b, entries.times(b, reduce).value


def check_widths(rng, place, a, entries, widths, largest=3, **options):
    b, expected = narrow_problem(rng, entries, options.get("reduce", "sum"), largest)
    for n in fitting(entries, widths):
        out = poison((len(expected), n), np.float32)
        result = place.spmm(a, spread(b, n), out=out, **options)
        assert_same(result, spread(expected, n), note=f"n={n}")


def prepare(entries, place):
    rows_in_order = (np.diff(entries.rows) >= 0).all()
    return entries.build(place, "from_csr" if rows_in_order else "from_coo")


def test_widths(place, entries, rng):
    check_widths(rng, place, prepare(entries, place), entries, WIDTHS)


def test_types(place, entries, rng):
    b, expected = narrow_problem(rng, entries)
    for dtype in KERNEL_TYPES:
        of_a, of_b = (1 + 2j, 2 - 1j) if dtype.kind == "c" else (1, 1)
        a = prepare(entries.with_values((entries.values * of_a).astype(dtype)), place)
        for n in fitting(entries, [1, 6, 40]):
            result = place.spmm(a, (spread(b, n) * of_b).astype(dtype))
            assert_same(result, spread(expected, n) * (of_a * of_b), dtype, f"{dtype}, n={n}")


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_unprepared(place, entries, rng, form):
    a = entries.build(place, form)
    check_widths(rng, place, a, entries, [1, 8, 37])
    check_widths(rng, place, a, entries.T, [4], adjoint_a=True)


def test_transpose_and_new_values(place, entries, rng):
    a = prepare(entries, place)
    check_widths(rng, place, a.T, entries.T, FEW_WIDTHS)
    other = entries.with_values(small_integers(rng, a.nnz))
    values = place.put(other.values)
    check_widths(rng, place, a.with_values(values), other, FEW_WIDTHS)
    check_widths(rng, place, a.T.with_values(values), other.T, [32])
    check_widths(rng, place, a, entries, [32])


def test_conjugate_transpose(place, entries, rng):
    a = prepare(entries, place).with_values(place.put(entries.values * (1 + 2j)))
    b, expected = narrow_problem(rng, entries.T)
    for n in fitting(entries, [1, 16]):
        assert_same(place.spmm(a.H, spread(b, n)), spread(expected, n) * (1 - 2j))
        assert_same(place.spmm(a.T, spread(b, n)), spread(expected, n) * (1 + 2j))


def test_layouts_with_alpha_and_beta(place, entries, rng):
    a = prepare(entries, place)
    b, expected = narrow_problem(rng, entries)
    n = fitting(entries, [4, 32])[-1]
    before = small_integers(rng, (len(expected), n))
    for name in ["row-major", "column-major", "padded", "one item off"]:
        layout = LAYOUTS[name]
        result = place.spmm(a, layout(spread(b, n)), alpha=2, beta=-3, out=layout(before))
        assert_same(result, 2 * spread(expected, n) - 3 * before, note=name)


@pytest.mark.parametrize("reduce", ["max", "min"])
def test_extremes(place, entries, rng, reduce):
    # A wide range, or every long row would have the same extreme.
    entries = entries.with_values(small_integers(rng, len(entries.rows), 300))
    check_widths(rng, place, prepare(entries, place), entries, FEW_WIDTHS, 1000, reduce=reduce)


def test_mean(place, entries, rng):
    a = prepare(entries, place)
    b, expected = narrow_problem(rng, entries, "mean")
    for n in fitting(entries, [1, 8, 37]):
        result = place.spmm(a, spread(b, n), reduce="mean")
        np.testing.assert_allclose(result, spread(expected, n), rtol=1e-6)


def test_sddmm(place, entries, rng):
    a = prepare(entries, place)
    x, y = (small_integers(rng, (length, PERIOD)) for length in entries.shape)
    terms = x[entries.rows] * y[entries.columns]
    for n in fitting(entries, [1, 3, 8, 16, 32, 50, 128]):
        weights = (spread(np.eye(PERIOD), n) ** 2).sum(1)
        expected = (terms * weights).sum(1)
        assert_same(place.sddmm(a, spread(x, n), spread(y, n)), expected, note=f"n={n}")
    assert_same(place.sddmm(a.T, y, x), terms.sum(1))


def test_precision_and_special_values(place, entries, rng):
    """Full mantissas show TF32; NaN and infinity show padding with zeros."""
    entries = entries.with_values(random_array(rng, len(entries.rows), np.float32))
    entries.values[::1000] = 0
    a = prepare(entries, place)
    b = random_array(rng, (entries.shape[1], PERIOD), np.float32)
    b[rng.choice(entries.columns, 3), 1] = [np.nan, np.inf, -np.inf]
    b[0, 2], b[-1, 2] = np.inf, np.nan  # Where padding is likely to point.
    expected = entries.times(b)
    for n in fitting(entries, [3, 8, 32, 128]):
        result = place.spmm(a, b.take(np.arange(n) % PERIOD, axis=1))
        expected.check(result[:, :PERIOD])
        last = (n // PERIOD - 1) * PERIOD
        expected.check(result[:, last : last + PERIOD])


def test_one_column_with_a_matrix_that_outgrows_the_cache(place, rng):
    """A GPU loads its entries in another way."""
    rows = 2_000_003
    values, b = small_integers(rng, (rows, 2)), small_integers(rng, 1000)
    columns = rng.integers(0, len(b), (rows, 2), np.int32)
    a = place.from_csr(2 * np.arange(rows + 1), columns.ravel(), values.ravel(), (rows, len(b)))
    assert_same(place.spmm(a, b), (values * b[columns]).sum(1))
