"""SparseMatrix: construction, entry order, conversions and pickling."""

import copy
import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import pysparsemm as psm
import strategies
from reference import ALL_TYPES, INTEGERS, REALS, Entries, assert_same, random_array, random_entries
from structures import structure


@pytest.fixture
def entries():
    return random_entries(np.random.default_rng(0), (9, 7), 40)


def assert_holds(a, entries, device):
    """`a` has these entries in this order, and multiplies by them."""
    dtype = np.dtype(entries.values.dtype.name)
    assert (a.shape, a.nnz, a.dtype, a.device) == (entries.shape, len(entries.rows), dtype, device)
    assert_same(psm.asnumpy(a.values), entries.values)
    coo = a.to_scipy()
    assert (type(coo), coo.shape) == (scipy.sparse.coo_array, entries.shape)
    assert_same(coo.row, entries.rows, coo.row.dtype)
    assert_same(coo.col, entries.columns, coo.col.dtype)
    assert_same(coo.data, entries.values, np.float32 if dtype in REALS[:2] else dtype)
    b = random_array(np.random.default_rng(0), (a.shape[1], 2), dtype)
    entries.times(b).check(a @ b)


@given(data=st.data(), dtype=strategies.types, form=strategies.forms)
def test_entry_order_is_kept(place, data, dtype, form):
    entries = data.draw(strategies.matrices(dtype))
    a = psm.SparseMatrix(entries.build(place, form), device=place.device)
    entries = entries.in_order_of(form)
    for step in data.draw(st.lists(st.sampled_from(["T", "H", "with_values"]), max_size=4)):
        assert_holds(a, entries, place.device)
        if step == "with_values":
            values = data.draw(strategies.arrays((a.nnz,), data.draw(strategies.types)))
            a, entries = a.with_values(place.put(values)), entries.with_values(values)
        else:
            a, entries = getattr(a, step), getattr(entries, step)
    assert_holds(a, entries, place.device)


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["dense_unsorted", "blocks", "power_law", "shuffled"])
def test_entry_order_of_large_matrices(place, name):
    entries = structure(name)
    a = entries.build(place)
    assert_holds(a, entries, place.device)
    assert_holds(a.T, entries.T, place.device)


@pytest.mark.parametrize("index_type", INTEGERS, ids=str)
def test_any_index_type(place, entries, index_type):
    pairs = np.stack([entries.rows, entries.columns], axis=1).astype(index_type)
    a = psm.SparseMatrix.from_coo(place.put(pairs), entries.values, (9, 7), device=place.device)
    assert_holds(a, entries, place.device)
    indptr, indices, values = entries.csr()
    a = place.from_csr(indptr.astype(index_type), indices, values, (9, 7))
    assert_holds(a, entries.by_row(), place.device)


