"""Sparse matrices as plain lists of entries, with products in float64 or exact integers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import ml_dtypes
import numpy as np
import scipy.sparse

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
REALS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
COMPLEXES = [np.dtype(np.complex64), np.dtype(np.complex128)]
ALL_TYPES = [np.dtype(bool), *INTEGERS, *REALS, *COMPLEXES]
KERNEL_TYPES = [*REALS, *COMPLEXES, np.dtype(np.int32), np.dtype(np.int64)]
FORMS = ["from_coo", "from_csr", "coo", "csr", "csc"]
REDUCERS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}


def is_exact(dtype):
    return np.dtype(dtype).kind in "biu"


def result_type(first, second, reduce="sum"):
    """NumPy's. bfloat16 holds 8-bit integers, and with other types acts as float32."""
    types = [np.dtype(dtype.name) for dtype in (first, second)]
    if BFLOAT16 in types:
        if all(dtype == BFLOAT16 or dtype.itemsize == 1 for dtype in types):
            return BFLOAT16
        types[types.index(BFLOAT16)] = np.dtype(np.float32)
    dtype = np.result_type(*types)
    return np.dtype(np.float64) if reduce == "mean" and is_exact(dtype) else dtype


def widen(x, dtype):
    """`x` in the type that the reference computes a result of `dtype` in."""
    wide = dtype if is_exact(dtype) else np.complex128 if dtype.kind == "c" else np.float64
    return np.asarray(x).astype(wide)


def random_array(rng, shape, dtype):
    """Integers span their whole range, so that products wrap."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if is_exact(dtype):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    imaginary = 1j * rng.uniform(-1, 1, shape) if dtype.kind == "c" else 0
    return (rng.uniform(-1, 1, shape) + imaginary).astype(dtype)


def assert_same(actual, expected, dtype=None, note=""):
    """Equal values, NaN included, and the same shape and type."""
    with np.errstate(over="ignore"):
        expected = np.asarray(expected).astype(dtype or np.asarray(expected).dtype, copy=False)
    assert (actual.shape, actual.dtype.name) == (expected.shape, expected.dtype.name), note
    if not np.array_equal(actual, expected):
        wide = [widen(x, expected.dtype) for x in (actual, expected)]
        np.testing.assert_array_equal(*wide, err_msg=note)


class Expected(NamedTuple):
    """A result, with the sum of the magnitudes of its terms, which bounds rounding errors."""

    value: np.ndarray
    magnitude: np.ndarray
    dtype: np.dtype

    def scaled(self, alpha, beta, out):
        alpha, beta, out = (widen(x, self.dtype) for x in (alpha, beta, out))
        magnitude = abs(alpha) * self.magnitude + abs(beta) * abs(out)
        return Expected(np.asarray(alpha * self.value + beta * out), magnitude, self.dtype)

    def check(self, actual):
        if is_exact(self.dtype):
            return assert_same(actual, self.value, self.dtype)
        assert (actual.shape, actual.dtype.name) == (self.value.shape, self.dtype.name)
        info, actual = ml_dtypes.finfo(self.dtype), widen(actual, self.dtype)
        if self.dtype.kind != "c":  # Infinity stands for all that is past the type's range.
            beyond = np.copysign(np.fmax(abs(self.value), float(info.max)), actual)
            actual = np.where(np.isinf(actual), beyond, actual)
        finite = np.isfinite(self.value)
        assert_same(np.isfinite(actual), finite)
        if self.dtype.kind != "c":  # Which part of a complex infinity is NaN is not defined.
            assert_same(actual[~finite], self.value[~finite])
        value, error = self.value[finite], abs(actual[finite] - self.value[finite])
        # Sums of at least float32's precision, then a single rounding.
        bound = (1e-13 if info.bits == 64 else 4e-6) * self.magnitude[finite]
        bound += float(info.eps) / 2 * abs(value) + float(info.smallest_subnormal)
        if not (error < bound).all():
            np.testing.assert_array_less(error, bound)


@dataclass(frozen=True)
class Entries:
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple

    @property
    def T(self):
        return Entries(self.columns, self.rows, self.values, self.shape[::-1])

    @property
    def H(self):
        return self.T.with_values(adjoint(self.values))

    def with_values(self, values):
        return replace(self, values=values)

    def take(self, order):
        return Entries(self.rows[order], self.columns[order], self.values[order], self.shape)

    def by_row(self):
        return self.take(np.argsort(self.rows, kind="stable"))

    def in_order_of(self, form):
        """The entries in the order that `self.build(form)` has them."""
        if form == "csc":
            return self.T.by_row().T
        return self.by_row() if form.endswith("csr") else self

    def csr(self):
        ordered = self.by_row()
        indptr = np.searchsorted(ordered.rows, np.arange(self.shape[0] + 1))
        return indptr.astype(self.columns.dtype), ordered.columns, ordered.values

    def build(self, place, form="from_coo"):
        """As a SparseMatrix, or as a SciPy matrix of the format `form`."""
        if form == "from_coo":
            return place.from_coo(self.rows, self.columns, self.values, self.shape)
        if form == "from_csr":
            return place.from_csr(*self.csr(), self.shape)
        # Assigned, because SciPy's constructors would change the types.
        a = getattr(scipy.sparse, f"{form}_array")(self.shape)
        if form == "coo":
            a.coords, a.data, a.has_canonical_format = (self.rows, self.columns), self.values, False
        else:
            a.indptr, a.indices, a.data = (self if form == "csr" else self.T).csr()
        return a

    def times(self, b, reduce="sum"):
        dtype = result_type(self.values.dtype, b.dtype, reduce)
        indptr, columns, values = self.csr()
        lengths, used = np.diff(indptr), np.diff(indptr) > 0
        b = widen(b if b.ndim == 1 else b.swapaxes(-1, -2), dtype)
        vector = b.ndim == 1

        def reduce_rows(ufunc, terms):
            result = np.zeros((*terms.shape[:-1], self.shape[0]), terms.dtype)
            result[..., used] = ufunc.reduceat(terms, indptr[:-1][used], -1, terms.dtype.type)
            if reduce == "mean":
                result /= np.maximum(lengths, 1)
            return result if vector else result.swapaxes(-1, -2)

        with np.errstate(invalid="ignore"):
            terms = b.take(columns, axis=-1) * widen(values, dtype)
            magnitudes = np.where(np.isfinite(terms), abs(terms), 0)
            value = reduce_rows(REDUCERS[reduce], terms)
        return Expected(value, reduce_rows(np.add, magnitudes), dtype)

    def sample(self, x, y):
        dtype = result_type(x.dtype, y.dtype)
        with np.errstate(invalid="ignore"):
            terms = widen(x, dtype)[self.rows] * widen(y, dtype)[self.columns]
            return Expected(terms.sum(1, terms.dtype), abs(terms).sum(1), dtype)


def adjoint(x):
    x = x.conj() if x.dtype.kind == "c" else x
    return x if x.ndim == 1 else x.swapaxes(-1, -2)


def random_entries(rng, shape, nnz, dtype=np.float32):
    """In no order, and with duplicates."""
    nnz = nnz if min(shape) else 0
    rows, columns = (rng.integers(max(length, 1), size=nnz, dtype=np.int32) for length in shape)
    return Entries(rows, columns, random_array(rng, nnz, dtype), shape)


def single_row(values, columns=None):
    columns = np.arange(len(values)) if columns is None else columns
    return Entries(np.zeros_like(columns), columns, values, (1, columns.max() + 1))
