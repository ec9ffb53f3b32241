"""A survey for slow corners: every operation and interface, on input that no kernel was tuned to.

`python benchmarks/run.py corners` runs all of its parts, and lists the worst cases.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cases import Case, DenseCase, Mode, Suite, Target

LAYOUTS = ("reversed", "cropped", "strided", "shifted")  # See problem.laid_out.
NUMBERS = ("float16", "bfloat16", "float64", "complex64", "complex128", "int32", "int64")
NARROW = ("bool", "int8", "int16")


class Scale(NamedTuple):
    """Counts of elements. The usual suites have about a tenth of `huge`."""

    on_gpu: bool
    large: int
    huge: int

    @property
    def ladder(self) -> list[int]:
        return [10, 3_000, 200_000, self.large // 5, self.huge]

    @property
    def foreign(self) -> list[str]:
        return ["torch", "cupy"] if self.on_gpu else ["torch"]

    def beside(self, others: int) -> int:
        """An odd length that makes an array large, given the product of its other axes."""
        return self.large // others | 1


def case(maker: str, group: str, *arguments: Any, dtype: str = "float32", **form: Any) -> DenseCase:
    words = [group, *(a for a in arguments if a != group and a is not False), *form.values()]
    name = " ".join(map(str, words)) + f" {dtype}" * (dtype != "float32")
    return DenseCase(name, maker, arguments, group, dtype, form)


def reductions(s: Scale) -> Iterator[DenseCase]:
    def reduce(name: str, shape: tuple[int, ...], axis: Any, **form: Any) -> DenseCase:
        return case("array_problems.reduction", name, name, shape, axis, **form)

    for size in s.ladder:
        side = round(size**0.5)
        yield from (reduce(name, (size,), None) for name in ("sum", "max"))
        yield from (reduce("sum", (side, side + 1), axis) for axis in (0, 1))
    for short, axis in itertools.product((2, 5, 13, 33, 130, 1025), (0, 1)):
        yield reduce("sum", (s.beside(short), short), axis)
        yield reduce("min", (short, s.beside(short)), axis)
    for axes in 1, (0, 2), (0, 1), (1, 2):
        yield reduce("sum", (s.beside(15), 5, 3), axes)
        yield reduce("max", (3, s.beside(51), 17), axes)
    for axes in (0, 2), (1, 3), (0, 2, 4), (1, 2, 3):
        yield reduce("sum", (7, 11, s.beside(5005), 13, 5), axes)
    wide, narrow = (s.beside(777), 777), (s.beside(6), 6)
    for axis in 0, 1:
        yield from (reduce(name, wide, axis) for name in ("mean", "prod"))
        for shape in wide, narrow:
            yield from (reduce("sum", shape, axis, layout=layout) for layout in LAYOUTS)
            yield from (reduce("sum", shape, axis, dtype=dtype) for dtype in NUMBERS + NARROW)
            yield from (reduce("max", shape, axis, dtype=dtype) for dtype in ("float16", "uint8"))
    yield from (reduce("sum", wide, None, layout=layout) for layout in LAYOUTS)
    yield from (reduce("sum", (30, 31), 1, interface=name) for name in s.foreign)


def indexing(s: Scale) -> Iterator[DenseCase]:
    def four(shape: tuple[int, ...], axis: int, count: int, **form: Any) -> Iterator[DenseCase]:
        skewed = form.pop("skewed", False)
        for name in ("select", "add", "copy", "fill"):
            yield case("array_problems.indexing", name, name, shape, axis, count, skewed, **form)

    for size in s.ladder:
        yield from four((size // 8 + 9,), 0, size // 4 + 8)
        yield from four((size // 100 + 3, 24), 0, size // 100 + 2)
    for width in 2, 3, 17, 100, 5001:
        yield from four((s.beside(2 * width), width), 0, s.beside(2 * width))
    for height in 3, 300:
        yield from four((height, s.beside(2 * height)), 1, s.beside(2 * height))
    yield from four((s.beside(10), 10), 1, 4)
    yield from four((33, s.beside(330), 5), 1, s.beside(330))
    yield from four((s.beside(1),), 0, 5000)
    yield from four((100,), 0, s.beside(4))
    yield from four((s.beside(40), 5), 0, s.beside(10), skewed=True)
    yield from four((30_001, 96), 0, 8_001, skewed=True)
    table = (s.beside(100), 50), 0, s.beside(100)
    for dtype in "int8", "float16", "float64", "complex64", "int64":
        yield from four(*table, dtype=dtype)
    for layout in LAYOUTS:
        yield from four(*table, layout=layout)
    for name in s.foreign:
        yield from four((300, 20), 0, 50, interface=name)


def products(s: Scale) -> Iterator[DenseCase]:
    def matmul(a: tuple[int, ...], b: tuple[int, ...], *order: str, **form: Any) -> DenseCase:
        return case("product_problems.matmul", "matmul", a, b, *order, **form)

    sides = (3, 17, 65, 130, 300, 700, 1500) + (2500, 9000) * s.on_gpu
    yield from (matmul((side, side), (side, side)) for side in sides)
    yield from (matmul((size,), (size,)) for size in s.ladder)
    side = round(s.large**0.5)
    for thin, order in itertools.product((1, 2, 5, 12, 40), ("NN", "TT")):
        yield matmul((side, side), (side, thin), order)
        yield matmul((thin, side), (side, side), order)
        yield matmul((side, thin), (thin, side), order)
    for thin in 1, 3, 20, 90:
        long = s.beside(thin)
        yield matmul((long, thin), (thin, thin))
        yield matmul((thin, thin), (thin, long))
        yield from (matmul((thin, long), (long, thin), order) for order in ("NN", "TN"))
    members = [(2, 2, 2), (5, 7, 3), (1, 64, 1), (12, 12, 1), (17, 17, 17), (1, 50, 50)]
    for m, k, n in [*members, (48, 48, 48), (100, 20, 100), (150, 150, 150), (4, 3000, 4)]:
        count = s.beside(m * k + k * n + m * n)
        yield matmul((count, m, k), (count, k, n))
    yield matmul((s.beside(4000), 1, 10, 20), (1, 30, 20, 10))
    yield matmul((40, 40), (s.beside(2400), 40, 30))
    cube = 1500 if s.on_gpu else 250  # NumPy has no fast kernels for half of the types.
    for dtype in (*NUMBERS, "int8"):
        yield matmul((cube, cube + 1), (cube + 1, cube + 3), dtype=dtype)
        yield matmul((side, side), (side,), dtype=dtype)
        yield matmul((side,), (side, side), dtype=dtype)
        yield matmul((s.beside(1000), 10, 10), (s.beside(1000), 10, 10), dtype=dtype)
    for layout in LAYOUTS:
        yield matmul((cube, cube), (cube, cube), layout=layout)
        yield matmul((s.beside(300), 6, 6), (s.beside(300), 6, 6), layout=layout)
    long = s.beside(1001)
    for a, b, axes in [
        ((7, long, 11, 13), (13, 7, 9), ((0, 3), (1, 0))),
        ((7, long, 11, 13), (11, 2), ((2,), (0,))),
        ((7, long, 11, 13), (13, long, 5), ((1, 3), (1, 0))),
        ((7, long, 11, 13), (13, 11, long, 7), ((0, 1, 2, 3), (3, 2, 1, 0))),
        ((2,) * 21, (2, 2, 2, 2), ((3, 17), (0, 1))),
        ((long // 10, 9), (30, 31), 0),
        ((3, 4, 5), (4, 5, 6), 2),
    ]:
        yield case("product_problems.tensordot", "tensordot", a, b, axes)
    yield from (matmul((20, 30), (30, 10), interface=name) for name in s.foreign)


def sparse_ladder(s: Scale) -> list[str]:
    sizes = (4, 3), (300, 5), (20_000, 9), (s.huge // 80, 8)
    return [f"per_row-{side}-{side}-{entries}" for side, entries in sizes]


def odd_matrices(s: Scale) -> list[str]:
    entries = s.large // 4
    return [
        f"banded-{entries // 4}-1",
        f"banded-{entries // 6}-3",
        f"banded-{entries // 101}-101",
        f"per_row-{entries // 4}-{entries // 4}-1",
        f"per_row-{entries // 6}-40-3",
        f"per_row-20-{entries // 4}-{entries // 40}",
        f"per_row-{entries // 700}-{entries // 20}-700",
        f"arrow-{entries // 6}",
        f"blocks-{entries // 2500}-50",
        f"zipf-{entries // 50}-30000-60",
        "uniform-3000-700-45",
        "unsorted-uniform-3000-2500-12",
        "unsorted-stencil-21-2",
    ]


def sparse(s: Scale) -> Iterator[Case]:
    matrices = odd_matrices(s)
    yield from (Case(matrix, n) for matrix in matrices for n in (1, 5, 48))
    yield from (Case(matrix, 20, op=op) for matrix in matrices for op in ("adjoint_a", "sddmm"))
    yield from (Case(matrix, n) for matrix in sparse_ladder(s) for n in (1, 6))
    for matrix in matrices[1], matrices[9]:
        yield from (Case(matrix, n, dtype) for n in (1, 11) for dtype in NUMBERS[:5])
        for n in 3, 20:
            yield Case(matrix, n, op="b@a")
            yield Case(matrix, n, op="sddmm", dtype="float64")
            yield from (Case(matrix, n, layout=layout) for layout in ("column-major", "batched"))
    for matrix in "per_row-300-300-5", "uniform-200-200-60":
        yield from (Case(matrix, 5001, op=op) for op in ("a@b", "b@a", "sddmm"))


def calls(s: Scale) -> Iterator[Case]:
    for matrix in [*sparse_ladder(s)[:3], *odd_matrices(s)[1::4]]:
        yield from (Case(matrix, n) for n in (1, 10))
        yield from (Case(matrix, 10, op=op) for op in ("b@a", "sddmm"))
        yield from (Case(matrix, 10, reduce=reduce) for reduce in ("mean", "max"))


def one_shots(s: Scale) -> Iterator[Case]:
    matrices = [*sparse_ladder(s)[:3], *odd_matrices(s)[1::2]]
    for matrix, n, form in itertools.product(matrices, (1, 40), ("csr", "csc", "coo")):
        if not s.on_gpu or (n == 1) == (form == "csr"):
            yield Case(matrix, n, format=form)  # type: ignore[arg-type]


def interfaces(s: Scale) -> Iterator[DenseCase]:
    matrices = [*sparse_ladder(s)[:3], odd_matrices(s)[9]]
    routes = [*s.foreign, "with_values", "borrowed", "autograd", "operator", "capi"]
    routes += ["numpy"] if s.on_gpu else ["accelerate", "dask"]
    for matrix, n, route in itertools.product(matrices, (1, 24), routes):
        yield case("corner_problems.product", route, route, matrix, n)
    for matrix, source in itertools.product(matrices, ("csr", "coo", "csc", "scipy")):
        yield case("corner_problems.construction", "prepare", matrix, source)
    for matrix in "uniform-4-4-60", "uniform-300-300-5", "uniform-3000-3000-3":
        yield case("corner_problems.construction", "prepare", matrix, "dense")
    for size in s.ladder[:-1]:
        shape = (size // 10, 10)
        for dtype, layout in itertools.product(("float16", "float64"), ("plain", "cropped")):
            yield case("corner_problems.conversion", "convert", shape, dtype, layout)
        for way in ("up", "down", "sum") * s.on_gpu:
            yield case("corner_problems.transfer", "transfer", shape, way)


def corner_suites(on_gpu: bool) -> dict[str, Suite]:
    s = Scale(True, 30_000_000, 670_000_000) if on_gpu else Scale(False, 4_000_000, 160_000_000)
    dense = ["torch", "cupy" if on_gpu else "numpy"]
    in_python = dense if on_gpu else ["torch", "scipy"]
    kernels = ["cusparse"] if on_gpu else ["mkl", "eigen", "torch", "scipy"]

    def suite(cases: Iterator[Any], peers: Sequence[str], mode: Mode = "call") -> Suite:
        return Suite(list(cases), peers, [Target(worst=0.8)], mode, lambda case: case.op)

    return {
        "corners-sparse": suite(sparse(s), kernels, "prepared"),
        "corners-calls": suite(calls(s), in_python),
        "corners-one-shot": suite(one_shots(s), in_python[1:], "one-shot"),
        "corners-interfaces": suite(interfaces(s), [*dense, "scipy"]),
        "corners-products": suite(products(s), dense),
        "corners-reductions": suite(reductions(s), dense),
        "corners-indexing": suite(indexing(s), dense),
    }
