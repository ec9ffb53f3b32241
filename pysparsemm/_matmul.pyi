from collections.abc import Sequence
from typing import Any, SupportsComplex, SupportsFloat, SupportsIndex

# A result is `out`, a NumPy array or a DeviceArray, by where the operands are.
def matmul(
    a: object,
    b: object,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    alpha: complex | SupportsFloat | SupportsComplex = 1,
    beta: complex | SupportsFloat | SupportsComplex = 0,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def tensordot(
    a: object,
    b: object,
    axes: SupportsIndex | Sequence[SupportsIndex | Sequence[SupportsIndex]] = 2,
    *,
    out: object = None,
    device: str | None = None,
) -> Any: ...
