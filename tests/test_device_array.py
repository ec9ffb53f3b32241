"""DeviceArray and its protocols, with no library but NumPy."""

import gc
import pickle
import weakref
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pysparsemm as psm
from offers import PRODUCT, B, Interface, S, Versioned

pytestmark = pytest.mark.gpu


def on_gpu(x: Any) -> Any:
    return psm.asarray(x, device="cuda")


def test_attributes() -> None:
    x = on_gpu(B)
    assert (x.shape, x.strides, x.ndim, x.size, x.dtype) == ((2, 3), (12, 4), 2, 6, B.dtype)
    assert (x.T.shape, x.T.strides) == ((3, 2), (4, 12))
    assert repr(x) == f"DeviceArray(shape=(2, 3), dtype=float32, device='{x.device}')"
    assert x.device in psm.devices()[1:]
    assert_array_equal(psm.asnumpy(on_gpu(B).T.T.T), B.T)


def test_never_moves_silently() -> None:
    x = on_gpu(B)
    with pytest.raises(TypeError, match="asnumpy"):
        np.asarray(x)
    with pytest.raises(TypeError, match="pickle"):
        pickle.dumps(x)
    with pytest.raises(ValueError, match=r"^spmm: b is on cuda:\d+, but device is 'cpu'"):
        psm.spmm(S, x, device="cpu")


def test_dense_operands_decide_where_the_result_is() -> None:
    a = S.to_device("cuda")
    assert type(a @ B) is np.ndarray
    assert type(psm.spmm(S, B, device="cuda")) is np.ndarray
    assert type(S @ on_gpu(B)) is psm.DeviceArray
    assert type(on_gpu(B).T @ a) is psm.DeviceArray
    assert type(psm.sddmm(S, B, on_gpu(B))) is psm.DeviceArray
    assert_array_equal(psm.spmm(a, on_gpu(B), out=np.empty_like(B)), PRODUCT)


def test_dlpack_copies_on_request() -> None:
    x = on_gpu(B)
    capsule = x.__dlpack__(max_version=(1, 0), dl_device=(1, 0))
    host = Versioned(B)
    host.__dlpack__ = lambda **_: capsule  # type: ignore[method-assign]
    assert_array_equal(np.from_dlpack(host), B)
    with pytest.raises(BufferError, match="copy=False"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_cuda_array_interface(stream: int | None) -> None:
    b, out = on_gpu(B.T.copy()).T, on_gpu(np.zeros_like(B))
    foreign = Interface(out, stream=stream)
    assert psm.spmm(S, Interface(b, stream=stream), out=foreign) is foreign
    assert_array_equal(psm.asnumpy(out), PRODUCT)
    assert psm.asarray(Interface(on_gpu(B[:0]))).shape == (0, 3)


def test_foreign_byte_order_and_negative_strides() -> None:
    x = on_gpu(B.byteswap())
    second_row = x.__cuda_array_interface__["data"][0] + 12
    flipped = Interface(x, typestr=">f4", data=(second_row, False), strides=(-12, 4))
    assert_array_equal(psm.asnumpy(flipped), B[::-1])


def test_read_only_memory_stays_so() -> None:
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
def test_refuses_a_broken_interface(change: Any, error: type[Exception]) -> None:
    with pytest.raises(error, match=r"^spmm: b "):
        psm.spmm(S, Interface(on_gpu(B), **change))


def test_lets_go_of_an_operand_once_the_work_is_done() -> None:
    b = Interface(on_gpu(B))
    owner = weakref.ref(b)
    result = S @ b
    del b
    psm.synchronize()
    assert owner() is None
    assert_array_equal(psm.asnumpy(result), PRODUCT)


def test_memory_stats() -> None:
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


def test_too_large_a_result_leaves_the_gpu_usable() -> None:
    huge = Interface(on_gpu(B), shape=(2, 2**42), strides=(0, 0))
    with pytest.raises(MemoryError, match=r"^spmm: "):
        S @ huge
    assert_array_equal(psm.asnumpy(S @ on_gpu(B)), PRODUCT)
