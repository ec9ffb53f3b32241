"""Cases of spmm and sddmm, on every kind of pattern and every form of sparse operand."""

import math
import pickle
import warnings

import numpy as np
import scipy.sparse

import pysparsemm as psm
from differential.calls import check, laid_out
from reference import FORMS, Entries, Expected, adjoint
from structures import drawn, from_pairs, repeated, shuffled, stencil, unsorted

# Wider operands repeat this many columns, so that the reference costs less than the product.
DISTINCT_COLUMNS = 5


def any_pattern(case):
    rng, nnz = case.rng, case.near(case.scale * case.rng.random() ** 2)
    density = case.pick([1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 3])
    m, k = (min(length, case.scale // 4) for length in case.shape(2, max(nnz, 9) / density))
    kind = case.pick(["drawn", "drawn", "skewed", "banded", "blocks"])
    if not (m and k and nnz):
        return np.zeros(0, int), np.zeros(0, int), (m, k)
    if kind == "blocks":
        block, offsets = case.pick([1, 2, 3, 4, 5, 6]), np.unique(rng.integers(-30, 30, 12))
        return stencil(nnz // (len(offsets) * block**2) + 1, offsets, block)
    if kind == "banded":
        rows = rng.integers(m, size=nnz)
        offsets = rng.integers(1 + int(nnz / m * rng.uniform(0.5, 2)), size=nnz)
        return from_pairs(rows, (rows // 4 * k * 4 // m + offsets) % k, (m, k))
    return drawn(rng, m, k, nnz, *(rng.choice([1, 2, 5], 2) if kind == "skewed" else []))


def any_entries(case, dtype):
    pattern = any_pattern(case)
    for disorder in repeated, unsorted, shuffled:
        if case.chance(0.15):
            pattern = disorder(case.rng, *pattern)
    rows, columns, shape = pattern
    index_type = case.index_type(0, max(*shape, len(rows)))
    rows, columns = rows.astype(index_type), columns.astype(index_type)
    return Entries(rows, columns, case.values(len(rows), dtype), shape)


def from_arrays(case, entries):
    form = case.pick(FORMS)
    arrays = (laid_out(case, x) for x in (entries.rows, entries.columns, entries.values))
    a = Entries(*arrays, entries.shape).build(case.place, form)
    if not form.startswith("from") and case.chance(0.3):
        a = psm.SparseMatrix(a, device=case.pick(["cpu", case.place.device]))
    return a, entries.in_order_of(form)


def from_index_pairs(case, entries):
    pairs = laid_out(case, np.stack([entries.rows, entries.columns], 1))
    arguments = case.place.put(pairs), case.place.put(entries.values), entries.shape
    return psm.SparseMatrix.from_coo(*arguments, device=case.place.device), entries


def from_dense(case, entries):
    if math.prod(entries.shape) > 10 * case.scale:
        return from_arrays(case, entries)
    dense = np.zeros(entries.shape, entries.values.dtype)
    dense[entries.rows, entries.columns] = entries.values
    a = psm.SparseMatrix(case.place.put(laid_out(case, dense)), device=case.place.device)
    return a, Entries(*np.nonzero(dense), dense[np.nonzero(dense)], dense.shape)


def other_scipy_format(case, entries):
    if entries.values.dtype.name.endswith("float16") or case.scale > 5000 or 0 in entries.shape:
        return from_arrays(case, entries)
    coo = scipy.sparse.coo_array((entries.values, (entries.rows, entries.columns)), entries.shape)
    name = f"{case.pick(['bsr', 'dia', 'dok', 'lil'])}_{case.pick(['array', 'matrix'])}"
    with warnings.catch_warnings(action="ignore", category=scipy.sparse.SparseEfficiencyWarning):
        a = getattr(scipy.sparse, name)(coo)
    coo = a.tocoo()
    return a, Entries(coo.row, coo.col, coo.data, coo.shape)


def derived(case, entries):
    """By a few methods of SparseMatrix in a row."""
    dtype = entries.values.dtype
    a = entries.with_values(case.values(len(entries.rows), case.dtype())).build(case.place)
    a = a.with_values(case.place.put(laid_out(case, entries.values)))
    for step in case.rng.choice(["T", "H", "with_values", "astype", "pickle", "to_device"], 3):
        case.notes.append(step)
        if step in ("T", "H"):
            a, entries = getattr(a, step), getattr(entries, step)
        elif step == "with_values":
            entries = entries.with_values(case.values(a.nnz, dtype))
            a = a.with_values(case.place.put(entries.values))
        elif step == "astype":
            a = a.astype(np.promote_types(dtype, np.int64 if dtype.kind == "i" else dtype))
            a = a.astype(dtype)
        elif step == "pickle":
            a = pickle.loads(pickle.dumps(a))
        else:
            a = a.to_device("cpu").to_device(case.place.device)
    return a, entries


def any_operand(case, dtype):
    """A sparse operand, and its entries in entry order."""
    psm.set_num_threads(case.pick([1, 2, 3]))
    make = case.pick(
        [*[from_arrays] * 6, from_index_pairs, from_dense, other_scipy_format, derived]
    )
    a, entries = make(case, any_entries(case, dtype))
    case.notes.append(f"{make.__name__}: {type(a).__name__} {a.shape}, nnz={len(entries.rows)}")
    indices = (x.astype(np.int64) for x in (entries.rows, entries.columns))
    return a, Entries(*indices, entries.values, entries.shape)


def any_width(case, entries):
    most = min(1100, 4 * case.scale // max(*entries.shape, 1))
    return case.length(min(most, 200 * case.scale // max(len(entries.rows), 1)))


def spmm(case):
    reduce = case.pick(["sum", "sum", "sum", "sum", "mean", "max", "min"])
    types = case.dtypes(lambda dtype: reduce in ("sum", "mean") or dtype.kind != "c")
    a, entries = any_operand(case, types[0])
    adjoint_a, adjoint_b = case.chance(0.3), case.chance(0.2)
    dense_first = reduce == "sum" and case.chance(0.2)
    entries = entries.H if adjoint_a else entries
    entries = entries.T if dense_first else entries

    k, n = entries.shape[1], any_width(case, entries)
    *batch, n = case.shape(case.pick([2, 3]), 2 * n) if case.chance(0.2) else [n]
    few = n > DISTINCT_COLUMNS and len(entries.rows) * n * math.prod(batch) > 50_000
    shape = (k,) if case.chance(0.1) and not few else (*batch, k, DISTINCT_COLUMNS if few else n)
    b = case.operand(shape, types[1])
    expected = entries.times(b, reduce)
    if few:
        picks = case.rng.integers(DISTINCT_COLUMNS, size=n)
        b, *arrays = (x.take(picks, -1) for x in (b, *expected[:2]))
        expected = Expected(*arrays, expected.dtype)
    if dense_first and b.ndim > 1:
        b, expected = b.mT, Expected(expected.value.mT, expected.magnitude.mT, expected.dtype)

    def multiply(b, **options):
        if dense_first:
            return psm.matmul(b, a, adjoint_a=adjoint_b, adjoint_b=adjoint_a, **options)
        return psm.spmm(a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b, reduce=reduce, **options)

    case.notes.append(f"{reduce}, {types[0]}, {adjoint_a=}, {adjoint_b=}, {dense_first=}")
    check(case, multiply, {"b": adjoint(b) if adjoint_b else b}, expected, scales=True)


def sddmm(case):
    a, entries = any_operand(case, case.dtype())
    n = min(any_width(case, entries), 4 * case.scale // max(len(entries.rows), 1))
    x, y = case.operands([(length, n) for length in entries.shape])

    def sample(x, y, **options):
        return psm.sddmm(a, x, y, **options)

    check(case, sample, {"x": x, "y": y}, entries.sample(x, y))
