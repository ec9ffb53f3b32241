"""The suites of reductions and index operations. A CPU's shapes are a GPU's, cut to about 64 MB."""

from collections.abc import Iterable, Sequence
from typing import Any

from cases import DenseCase, Suite, Target

INDEX_OPERATIONS = ("select", "add", "copy", "fill")
OTHER_TYPES = {"float16": 2, "float64": 8, "int32": 4, "uint8": 1}  # With their sizes.
LEAST_LARGE = [((2**23,), None), ((2048, 4096), 0), ((2048, 4096), 1)]
SMALL_REDUCTIONS = [((1000, 100), 0), ((100,), None), ((30, 30), 1)]
SMALL_INDEXING = [((1000, 64), 0, 100, False), ((1000,), 0, 100, False)]


def reductions(shapes: Iterable[Any], dtype: str = "float32") -> list[DenseCase]:
    return [
        DenseCase(
            f"{name} {shape} axis={axis}" + f" {dtype}" * (dtype != "float32"),
            "array_problems.reduction",
            (name, shape, axis),
            name if dtype == "float32" else dtype,
            dtype,
        )
        for shape, axis in shapes
        for name in ("sum", "max")
    ]


def indexing(shapes: Iterable[Any], names: Sequence[str] = INDEX_OPERATIONS) -> list[DenseCase]:
    return [
        DenseCase(
            f"{name} {shape} axis={axis} {count}" + " skewed" * skewed,
            "array_problems.indexing",
            (name, shape, axis, count, skewed),
            name,
        )
        for shape, axis, count, skewed in shapes
        for name in names
    ]


def reduced_shapes(shrink: int) -> list[Any]:
    rows = [(8192 // shrink, 8192), (2**22 // shrink, 16), (2**24 // shrink, 3)]
    return [
        ((2**26 // shrink,), None),
        *((shape, axis) for shape in [*rows, (16, 2**22 // shrink)] for axis in (0, 1)),
        ((256, 1024 // shrink, 256), 1),
        ((256 // shrink, 64, 56, 56), (0, 2, 3)),
    ]


def odd_shapes(shrink: int) -> list[Any]:
    """Lengths that divide nothing, to show that the schedules do not suit only the others."""
    rows = [(9001 // shrink, 7001), (9_000_001 // shrink, 7), (600_001 // shrink, 100)]
    return [
        *((shape, axis) for shape in rows for axis in (0, 1)),
        ((30_000_001 // shrink, 2), 1),
        ((400_001 // shrink, 50, 3), 1),
        ((20_001 // shrink, 64, 7, 7), (0, 2, 3)),
    ]


def indexed_shapes(on_gpu: bool) -> list[Any]:
    wide, long, narrow = (1, 1, 1) if on_gpu else (8, 4, 2)
    return [
        *(((2**20 // wide, 64), 0, 2**21 // wide, skewed) for skewed in (False, True)),
        ((2**20 // narrow, 7), 0, 2**22 // narrow, False),
        ((1000, 64), 0, 2**21 // wide, False),
        ((1024, 65536 // long), 1, 32768 // long, False),
        ((2**22 // narrow,), 0, 2**24 // narrow, False),
        SMALL_INDEXING[0],
    ]


def array_suites(on_gpu: bool) -> dict[str, Suite]:
    peers = ["torch", "cupy" if on_gpu else "numpy"]
    shrink, indexed = 1 if on_gpu else 4, indexed_shapes(on_gpu)
    large = [Target(worst=0.95) if on_gpu else Target(2)]
    large.append(Target(worst=1.2 if on_gpu else 1.3, figure="time/floor"))
    typed = [
        case
        for dtype, size in OTHER_TYPES.items()
        for (rows, *rest), axis in reduced_shapes(shrink)[:7]
        for case in reductions([((rows * 4 // size, *rest), axis)], dtype)
    ]
    small_peer = "torch" if on_gpu else "numpy"
    no_slower = [Target(worst=1, figure=f"time/{small_peer}")]
    return {
        "reductions": Suite(reductions(reduced_shapes(shrink)), peers, large),
        "reductions-odd": Suite(reductions(odd_shapes(shrink)), peers, large),
        "reductions-32MB": Suite(reductions(LEAST_LARGE), peers, large),
        "reductions-types": Suite(typed, peers, large),
        "reductions-small": Suite(reductions(SMALL_REDUCTIONS), [small_peer], no_slower),
        "indexing": Suite(indexing(indexed), peers, [Target(1.5) if on_gpu else Target(2, 0.95)]),
        "indexing-small": Suite(
            indexing(SMALL_INDEXING), [small_peer], [] if on_gpu else no_slower
        ),
        "index-add": Suite(
            indexing([case for case in indexed if on_gpu or len(case[0]) == 2], ["add"]),
            ["torch-deterministic" if on_gpu else "numpy"],
            [Target(5 if on_gpu else 10)],
        ),
    }