def test_two_pairs_are_not_rows_and_columns(device):
    as_pairs = psm.SparseMatrix.from_coo([[0, 1], [2, 0]], [5, 7], (3, 3), device=device)
    as_tuple = psm.SparseMatrix.from_coo(([0, 1], [2, 0]), [5, 7], (3, 3), device=device)
    assert_same(as_pairs.to_dense(), [[0, 5, 0], [0, 0, 0], [7, 0, 0]])
    assert_same(as_tuple.to_dense(), [[0, 0, 5], [7, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_scipy_order_is_that_of_tocoo(device, entries, format):
    source = scipy.sparse.coo_array((entries.values, (entries.rows, entries.columns)), (9, 7))
    source = source.asformat(format)
    coo = source.tocoo()
    expected = Entries(coo.row, coo.col, coo.data, coo.shape)
    assert_holds(psm.SparseMatrix(source, device=device), expected, device)


@given(data=st.data(), dtype=strategies.types)
def test_dense_order_is_row_major(place, data, dtype):
    shape = data.draw(strategies.lengths), data.draw(strategies.lengths)
    dense = data.draw(strategies.arrays(shape, dtype))
    dense[data.draw(strategies.rngs).random(shape) < 0.6] = 0
    a = psm.SparseMatrix(place.put(dense), device=place.device)
    rows, columns = np.nonzero(dense != 0)
    assert_holds(a, Entries(rows, columns, dense[rows, columns], shape), place.device)
    assert_same(a.to_dense(), dense)


@pytest.mark.parametrize("layout", ["row-major", "column-major", "padded"])
def test_a_large_dense_array(place, layout):
    dense = random_array(np.random.default_rng(0), (701, 513), np.float32)
    dense[abs(dense) < np.median(abs(dense))] = -0.0
    dense[100:400], dense[-1, -1] = 0, np.nan
    given = place.put(strategies.LAYOUTS[layout](dense))
    rows, columns = np.nonzero(dense != 0)
    for device in place.device, "cpu":
        a = psm.SparseMatrix(given, device=device)
        assert_holds(a, Entries(rows, columns, dense[rows, columns], dense.shape), device)


def test_to_dense_adds_duplicates(place):
    a = place.from_coo([1, 0, 1], [0, 1, 0], np.float32([1, 2, 4]), (2, 3))
    assert_same(a.to_dense(), [[0, 2, 0], [5, 0, 0]], np.float32)
    assert_same(a.T.to_dense(), [[0, 5], [2, 0], [0, 0]], np.float32)


def test_it_lives_where_its_arrays_do(place, entries):
    indices = place.put(entries.rows), place.put(entries.columns)
    a = psm.SparseMatrix.from_coo(indices, place.put(entries.values), entries.shape)
    assert_holds(a, entries, place.device if place.resident else "cpu")


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_it_owns_its_data(place, entries, form):
    source = entries.take(np.arange(40)).build(place, form)
    a = psm.SparseMatrix(source, device=place.device)
    values = entries.in_order_of(form).values.copy()
    other = a.with_values(values)
    indices = source.coords if form == "coo" else (source.indptr, source.indices)
    for x in values, source.data, *indices:
        x[:] = 0
    for matrix in a, other:
        assert_holds(matrix, entries.in_order_of(form), place.device)


def test_it_cannot_be_changed(place, entries):
    a = entries.build(place)
    coo = a.to_scipy()
    for x in psm.asnumpy(a.values), coo.data, coo.row, coo.col:
        if x.flags.writeable:
            x[:] = 0
    for name in ["shape", "nnz", "dtype", "device", "values"]:
        with pytest.raises(AttributeError):
            setattr(a, name, getattr(a, name))
    assert_holds(a, entries, place.device)


def test_derived_matrices_outlive_their_source(place, entries):
    a = entries.build(place)
    transposed, doubled = a.T, a.with_values(2 * entries.values)
    del a
    gc.collect()
    assert_holds(transposed, entries.T, place.device)
    assert_holds(doubled, entries.with_values(2 * entries.values), place.device)


def test_it_keeps_its_transpose(place):
    a = structure("power_law").build(place)
    b, sizes = np.ones(a.shape[0], np.float32), []
    for operand in a, a.T, a.T:
        place.spmm(operand, b)
        sizes.append(a.nbytes)
    assert sizes[0] < sizes[1] == sizes[2]


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_astype(place, entries, dtype):
    entries = entries.with_values(np.arange(40) * 0.75)
    a, expected = entries.build(place), entries.with_values(entries.values.astype(dtype))
    assert_holds(a.astype(dtype), expected, place.device)
    assert_holds(a.T.astype(dtype), expected.T, place.device)
    source = entries.build(place, "coo")
    assert_holds(psm.SparseMatrix(source, dtype=dtype, device=place.device), expected, place.device)


def test_to_device_and_back(place):
    entries = random_entries(np.random.default_rng(0), (9, 7), 40, np.complex64)
    on_cpu = entries.build(place).H.to_device("cpu")
    assert_holds(on_cpu, entries.H, "cpu")
    assert_holds(on_cpu.H.to_device(place.device), entries, place.device)
    b = np.ones(9, np.complex64)
    entries.H.times(b).check(place.spmm(on_cpu, b))


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_pickle_and_copy(place, dtype):
    entries = random_entries(np.random.default_rng(0), (9, 7), 40, dtype)
    a = entries.build(place).H
    for twin in pickle.loads(pickle.dumps(a)), copy.copy(a), copy.deepcopy(a):
        assert_holds(twin, entries.H, place.device)


def test_a_stored_pickle_of_version_1_opens():
    a = pickle.loads((Path(__file__).parent / "data" / "matrix-v1.pickle").read_bytes())
    rows, columns = np.int32([[2, 0, 2], [0, 1, 0]])
    assert_holds(a, Entries(rows, columns, np.float32([1.5, -2, 4]), (3, 2)), "cpu")


@pytest.mark.parametrize(
    ("position", "damage", "error"),
    [
        (0, lambda version: [version + 1], ValueError),
        (0, lambda version: [None], ValueError),
        (1, lambda rows: [rows + 9], IndexError),
        (1, lambda rows: [rows[1:]], ValueError),
        (1, lambda rows: [rows * 0.5], TypeError),
        (2, lambda columns: [~columns], IndexError),
        (2, lambda columns: [None], TypeError),
        (2, lambda columns: [], ValueError),
        (3, lambda values: [values[:, None]], ValueError),
        (3, lambda values: [values.astype(object)], TypeError),
        (4, lambda shape: [(1, 1)], IndexError),
        (4, lambda shape: [(-1, 9)], ValueError),
        (4, lambda shape: [(2**64, 9)], ValueError),
        (4, lambda shape: ["shape"], (TypeError, ValueError)),
        (5, lambda device: [device, device], ValueError),
        (5, lambda device: [None], TypeError),
        (5, lambda device: ["cpv"], ValueError),
    ],
)
def test_pickle_is_checked_on_load(place, entries, position, damage, error):
    load, (*state,) = entries.build(place).__reduce__()
    state[position : position + 1] = damage(state[position])
    with pytest.raises(error, match=r"^SparseMatrix: the pickle (has version|is damaged)"):
        load(*state)


def test_pickle_from_an_absent_gpu_loads_on_the_cpu(place, entries):
    load, (*state, _) = entries.build(place).__reduce__()
    with pytest.warns(RuntimeWarning, match="cuda:99"):
        a = load(*state, "cuda:99")
    assert_holds(a, entries, "cpu")
