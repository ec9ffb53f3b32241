"""Dense operands, DeviceArray, and moving between devices, with no library but NumPy."""

import array
import ctypes
import gc
import pickle
import sys
import weakref
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pysparsemm as psm

S = psm.SparseMatrix(np.array([[1, 2], [0, 3]], np.float32))
B = np.arange(6, dtype=np.float32).reshape(2, 3)
PRODUCT = np.array([[6, 9, 12], [9, 12, 15]], np.float32)
DTYPES = [*"?bhilBHILefdFD", ml_dtypes.bfloat16]


class Versioned:
    """Offers an array through DLPack alone."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self.__dlpack_device__ = x.__dlpack_device__

    def __dlpack__(self, **options: Any) -> Any:
        return self.x.__dlpack__(**options)


class Unversioned(Versioned):
    def __dlpack__(self, stream: int | None = None) -> Any:  # type: ignore[override]
        return self.x.__dlpack__(stream=stream)


class Interface:
    """Offers an array through __cuda_array_interface__ alone."""

    def __init__(self, x: Any, **changes: Any) -> None:
        self.x = x
        self.__cuda_array_interface__ = x.__cuda_array_interface__ | changes


def on_gpu(x: Any) -> Any:
    return psm.asarray(x, device="cuda")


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


@pytest.mark.gpu
class TestDeviceArray:
    def test_attributes(self) -> None:
        x = on_gpu(B)
        assert (x.shape, x.strides, x.ndim, x.size, x.dtype) == ((2, 3), (12, 4), 2, 6, B.dtype)
        assert (x.T.shape, x.T.strides) == ((3, 2), (4, 12))
        assert repr(x) == f"DeviceArray(shape=(2, 3), dtype=float32, device='{x.device}')"
        assert x.device in psm.devices()[1:]
        assert_array_equal(psm.asnumpy(on_gpu(B).T.T.T), B.T)

    def test_never_moves_silently(self) -> None:
        x = on_gpu(B)
        with pytest.raises(TypeError, match="asnumpy"):
            np.asarray(x)
        with pytest.raises(TypeError, match="pickle"):
            pickle.dumps(x)
        with pytest.raises(ValueError, match=r"^spmm: b is on cuda:\d+, but device is 'cpu'"):
            psm.spmm(S, x, device="cpu")

    def test_dense_operands_decide_where_the_result_is(self) -> None:
        a = S.to_device("cuda")
        assert type(a @ B) is np.ndarray
        assert type(psm.spmm(S, B, device="cuda")) is np.ndarray
        assert type(S @ on_gpu(B)) is psm.DeviceArray
        assert type(on_gpu(B).T @ a) is psm.DeviceArray
        assert type(psm.sddmm(S, B, on_gpu(B))) is psm.DeviceArray
        assert_array_equal(psm.spmm(a, on_gpu(B), out=np.empty_like(B)), PRODUCT)

    def test_dlpack_copies_on_request(self) -> None:
        x = on_gpu(B)
        capsule = x.__dlpack__(max_version=(1, 0), dl_device=(1, 0))
        host = Versioned(B)
        host.__dlpack__ = lambda **_: capsule  # type: ignore[method-assign]
        assert_array_equal(np.from_dlpack(host), B)
        with pytest.raises(BufferError, match="copy=False"):
            x.__dlpack__(dl_device=(1, 0), copy=False)

    @pytest.mark.parametrize("stream", [None, 1, 2])
    def test_cuda_array_interface(self, stream: int | None) -> None:
        b, out = on_gpu(B.T.copy()).T, on_gpu(np.zeros_like(B))
        foreign = Interface(out, stream=stream)
        assert psm.spmm(S, Interface(b, stream=stream), out=foreign) is foreign
        assert_array_equal(psm.asnumpy(out), PRODUCT)
        assert psm.asarray(Interface(on_gpu(B[:0]))).shape == (0, 3)

    def test_foreign_byte_order_and_negative_strides(self) -> None:
        x = on_gpu(B.byteswap())
        second_row = x.__cuda_array_interface__["data"][0] + 12
        flipped = Interface(x, typestr=">f4", data=(second_row, False), strides=(-12, 4))
        assert_array_equal(psm.asnumpy(flipped), B[::-1])

    def test_read_only_memory_stays_so(self) -> None:
        x = on_gpu(B)
        view = psm.asarray(Interface(x, data=(x.__cuda_array_interface__["data"][0], True)))
        for out in (view, view.T.T, Versioned(view), Interface(view)):
            with pytest.raises(ValueError, match="out is read-only"):
                psm.spmm(S, B, out=out)

    @pytest.mark.parametrize(
        ("change", "error"),
        [
            ({"mask": True}, TypeError),
            ({"typestr": "<U1"}, TypeError),
            ({"strides": (4,)}, ValueError),
            ({"shape": (2, -3)}, ValueError),
            ({"data": (0, False)}, ValueError),
        ],
    )
    def test_refuses_a_broken_interface(self, change: Any, error: type[Exception]) -> None:
        with pytest.raises(error, match=r"^spmm: b "):
            psm.spmm(S, Interface(on_gpu(B), **change))

    def test_lets_go_of_an_operand_once_the_work_is_done(self) -> None:
        b = Interface(on_gpu(B))
        owner = weakref.ref(b)
        result = S @ b
        del b
        psm.synchronize()
        assert owner() is None
        assert_array_equal(psm.asnumpy(result), PRODUCT)

    def test_memory_stats(self) -> None:
        def settled() -> dict[str, int]:
            gc.collect()
            psm.synchronize()
            return psm.memory_stats("cuda")

        size = 2**27
        before = settled()
        x = on_gpu(np.zeros(size, np.uint8))
        unused_capsules = [x.__dlpack__(), x.__dlpack__(max_version=(1, 0))]
        del x
        assert settled()["in_use"] >= before["in_use"] + size
        del unused_capsules
        freed = settled()
        assert freed["in_use"] <= before["in_use"]
        psm.trim_memory()
        assert settled()["cached"] <= freed["cached"] - size // 2

    def test_too_large_a_result_leaves_the_gpu_usable(self) -> None:
        huge = Interface(on_gpu(B), shape=(2, 2**42), strides=(0, 0))
        with pytest.raises(MemoryError, match=r"^spmm: "):
            S @ huge
        assert_array_equal(psm.asnumpy(S @ on_gpu(B)), PRODUCT)
