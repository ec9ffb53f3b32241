"""The suites of each device, with their targets."""

import itertools
from collections.abc import Sequence
from typing import Any

from array_suites import array_suites
from cases import Case, Size, Suite, Target
from corner_suites import corner_suites
from product_suites import product_suites

WIDTHS = (8, 32, 128)
OTHER_WIDTHS = (2, 3, 7, 50, 100, 257, 1024)
OTHER_TYPES = ("float16", "bfloat16", "float64", "complex64", "complex128", "int32", "int64")
SQUARES = [f"uniform-1000-1000-{percent}" for percent in (1, 20, 80)]
# The kinds of the headline suite in other sizes, and kinds that it lacks.
OTHER_MATRICES = (
    *("uniform-2500-2500-5", "uniform-700-9000-15", "uniform-9000-700-3", "uniform-8000-8000-1"),
    *("rmat-15", "rmat-17", "rmat-21", "scattered-14", "scattered-17", "communities-60000-4000000"),
    *("stencil-30", "stencil-70", "stencil-20-5", "per_row-400000-50000-6", "zipf-90000-40000-90"),
    *("banded-200000-31", "blocks-3000-24"),
)
TINY = Case("uniform-10-10-30", 10)


def grid(matrices: Sequence[str], widths: Sequence[int], **settings: Sequence[Any]) -> list[Case]:
    """Every combination of a matrix, a width and one value of each setting of a Case."""
    return [
        Case(matrix, n, **dict(zip(settings, values, strict=True)))
        for matrix, n, *values in itertools.product(matrices, widths, *settings.values())
    ]


def wide(sample: Sequence[str], scale: int) -> list[Case]:
    return [
        *grid(sample, OTHER_WIDTHS),
        *grid(sample, [32], dtype=OTHER_TYPES),
        *grid(sample, [32], layout=["column-major", "sliced", "batched"]),
        *grid(sample, [32], op=["adjoint_b"]),
        *grid([f"giant_row-{scale}", f"mostly_empty-{scale}"], WIDTHS),
    ]


def against_dense(faster_at: Sequence[int]) -> Suite:
    """TensorFlow's grid for this operation."""
    sizes = itertools.product((100, 1000), (100, 1000), (1, 20, 50, 80))
    return Suite(
        grid([f"uniform-{m}-{k}-{percent}" for m, k, percent in sizes], (50, 100)),
        ["dense"],
        [Target(worst=1, group=f"{percent}%", figure="time/dense") for percent in faster_at],
        group=lambda case: case.matrix.rpartition("-")[2] + "%",
    )


def preparation(matrices: Sequence[str], products: float, least_entries: int) -> Suite:
    return Suite(
        grid(matrices, [32]),
        [],
        [Target(worst=products, figure="products"), Target(worst=3, figure="bytes")],
        mode="preparation",
        keep=lambda case, size: size.nnz >= least_entries,
    )


def by_type(case: Case) -> str:
    return case.dtype


def by_variant(case: Case) -> str:
    return case.variant


def elements(case: Case, size: Size) -> int:
    return max(size.rows, size.columns) * case.n


