"""spmm and the @ operator: types, shapes, layouts and options."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import pysparsemm as psm
import strategies
from reference import ALL_TYPES, FORMS, assert_same, random_array, random_entries
from strategies import poison, shifted

S = [[1.0, 2.0], [0.0, 3.0]]


@given(data=st.data(), types=strategies.type_pairs())
def test_operators(place, data, types):
    entries = data.draw(strategies.matrices(types[0]))
    a = entries.build(place)
    b = data.draw(strategies.operands(entries.shape[1], types[1]))
    expected = entries.times(b)
    expected.check(place.get(a @ place.put(b)))

    def transposed(x):
        return x if x.ndim == 1 else x.swapaxes(-1, -2)

    expected.check(transposed(place.get(place.put(transposed(b)) @ a.T)))


def test_every_pair_of_types(place):
    rng = np.random.default_rng(0)
    for of_a, of_b in itertools.product(ALL_TYPES, repeat=2):
        entries, b = random_entries(rng, (9, 6), 30, of_a), random_array(rng, (6, 5), of_b)
        entries.times(b).check(place.spmm(entries.build(place), b))


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_scipy_class(device, format, kind):
    a = getattr(scipy.sparse, f"{format}_{kind}")(np.array(S))
    assert_same(psm.spmm(a, [1.0, 10.0], device=device), [21.0, 30.0])
    assert_same(psm.SparseMatrix(a, device=device) @ [1.0, 10.0], [21.0, 30.0])


def test_scipy_matrix_is_read_anew_on_every_call(device):
    a, b = scipy.sparse.csr_array(S), np.array([1.0, 10.0])
    assert_same(psm.spmm(a, b, device=device), [21.0, 30.0])
    a.data[0], a.indices[2] = 5, 0
    assert_same(psm.spmm(a, b, device=device), [25.0, 3.0])
    a.indices[2] = 2
    with pytest.raises(IndexError):
        psm.spmm(a, b, device=device)


def test_entries_in_any_order(place):
    a = place.from_coo([2, 0, 1], [0, 1, 2], [2, 3, 5], (3, 3))
    assert_same(place.spmm(a, [1, 10, 100]), [30, 500, 2])
    assert_same(place.spmm(a.T, [1, 10, 100]), [200, 3, 50])


def test_strides(place):
    result = place.spmm(place.from_dense(S), np.arange(6.0).reshape(3, 2).T)
    assert_same(result, [[2, 8, 14], [3, 9, 15]], np.float64)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_byte_order(place, dtype):
    assert_same(place.spmm(place.from_dense(S, dtype), np.array([1.5, 2], ">f8")), [5.5, 6])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_vector_aligned_by_half(place, dtype):
    b = shifted(np.array([1j, 10], dtype), np.dtype(dtype).itemsize // 2)
    assert_same(place.spmm(place.from_dense(S, dtype), b), [20 + 1j, 30], dtype)


def test_adjoint_conjugates(place):
    a = place.from_dense([[1 + 2j, 0], [3j, 4]])
    assert_same(place.spmm(a, [1, 1j], adjoint_a=True), [4 - 2j, 4j])


@pytest.mark.parametrize("source", [(1, 5), (6, 1), (1, 1), (6, 5)])
def test_broadcast_read_only_operand(place, source):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (9, 6), 30)
    b = np.broadcast_to(random_array(rng, source, np.float32), (3, 6, 5))
    entries.times(b).check(place.spmm(entries.build(place), b))


def test_32_axes(place):
    b = np.ones((2, *[1] * 29, 2, 3))
    assert_same(place.spmm(place.from_dense(S), b), 3 * b)


def test_batch_of_large_members(place):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (500, 400), 140_000)
    column = random_array(rng, (3, 400, 1), np.float32)
    result = place.spmm(entries.build(place), column.repeat(64, axis=2))
    expected = entries.times(column)
    for j in range(64):
        expected.check(result[..., j : j + 1])


@pytest.mark.parametrize("alpha", [2, 2.0, np.float64(2), np.int64(2), np.array(2.0)], ids=repr)
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_scalars_never_promote(place, dtype, alpha):
    result = place.spmm(place.from_dense(S, dtype), np.ones(2, dtype), alpha=alpha)
    assert_same(result, [6, 6], dtype)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("m", "k", "n"), list(itertools.product([0, 3], repeat=3)))
def test_no_entries(place, form, m, k, n):
    a = random_entries(np.random.default_rng(0), (m, k), 0).build(place, form)
    b = np.ones((k, n), np.float32)
    assert_same(place.spmm(a, b, out=poison((m, n), np.float32)), np.zeros((m, n), np.float32))
    result = place.spmm(a, b, beta=2, out=np.ones((m, n), np.float32))
    assert_same(result, np.full((m, n), 2, np.float32))


@pytest.mark.parametrize("form", FORMS)
def test_inputs_are_never_changed(place, form):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (30, 30), 500, np.complex64)
    b = place.put(random_array(rng, (30, 30), np.complex64))
    a = entries.build(place, form)

    def contents():
        coo = a.to_scipy() if form.startswith("from") else a.tocoo()
        arrays = entries.rows, entries.columns, entries.values, *coo.coords, coo.data, b
        return [psm.asnumpy(x).tobytes() for x in arrays]

    before = contents()
    for flag in False, True:
        psm.spmm(a, b, adjoint_a=flag, adjoint_b=flag, device=place.device)
        psm.sddmm(a, b, b, device=place.device)
    assert contents() == before
