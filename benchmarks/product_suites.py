"""The suites of dense products. product_problems.py makes their operands."""

import itertools
from collections.abc import Sequence

from cases import DenseCase, Suite, Target

FLOATS = ("float32", "float64", "complex64", "complex128")


def large(types: Sequence[str], side: int) -> list[DenseCase]:
    """Each letter of a form says whether an operand is stored as it is used, or transposed."""
    shapes = [(side, side, side), (512, 512, 512), (1000, 1001, 999)]
    return [
        DenseCase(
            f"{dtype} {m}x{k}x{n} {form}",
            "product_problems.matmul",
            ((m, k), (k, n), form),
            dtype,
            dtype,
        )
        for dtype, (m, k, n), form in itertools.product(types, shapes, ["NN", "NT", "TN", "TT"])
    ]


def awkward(on_gpu: bool) -> list[DenseCase]:
    long, side = (2**21, 64) if on_gpu else (2**20, 32)
    products = [
        ((10**6, 3, 3), (10**6, 3, 3)),
        ((2**18, 8, 8), (2**18, 8, 8)),
        ((2**14, 32, 32), (2**14, 32, 32)),
        ((long, 16), (16, 16)),
        ((16, long), (long, 16)),
    ]
    contractions = [
        *(((64,) * 4, (64, 32), ((axis,), (0,))) for axis in range(4)),
        ((side,) * 4, (side,) * 4, ((1, 3), (0, 2))),
    ]
    return [
        *(
            DenseCase(f"{a} @ {b}", "product_problems.matmul", (a, b), "matmul")
            for a, b in products
        ),
        *(
            DenseCase(
                f"{a} . {b} over {axes[0]}", "product_problems.tensordot", (a, b, axes), "tensordot"
            )
            for a, b, axes in contractions
        ),
    ]


def product_suites(on_gpu: bool) -> dict[str, Suite]:
    peers, side = (["torch", "cupy"], 4096) if on_gpu else (["torch", "numpy"], 1024)
    halves = large(["float16", "bfloat16"], side)
    own_float32 = "pysparsemm-float32"
    return {
        "products": Suite(large(FLOATS, side), peers, [Target(0.85 if on_gpu else 0.95)]),
        "products-16": Suite(halves, peers, [Target(0.8)])
        if on_gpu
        else Suite(halves, [own_float32, "torch"], [Target(1.25, figure=f"time/{own_float32}")]),
        "products-integer": Suite(
            large(["int32", "int64"], side), peers, [Target(1.2 if on_gpu else 2)]
        ),
        "products-awkward": Suite(
            awkward(on_gpu), peers, [Target(3, 0.9) if on_gpu else Target(2, 0.95)]
        ),
    }
