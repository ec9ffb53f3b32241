"""Dense operands, and moving them between devices, with no library but NumPy."""

import array
import ctypes
import gc
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pysparsemm as psm
from offers import PRODUCT, B, S, Unversioned, Versioned

DTYPES = [*"?bhilBHILefdFD", ml_dtypes.bfloat16]


@pytest.mark.parametrize(
    "b",
    [
        [1, 10],
        (1.0, 10.0),
        range(1, 11, 9),
        bytes([1, 10]),
        bytearray([1, 10]),
        array.array("d", [1, 10]),
        memoryview(array.array("i", [1, 5, 10]))[::2],
        (ctypes.c_float * 2)(1, 10),
        np.array([1, 10], ">i2"),
        np.frombuffer(b"\0" + np.array([1.0, 10.0]).tobytes(), offset=1),
    ],
    ids=lambda b: type(b).__name__,
)
def test_takes_array_likes(b: object, device: str) -> None:
    assert_array_equal(psm.spmm(S, b, device=device), [21, 30])


def test_memory_mapped_operands(tmp_path: Path, device: str) -> None:
    np.save(tmp_path / "b.npy", B)
    b = np.load(tmp_path / "b.npy", mmap_mode="r")
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=B.shape)
    assert type(psm.spmm(S, b, device=device)) is np.ndarray
    assert psm.spmm(S, b, out=out, device=device) is out
    assert_array_equal(out, PRODUCT)


def test_writes_to_any_writable_buffer() -> None:
    out = array.array("d", [0, 0])
    assert psm.spmm(S, [1.0, 10.0], out=out) is out
    assert list(out) == [21, 30]


@pytest.mark.parametrize(
    ("b", "error", "message"),
    [
        (np.ma.masked_array(B), TypeError, "b is a masked array"),
        (B.astype(np.longdouble), TypeError, "b has type"),
        (B.astype(object), TypeError, "b has type object"),
        (B.astype(ml_dtypes.float8_e5m2), TypeError, "b has type float8_e5m2"),
        (None, TypeError, "b has type object"),
        ("12", TypeError, "b has type <U2"),
        (S, TypeError, "b must be dense"),
        ([[1], [2, 3]], ValueError, "b is not an array"),
        (np.ones((1,) * 31 + (2, 1)), ValueError, "b has 33 axes"),
    ],
)
def test_refuses_other_operands(b: object, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=f"^spmm: {message}"):
        psm.spmm(S, b)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (B.tolist(), TypeError, "out must be an array, not list"),
        (np.zeros((2, 3)), TypeError, "out has type float64, but the result has type float32"),
        (np.broadcast_to(B, B.shape), ValueError, "out is read-only"),
        (Versioned(np.broadcast_to(B, B.shape)), ValueError, "out is read-only"),
        (Unversioned(B.copy()), ValueError, "out is read-only"),
    ],
)
def test_refuses_other_outs(out: object, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=f"^spmm: {message}"):
        psm.spmm(S, B, out=out)


@pytest.mark.parametrize("alpha", [2, 2.0, 2 + 0j, np.float64(2), np.uint8(2), np.array(2)])
def test_takes_any_kind_of_scalar(alpha: Any) -> None:
    assert_array_equal(psm.spmm(S, B, alpha=alpha), 2 * PRODUCT, strict=True)


@pytest.mark.parametrize("alpha", ["2", None, [2], np.ones(1)])
def test_refuses_other_scalars(alpha: Any) -> None:
    with pytest.raises(TypeError, match=r"^spmm: alpha must be a number"):
        psm.spmm(S, B, alpha=alpha)


@pytest.mark.parametrize(
    ("other", "result"),
    [("?", "bfloat16"), ("u1", "bfloat16"), ("i2", "f4"), ("i4", "f8"), ("f2", "f4"), ("c8", "c8")],
)
def test_bfloat16_promotes_to_a_type_that_holds_both(other: str, result: str) -> None:
    assert (S.astype(ml_dtypes.bfloat16) @ B.astype(other)).dtype == result
    assert (S.astype(other) @ B.astype(ml_dtypes.bfloat16)).dtype == result