def cpu_suites(real: Sequence[str]) -> dict[str, Suite]:
    large = ["uniform-4096-4096-10", "scattered-18", "rmat-18", "stencil-50", "stencil-24-3"]
    headline = [*real, *SQUARES, *large]
    sample = [*real[::3], "uniform-1000-1000-20", "rmat-18", "stencil-24-3"]
    peers = ["mkl", "eigen", "torch", "scipy"]
    return {
        "headline": Suite(
            grid(headline, WIDTHS), peers, [Target(2.2, 0.95), Target(1.3, group="n=8")]
        ),
        "call": Suite(grid(headline, WIDTHS), ["torch", "scipy"], mode="call"),
        "one-shot": Suite(grid(headline, WIDTHS), ["scipy"], [Target(6, 1.5)], mode="one-shot"),
        "one-shot-other": Suite(
            grid(sample, WIDTHS, format=["csc", "coo"]) + grid(sample, WIDTHS, op=["adjoint_a"]),
            ["scipy"],
            [Target(3, 1, group="each")],
            mode="one-shot",
            group=by_variant,
        ),
        "adjoint": Suite(grid(sample, WIDTHS, op=["adjoint_a"]), peers, [Target(3)]),
        "dense-first": Suite(grid(sample, WIDTHS, op=["b@a"]), peers, [Target(3)]),
        "vector": Suite(grid(headline, [1]), peers, [Target(1.2)]),
        "wide": Suite(
            wide(sample, 18),
            peers,
            [Target(2, 0.9, group="each")],
            group=by_type,
            keep=lambda case, size: elements(case, size) <= 2**25,
        ),
        "sddmm": Suite(grid(sample, WIDTHS, op=["sddmm"]), ["torch"], [Target(2)]),
        "reducers": Suite(
            grid(sample, WIDTHS, reduce=["mean", "max", "min"]),
            ["torch"],
            [Target(2, group="each")],
            mode="call",
            group=by_variant,
        ),
        **product_suites(on_gpu=False),
        "dense": against_dense([1, 20, 50]),
        "tiny": Suite([TINY], ["scipy"], [Target(worst=0.5, figure="time/scipy")], mode="call"),
        "avx2": Suite(
            grid(headline, WIDTHS), ["eigen"], [Target(1.5)], environment={"PYSPARSEMM_ISA": "avx2"}
        ),
        "preparation": preparation(headline, 10, least_entries=0),
        "threads": Suite(grid(sample, [32], threads=[1, 2, 4, 8, 16]), ["torch"], group=by_variant),
        **array_suites(on_gpu=False),
        **corner_suites(on_gpu=False),
    }


def gpu_suites(real: Sequence[str]) -> dict[str, Suite]:
    squares = [f"uniform-4096-4096-{percent}" for percent in (2, 10, 30)]
    large = ["scattered-20", "rmat-20", "communities-230000-55000000", "stencil-100"]
    headline = [*real, *SQUARES, *squares, *large, "stencil-48-3"]
    sample = [*real[::3], "uniform-4096-4096-10", "rmat-20", "stencil-48-3"]
    direct, python = ["cusparse"], ["torch", "cupy"]
    return {
        "headline": Suite(
            grid(headline, WIDTHS), direct, [Target(2, 0.95), Target(1.6, group="n=128")]
        ),
        "other-matrices": Suite(grid(OTHER_MATRICES, WIDTHS), direct),
        "call": Suite(
            grid(headline, WIDTHS), python, [Target(3.5), Target(6, figure="host us")], mode="call"
        ),
        "adjoint": Suite(grid(headline, WIDTHS, op=["adjoint_a"]), direct, [Target(4)]),
        "dense-first": Suite(grid(sample, [32], op=["b@a"]), direct),
        "vector": Suite(grid(headline, [1]), direct, [Target(1.2, 0.9)]),
        "wide": Suite(
            wide(sample, 20),
            direct,
            [Target(1.7, 0.8, group="each")],
            group=by_type,
            keep=lambda case, size: elements(case, size) < 2**29,
        ),
        "sddmm": Suite(grid(sample, WIDTHS, op=["sddmm"]), direct, [Target(2)]),
        "reducers": Suite(
            grid(sample, [32], reduce=["mean", "max", "min"]),
            ["torch"],
            mode="call",
            group=by_variant,
        ),
        "numpy": Suite(
            grid(headline, WIDTHS),
            python,
            [Target(3)],
            mode="numpy",
            keep=lambda case, size: 16e6 <= 4 * size.columns * case.n <= 140e6,
        ),
        "one-shot": Suite(grid(headline, [32]), ["cupy"], [Target(1.5)], mode="one-shot"),
        **product_suites(on_gpu=True),
        "dense": against_dense([1, 20]),
        "half-full": Suite(
            grid(["uniform-4096-4096-50"], (128, 1024), dtype=["float32", "float64", "float16"]),
            ["dense", *direct],
            group=by_type,
        ),
        "preparation": preparation(headline, 30, least_entries=10**6),
        "startup": Suite(
            [TINY],
            python,
            [Target(worst=0.5, figure="time/torch"), Target(worst=1, figure="time/cupy")],
            mode="startup",
        ),
        **array_suites(on_gpu=True),
        **corner_suites(on_gpu=True),
    }


SUITES = {"cpu": cpu_suites, "cuda": gpu_suites}
