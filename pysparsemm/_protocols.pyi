from typing import Any

from numpy.typing import DTypeLike, NDArray

__all__ = ["asarray", "asnumpy", "borrow_tensor"]

# A NumPy array or a DeviceArray, by where the data is.
def asarray(x: object, dtype: DTypeLike | None = None, *, device: str | None = None) -> Any: ...
def asnumpy(x: object) -> NDArray[Any]: ...
def borrow_tensor(x: object, function: str, argument: str) -> object: ...
