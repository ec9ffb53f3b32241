"""The same call gives the same bits: on every run, for every thread count and alignment."""

import numpy as np
import pytest

import pysparsemm as psm
from reference import Entries, random_array
from strategies import shifted
from structures import structure
from workloads import differences, results_of, workloads

# Pairs of a thread count and the bytes by which operands miss a 64-byte boundary.
CONDITIONS = [(1, 0), (2, 4), (3, 16), (7, 1), (16, 32)]


def random_floats(name):
    entries = structure(name)
    rng = np.random.default_rng(0)
    return rng, entries.with_values(random_array(rng, len(entries.rows), np.float32))


@pytest.mark.parametrize("form", ["from_csr", "csr", "csc", "coo"])
@pytest.mark.parametrize("name", ["dense", "blocks", "power_law", "giant_row_of_repeats"])
def test_spmm(place, set_threads, name, form):
    rng, entries = random_floats(name)
    entries = entries.in_order_of(form)
    operands = [random_array(rng, (entries.shape[1], n), np.float32) for n in (1, 8, 32, 50)]
    seen = set()
    for threads, offset in CONDITIONS:
        set_threads(threads)
        a = entries.build(place, form)
        if form != "from_csr":
            a.data = shifted(a.data, offset)
        results = []
        for b in operands:
            out = shifted(np.full((a.shape[0], b.shape[1]), 0.3, np.float32), offset)
            results.append(place.spmm(a, shifted(b, offset), alpha=0.7, beta=1.1, out=out))
        seen.add(tuple(hash(result.tobytes()) for result in results))
    assert len(seen) == 1


@pytest.mark.parametrize("name", ["dense", "power_law"])
def test_adjoint_and_sddmm(place, set_threads, name):
    rng, entries = random_floats(name)
    factors = [random_array(rng, (length, 40), np.float32) for length in entries.shape]
    seen = set()
    for threads, offset in CONDITIONS:
        set_threads(threads)
        a = entries.build(place)
        x, y = (shifted(factor, offset) for factor in factors)
        for _ in range(2):  # The first use of a matrix prepares more than later ones.
            results = place.spmm(a, x, adjoint_a=True), place.sddmm(a, x, y)
            seen.add(tuple(hash(result.tobytes()) for result in results))
    assert len(seen) == 1


@pytest.mark.parametrize("form", ["from_coo", "csr", "csc"])
def test_cancelling_rows_a_hundred_times(place, form):
    lengths = [4, 400, 40_000, 4000, 40]
    rows = np.arange(5).repeat(lengths)
    columns = np.concatenate([np.arange(length) for length in lengths])
    values = np.resize(np.float32([1e8, 1, -1e8, 1]), len(rows))
    a = Entries(rows, columns, values, (5, 40_000)).build(place, form)
    b = np.ones((40_000, 8), np.float32)
    assert len({place.spmm(a, b).tobytes() for _ in range(100)}) == 1


def test_every_operation_a_hundred_times(place, set_threads):
    calls = workloads(place, 1500 if place.device == "cpu" else 10_000)
    expected = results_of(calls)
    for run in range(100):
        set_threads([1, 2, 3, 16][run % 4])
        assert not differences(results_of(calls), expected)


def test_a_batch_that_lines_up(place):
    """Its columns make one wide product, whether or not they must be copied first."""
    rng, entries = random_floats("dense")
    a = entries.build(place)
    x = random_array(rng, (3, 160, entries.shape[0]), np.float32)
    results = [place.get(place.put(shifted(x, offset)) @ a) for offset in (0, 1)]
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize("step", [2, -1])
@pytest.mark.parametrize("strided", ["input", "out"])
@pytest.mark.parametrize("operation", ["spmm", "matmul", "sum", "row sums"])
def test_a_misaligned_array_is_summed_as_its_strides_say(place, operation, strided, step):
    rng, entries = random_floats("small")
    a, dense = entries.build(place), place.put(random_array(rng, (101, 67), np.float32))
    function, shapes = {
        "spmm": (lambda x, **options: psm.spmm(a, x, **options), [(67,), (101,)]),
        "matmul": (lambda x, **options: psm.matmul(dense, x, **options), [(67,), (101,)]),
        "sum": (lambda x, **options: psm.sum(x, 0, **options), [(6, 48, 3), (48, 3)]),
        "row sums": (lambda x, **options: psm.sum(x, 1, **options), [(20, 336), (20,)]),
    }[operation]
    steps = (step, 1) if strided == "input" else (1, step)
    arrays = [random_array(rng, (2 * length, *rest), np.float32) for length, *rest in shapes]
    seen = set()
    for offset in 0, 1:
        x, out = (
            place.put(shifted(array, offset)[::by][: len(array) // 2])
            for array, by in zip(arrays, steps, strict=True)
        )
        seen.add(place.get(function(x, out=out, device=place.device)).tobytes())
    assert len(seen) == 1
