from typing import Any, SupportsComplex, SupportsFloat, SupportsIndex

type _Number = complex | SupportsFloat | SupportsComplex

def index_select(
    x: object, axis: SupportsIndex, index: object, *, out: object = None, device: str | None = None
) -> Any: ...
def index_add(
    x: object,
    axis: SupportsIndex,
    index: object,
    source: object,
    *,
    alpha: _Number = 1,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def index_copy(
    x: object,
    axis: SupportsIndex,
    index: object,
    source: object,
    *,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def index_fill(
    x: object,
    axis: SupportsIndex,
    index: object,
    value: _Number,
    *,
    out: object = None,
    device: str | None = None,
) -> Any: ...
