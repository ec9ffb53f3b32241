"""Bad input raises a clear error, writes nothing and leaves the device usable."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import pysparsemm as psm
import strategies
from reference import FORMS, Entries, assert_same, random_entries
from structures import structure

DENSE = np.arange(1.0, 7.0).reshape(2, 3)


@contextmanager
def refused(place, error, *words):
    """The message has each of `words`, and the next product is right."""
    with pytest.raises(error) as caught:
        yield
    for word in words:
        assert re.search(rf"(?<!\w){re.escape(str(word))}(?!\w)", str(caught.value)), caught.value
    assert_same(place.spmm(place.from_dense(DENSE), np.ones(3)), [6.0, 15.0])


def test_bad_index_that_scipy_accepts(place):
    a = scipy.sparse.csr_array((np.ones(2), [0, 3], [0, 1, 2]), shape=(2, 3))
    with refused(place, IndexError, "spmm", 3):
        place.spmm(a, np.ones(3))
    with refused(place, IndexError, "sddmm", 3):
        place.sddmm(a, np.ones((2, 1)), np.ones((3, 1)))
    with refused(place, IndexError, "SparseMatrix", 3):
        psm.SparseMatrix(a, device=place.device)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "index",
    [np.int32(-1), np.int32(2**31 - 1), np.int64(2**32), np.int64(-(2**63)), np.uint64(2**64 - 1)],
    ids=str,
)
def test_index_out_of_range(place, form, index):
    good, bad = np.array([0, 1], index.dtype), np.array([0, index], index.dtype)
    entries = Entries(good, bad, np.ones(2), (2, 2))
    for broken in {"csc": [entries.T], "coo": [entries, entries.T]}.get(form, [entries]):
        for n in 4, 0:
            with refused(place, IndexError, index):
                place.spmm(broken.build(place, form), np.ones((2, n)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("position", [0, 250_001, -1])
def test_one_bad_index_among_many_writes_nothing(place, form, position):
    entries = structure("banded")
    a = entries.take(np.arange(len(entries.rows))).build(place, form)
    (a.col if form == "coo" else a.indices)[position] = 20_001
    b, out = np.ones((20_001, 8), np.float32), place.put(np.full((20_001, 8), 7, np.float32))
    for adjoint_a in False, True:
        with refused(place, IndexError, 20_001):
            psm.spmm(a, b, adjoint_a=adjoint_a, out=out, device=place.device)
    assert (psm.asnumpy(out) == 7).all()


@pytest.mark.parametrize(
    "indptr",
    [[1, 2, 3], [0, 4, 3], [0, -1, 3], [0, 1, 4], [0, 2**40, 3], [0, 3], [0, 1, 2, 3], [0, 1, -3]],
    ids=str,
)
def test_broken_indptr(place, indptr):
    with refused(place, ValueError, "from_csr", "indptr"):
        place.from_csr(indptr, [0, 1, 2], np.ones(3), (2, 3))
    a = scipy.sparse.csr_array(np.array([[1.0, 1, 0], [0, 0, 1]]))
    a.indptr = np.array(indptr)
    with refused(place, ValueError, "spmm", "indptr"):
        place.spmm(a, np.ones(3))


@given(data=st.data(), rng=strategies.rngs)
def test_corrupted_csr_is_refused_or_multiplied_as_it_stands(place, data, rng):
    indptr, indices, values = random_entries(rng, (12, 9), 50).csr()
    array = data.draw(st.sampled_from([indptr, indices]))
    value = data.draw(st.integers(-2, 52) | st.integers(-(2**31), 2**31 - 1))
    array[data.draw(st.integers(0, len(array) - 1))] = value
    if indptr[0] != 0 or indptr[-1] != 50 or (indptr[1:] < indptr[:-1]).any():
        error = ValueError
    elif not 0 <= indices.min() <= indices.max() < 9:
        error = IndexError
    else:
        entries = Entries(np.arange(12).repeat(np.diff(indptr)), indices, values, (12, 9))
        b = np.ones(9, np.float32)
        entries.times(b).check(place.from_csr(indptr, indices, values, (12, 9)) @ b)
        return
    with refused(place, error, "from_csr"):
        place.from_csr(indptr, indices, values, (12, 9))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"rows": [0, 1, 1]}, ValueError, [3, 2]),
        ({"values": np.ones(5)}, ValueError, ["values", 5, 2]),
        ({"values": np.ones((2, 1))}, ValueError, ["values", "(2, 1)"]),
        ({"rows": [0.0, 1.0]}, TypeError, ["rows", "float64"]),
        ({"columns": [True, False]}, TypeError, ["columns", "bool"]),
        ({"shape": (2, -3)}, ValueError, ["shape", -3]),
        ({"shape": (2, 2**31)}, ValueError, ["shape", 2**31]),
        ({"shape": (2**70, 3)}, ValueError, ["shape", 2**70]),
        ({"shape": (2, 3, 4)}, ValueError, ["shape", "(2, 3, 4)"]),
        ({"shape": (2, 3.0)}, TypeError, ["shape"]),
        ({"shape": (0, 3)}, IndexError, ["row"]),
    ],
    ids=str,
)
def test_bad_coordinates(place, change, error, words):
    arguments = {"rows": [0, 1], "columns": [2, 0], "values": np.ones(2), "shape": (2, 3)}
    with refused(place, error, "from_coo", *words):
        place.from_coo(**arguments | change)


def test_bad_matrix_sources(place):
    with refused(place, ValueError, "from_coo", "indices", "(2, 5)", "transpose"):
        psm.SparseMatrix.from_coo(place.put(np.zeros((2, 5), int)), np.ones(5), (2, 2))
    with refused(place, ValueError, "SparseMatrix", "(4,)"):
        place.from_dense(np.ones(4))
    with refused(place, ValueError, "SparseMatrix", "(4,)"):
        psm.SparseMatrix(scipy.sparse.coo_array(np.ones(4)), device=place.device)
    with refused(place, TypeError, "SparseMatrix"):
        psm.SparseMatrix([["a"]], device=place.device)
    with refused(place, ValueError, "with_values", 5, 6):
        place.from_dense(DENSE).with_values(place.put(np.ones(5)))
    with refused(place, TypeError, "astype", "object"):
        place.from_dense(DENSE).astype(object)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"b": np.ones((5, 4))}, ValueError, ["b", 5, 3]),
        ({"b": np.ones((4, 3))}, ValueError, ["b", "transpose", "adjoint_b"]),
        ({"b": np.ones((2, 4))}, ValueError, ["b", "transpose", "adjoint_a"]),
        ({"adjoint_a": True}, ValueError, ["b", "transpose"]),
        ({"b": 2.0}, ValueError, ["b"]),
        ({"b": np.ones((*[1] * 31, 3, 4))}, ValueError, ["b", 33]),
        ({"b": np.ones((3, 4), object)}, TypeError, ["b", "object"]),
        ({"b": np.ones((3, 4), "m8[s]")}, TypeError, ["b"]),
        ({"b": np.ma.ones((3, 4))}, TypeError, ["b", "masked"]),
        ({"b": scipy.sparse.eye_array(3, 4)}, TypeError, ["b", "dense"]),
        ({"b": np.ones((3, 5))}, ValueError, ["out", "(2, 4)", "(2, 5)"]),
        ({"b": np.ones((3, 1))}, ValueError, ["out", "(2, 4)", "(2, 1)"]),
        ({"b": np.ones((3, 4), complex)}, TypeError, ["out", "float64", "complex128"]),
        ({"a": DENSE}, TypeError, ["a", "ndarray"]),
        ({"reduce": "median"}, ValueError, ["reduce", "median"]),
        ({"alpha": 1j}, TypeError, ["alpha", "float64"]),
        ({"beta": "1"}, TypeError, ["beta"]),
        ({"alpha": np.ones(2)}, TypeError, ["alpha"]),
        ({"beta": 1, "out": None}, ValueError, ["beta", "out"]),
        ({"out": [[0.0] * 4] * 2}, TypeError, ["out", "list"]),
        ({"device": "gpu"}, ValueError, ["device", "gpu"]),
        ({"device": "cuda:99"}, RuntimeError, []),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_bad_spmm_arguments(place, change, error, words):
    out = place.put(np.full((2, 4), 7.0))
    arguments = {"a": place.from_dense(DENSE), "b": np.ones((3, 4)), "out": out} | change
    with refused(place, error, "spmm", *words):
        psm.spmm(arguments.pop("a"), arguments.pop("b"), **arguments)
    assert (psm.asnumpy(out) == 7).all()


@pytest.mark.parametrize(
    ("dtype", "options", "words"),
    [
        (np.int32, {"alpha": 0.5}, ["alpha", 0.5, "int32"]),
        (np.uint8, {"beta": 0.5}, ["beta", 0.5, "uint8"]),
        (np.int64, {"alpha": np.nan}, ["alpha"]),
        (np.complex64, {"reduce": "max"}, ["max", "complex64"]),
        (np.complex128, {"reduce": "min"}, ["min", "complex128"]),
    ],
)
def test_what_has_no_meaning(place, dtype, options, words):
    a, b, out = place.from_dense(DENSE, dtype), np.ones(3, dtype), np.ones(2, dtype)
    with refused(place, TypeError, "spmm", *words):
        place.spmm(a, b, out=out, **options)


@pytest.mark.parametrize("strides", [(0, 8), (32, 0), (8, 8), (32, 4)], ids=str)
def test_out_whose_elements_overlap(place, strides):
    out = as_strided(np.zeros(8), (2, 4), strides)
    with refused(place, ValueError, "spmm", "out", "overlap"):
        place.spmm(place.from_dense(DENSE), np.ones((3, 4)), out=out)


def test_read_only_out(place):
    with refused(place, ValueError, "spmm", "out", "read-only"):
        place.spmm(place.from_dense(DENSE), np.ones(3), out=np.frombuffer(bytes(16)))


def test_shapes_of_dense_times_sparse(place):
    with refused(place, ValueError, 3, 2, "transpose"):
        place.put(np.ones((4, 3))) @ place.from_dense(DENSE)


@pytest.mark.parametrize(
    ("x", "y", "out", "words"),
    [
        ((5, 4), (3, 4), 6, ["x", 5, 2]),
        ((2, 4), (4, 3), 6, ["y", "transpose"]),
        ((2, 4), (3, 5), 6, ["(2, 4)", "(3, 5)"]),
        ((2, 4, 1), (3, 4), 6, ["x", "(2, 4, 1)"]),
        ((2, 4), (3, 4), 5, ["out", "(5,)", "(6,)"]),
    ],
)
def test_bad_sddmm_shapes(place, x, y, out, words):
    with refused(place, ValueError, "sddmm", *words):
        place.sddmm(place.from_dense(DENSE), np.ones(x), np.ones(y), out=np.ones(out))


@pytest.mark.parametrize("n", [2**44, 2**57])
def test_result_too_large_for_memory(place, n):
    a = place.from_dense(np.ones((1024, 1)))
    # NumPy too says ValueError where the size in bytes overflows.
    with refused(place, MemoryError if n < 2**50 else (MemoryError, ValueError), "spmm"):
        place.spmm(a, np.broadcast_to(1.0, (1, n)))


def test_gpu_operand_never_falls_back_to_the_cpu(gpu):
    a, b = psm.SparseMatrix(DENSE), np.ones(3)
    for operands in (a.to_device(gpu), b), (a, psm.asarray(b, device=gpu)):
        with pytest.raises(ValueError, match=f"spmm.*{gpu}.*cpu"):
            psm.spmm(*operands, device="cpu")
