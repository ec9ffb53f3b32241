"""The out argument: its strides, and overlap with the inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pysparsemm as psm
import strategies
from reference import KERNEL_TYPES, assert_same, random_array, random_entries
from strategies import poison
from structures import small_integers, structure


@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
def test_beta_zero_never_reads_out(place, dtype):
    a, b = place.from_dense([[1, 2], [0, 3]], dtype), np.ones((2, 2), dtype)
    assert_same(place.spmm(a, b, out=poison((2, 2), dtype)), np.full((2, 2), 3), dtype)


@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
@pytest.mark.parametrize("step", [1, 2])
def test_nothing_around_out_is_written(place, dtype, step):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (21, 13), 100, dtype)
    a = entries.build(place)
    for n in [1, 3, 7, 8, 17, 33]:
        b = random_array(rng, (13, n), dtype)
        frame = poison((23, 96), dtype)
        window = np.s_[1:-1, 8 : 8 + n * step : step]
        whole, out = place.put_together(frame, frame[window])
        psm.spmm(a, place.put(b), out=out)
        after = psm.asnumpy(whole)
        entries.times(b).check(after[window])
        after[window] = after[0, 0]
        assert_same(after, poison(after.shape, dtype))


@st.composite
def windows(draw, memory, shape):
    """A view of `shape` anywhere in a square array."""
    memory = memory.T if draw(st.booleans()) else memory
    memory = memory[:: draw(st.sampled_from([1, -1])), :: draw(st.sampled_from([1, -1]))]
    top, left = (draw(st.integers(0, len(memory) - length)) for length in shape)
    return memory[top : top + shape[0], left : left + shape[1]]


@given(data=st.data(), dtype=strategies.types, form=strategies.forms, rng=strategies.rngs)
def test_out_may_overlap_b(place, data, dtype, form, rng):
    m, k, n = (data.draw(st.integers(1, 20)) for _ in range(3))
    entries, memory = random_entries(rng, (m, k), 60, dtype), random_array(rng, (20, 20), dtype)
    b, out = data.draw(windows(memory, (k, n))), data.draw(windows(memory, (m, n)))
    beta = data.draw(strategies.scalars(dtype))
    expected = entries.times(b).scaled(1, beta, out)
    b, out = place.put_together(b, out)
    psm.spmm(entries.build(place, form), b, beta=beta, out=out, device=place.device)
    expected.check(psm.asnumpy(out))


def test_large_product_in_place(place):
    entries = structure("banded")
    b = small_integers(np.random.default_rng(0), (entries.shape[1], 8))
    expected = entries.times(b).value + b
    b = place.put(b)
    psm.spmm(entries.build(place), b, beta=1, out=b)
    assert_same(psm.asnumpy(b), expected, np.float32)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("part", ["data", "indices"])
def test_out_may_overlap_a_borrowed_matrix(place, form, part):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (50, 50), 400, np.int32)
    b = random_array(rng, (50, 8), np.int32)
    expected = entries.times(b)
    a = entries.build(place, form)
    out = getattr(a, "col" if (form, part) == ("coo", "indices") else part).reshape(50, 8)
    expected.check(psm.spmm(a, b, out=out, device=place.device))


def test_sddmm_out_may_overlap_its_operands(place):
    rng = np.random.default_rng(0)
    entries, x = random_entries(rng, (50, 50), 400), random_array(rng, (50, 8), np.float32)
    expected = entries.sample(x, x)
    x, out = place.put_together(x, x.ravel())
    psm.sddmm(entries.build(place), x, x, out=out)
    expected.check(psm.asnumpy(out))


def test_host_out_takes_a_result_from_operands_on_the_device(place):
    out = poison(2, np.int64)
    assert psm.spmm(place.from_dense([[1, 2], [0, 3]]), place.put([1, 10]), out=out) is out
    assert_same(out, [21, 30])
