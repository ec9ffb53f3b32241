from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

type _Axes = SupportsIndex | tuple[SupportsIndex, ...] | None

def sum(
    x: object,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def prod(
    x: object,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def mean(
    x: object,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def max(
    x: object,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def min(
    x: object,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    out: object = None,
    device: str | None = None,
) -> Any: ...
