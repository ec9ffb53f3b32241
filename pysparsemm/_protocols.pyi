from typing import Any

from numpy.typing import DTypeLike, NDArray

__all__ = ["asarray", "asnumpy"]

# A NumPy array or a DeviceArray, by where the data is.
def asarray(x: object, dtype: DTypeLike | None = None, *, device: str | None = None) -> Any: ...
def asnumpy(x: object) -> NDArray[Any]: ...