def test_large_results_are_aligned_yet_ordinary() -> None:
    result = S @ np.ones((2, 10_000), np.float32)
    assert result.ctypes.data % 64 == 0
    assert result.flags.owndata
    assert result.base is None
    result.resize((200, 10_000), refcheck=False)
    assert_array_equal(result.sum(axis=1), [30_000] * 2 + [0] * 198)


def test_calls_leak_no_references() -> None:
    b, out = B.copy(), B.copy()
    watched = (b, out, S, b.dtype)
    before = [sys.getrefcount(x) for x in watched]
    for _ in range(100):
        psm.spmm(S, Versioned(b), out=out)
        psm.asnumpy(Unversioned(S @ b))
    assert [sys.getrefcount(x) for x in watched] == before


@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip(dtype: Any, device: str) -> None:
    x = np.arange(24).astype(dtype).reshape(2, 3, 4)[::-1, :, ::2]
    moved = psm.asarray(x, device=device)
    assert (moved.shape, moved.dtype) == (x.shape, x.dtype)
    assert_array_equal(psm.asnumpy(moved), x, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_round_trip_of_degenerate_shapes(shape: tuple[int, ...], device: str) -> None:
    x = np.full(shape, 7.0)
    assert_array_equal(psm.asnumpy(psm.asarray(x, device=device)), x, strict=True)


def test_asarray_copies_only_when_it_must(device: str) -> None:
    x = psm.asarray(B, device=device)
    assert psm.asarray(x) is x
    assert psm.asarray(x, np.float32, device=device) is x
    assert_array_equal(psm.asnumpy(psm.asarray(x, np.int16)), B.astype(np.int16), strict=True)
    assert psm.asarray(B.astype(">f4"), np.float32, device=device).dtype == np.float32


def test_dropping_the_imaginary_part_warns() -> None:
    with pytest.warns(np.exceptions.ComplexWarning):
        assert psm.asarray([2 + 1j], np.float32) == 2
    with pytest.warns(np.exceptions.ComplexWarning):
        assert psm.SparseMatrix([[2 + 1j]]).astype(np.float32).values == 2


@pytest.mark.parametrize("offer", [Versioned, Unversioned])
def test_dlpack_operands(offer: type[Versioned], device: str) -> None:
    b = psm.asarray(B.T.copy(), device=device).T
    assert_array_equal(psm.asnumpy(S @ offer(b)), PRODUCT, strict=True)


def test_asarray_shares_memory_and_keeps_its_owner(device: str) -> None:
    x = psm.asarray(np.zeros_like(B), device=device)
    view = psm.asarray(Versioned(x))
    psm.spmm(S, B, out=Versioned(x))
    del x
    gc.collect()
    psm.asarray(np.ones_like(B), device=device)  # This would reuse freed memory.
    assert_array_equal(psm.asnumpy(view), PRODUCT)


@pytest.mark.parametrize(
    ("name", "error"),
    [("gpu", ValueError), ("cuda:-1", ValueError), ("cpu:0", ValueError), (0, TypeError)],
)
def test_refuses_unknown_devices(name: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match=f"^asarray: device must be .*{name}"):
        psm.asarray(B, device=name)


def test_an_absent_gpu_is_an_error() -> None:
    with pytest.raises(RuntimeError, match=r"^spmm: "):
        psm.spmm(S, B, device=f"cuda:{len(psm.devices()) - 1}")


def test_stream_checks_its_argument() -> None:
    with pytest.raises(TypeError, match=r"^stream: "), psm.stream("default"):
        pass
    with pytest.raises(ValueError, match=r"^stream: -1"), psm.stream(-1):
        pass


@pytest.mark.parametrize("handle", [None, 0, 1, 2])
def test_default_streams(handle: int | None, device: str) -> None:
    with psm.stream(handle):
        result = S @ psm.asarray(B, device=device)
    assert_array_equal(psm.asnumpy(result), PRODUCT)


def test_the_cpu_has_no_queue_or_pool() -> None:
    psm.synchronize()
    psm.trim_memory()
    assert psm.memory_stats("cpu") == {"in_use": 0, "cached": 0}
