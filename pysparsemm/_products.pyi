from typing import Any, Literal, SupportsComplex, SupportsFloat

# A result is `out`, a NumPy array or a DeviceArray, by where the operands are.
def spmm(
    a: object,
    b: object,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    reduce: Literal["sum", "mean", "max", "min"] = "sum",
    alpha: complex | SupportsFloat | SupportsComplex = 1,
    beta: complex | SupportsFloat | SupportsComplex = 0,
    out: object = None,
    device: str | None = None,
) -> Any: ...
def sddmm(
    a: object, x: object, y: object, *, out: object = None, device: str | None = None
) -> Any: ...
