"""One call of every operation, for tests that repeat them under some strain."""

import pickle

import numpy as np

import pysparsemm as psm
from reference import random_array, random_entries


def workloads(place, size):
    """Functions by name, each of which gives an array. The dense operands have `size` rows."""
    rng, options = np.random.default_rng(0), {"device": place.device}
    entries = random_entries(rng, (size, size), 20 * size)
    arrays = (entries.rows, entries.columns), entries.values, entries.shape
    a, csr, csc = (entries.build(place, form) for form in ("from_csr", "csr", "csc"))
    host = random_array(rng, (size, 40), np.float32)
    x, strided, half = map(place.put, (host, host[::-1, ::2], host.astype(np.float16)))
    index, values = place.put(entries.rows[:size] // 3), place.put(entries.values)

    def fresh():
        return psm.SparseMatrix.from_coo(*arrays, **options)

    return {
        "spmm": lambda: a @ x,
        "spmm, transposed": lambda: a.T @ strided,
        "spmm, other types": lambda: psm.spmm(a, half, reduce="mean", alpha=2),
        "spmm, borrowed CSR": lambda: psm.spmm(csr, x, reduce="max", **options),
        "spmm, borrowed CSC": lambda: psm.spmm(csc, x, **options),
        "first transpose": lambda: fresh().H @ x,
        "with_values": lambda: a.with_values(values) @ x,
        "astype": lambda: a.astype(np.complex64).values,
        "pickle": lambda: pickle.loads(pickle.dumps(a)).values,
        "sddmm": lambda: psm.sddmm(a, x, x),
        "matmul": lambda: psm.matmul(x, strided, adjoint_a=True, **options),
        "tensordot": lambda: psm.tensordot(half, half, **options),
        "sum": lambda: psm.sum(x, 0, **options),
        "prod": lambda: psm.prod(strided, 1, **options),
        "mean": lambda: psm.mean(half, **options),
        "min": lambda: psm.min(x, 1, **options),
        "max": lambda: psm.max(strided, 0, **options),
        "index_select": lambda: psm.index_select(x, 0, index, **options),
        "index_add": lambda: psm.index_add(x, 0, index, x, **options),
        "index_copy": lambda: psm.index_copy(x, 0, index, half, **options),
        "index_fill": lambda: psm.index_fill(x, 0, index, 2, **options),
        "asarray": lambda: psm.asarray(host, np.float64, **options),
    }


def bits(result):
    return psm.asnumpy(result).tobytes()


def results_of(calls):
    return {name: bits(call()) for name, call in calls.items()}


def differences(results, expected):
    return [name for name in expected if results[name] != expected[name]]
