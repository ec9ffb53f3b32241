"""The choice of CUDA stream."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pysparsemm._runtime import swap_stream


def handle_of(s: Any) -> Any:
    for attribute in ("cuda_stream", "ptr"):  # PyTorch, CuPy
        if hasattr(s, attribute):
            return getattr(s, attribute)
    if hasattr(s, "__cuda_stream__"):
        return s.__cuda_stream__()[1]
    if not hasattr(s, "__index__"):
        raise TypeError(f"stream: s must be a CuPy or PyTorch stream or a raw handle, not {s!r}")
    return s


@contextlib.contextmanager
def stream(s: object) -> Iterator[None]:
    """Queue this thread's GPU work on the stream `s` inside a ``with`` block.

    `s` is a CuPy or PyTorch stream, an object with ``__cuda_stream__``, or a raw handle. Outside
    any block, and for 0 or None, the work goes to CUDA's default stream.

    Examples
    --------
    >>> import cupy
    >>> with psm.stream(cupy.cuda.Stream()):
    ...     total = psm.sum(psm.asarray([1, 2], device="cuda"))
    >>> psm.asnumpy(total)
    array(3)
    """
    previous = swap_stream(0 if s is None else handle_of(s))
    try:
        yield
    finally:
        swap_stream(previous)
