"""What a benchmark is made of: cases, targets and suites."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

OURS = "pysparsemm"

# prepared: the matrix is prepared and the output allocated; on a GPU this is kernel time.
# call: wall time of a whole call on a prepared matrix, which allocates its result.
# numpy: the same, from a NumPy array to a NumPy array.
# one-shot: from a SciPy matrix and a NumPy array to a NumPy array.
# preparation: as prepared, and also what preparing the matrix costs.
# startup: a new process, up to its first result on the host.
Mode = Literal["prepared", "call", "numpy", "one-shot", "preparation", "startup"]


@dataclass(frozen=True)
class Case:
    """One product. The three that transpose an operand are for real types only."""

    matrix: str
    n: int
    dtype: str = "float32"
    op: Literal["a@b", "adjoint_a", "adjoint_b", "b@a", "sddmm"] = "a@b"
    layout: Literal["row-major", "column-major", "sliced", "batched"] = "row-major"
    reduce: Literal["sum", "mean", "max", "min"] = "sum"
    format: Literal["csr", "csc", "coo"] = "csr"
    threads: int | None = None

    @property
    def variant(self) -> str:
        """The settings that differ from the plain product."""
        return " ".join(
            f"{value} threads" if setting.name == "threads" else value
            for setting in dataclasses.fields(self)[2:]
            if (value := getattr(self, setting.name)) != setting.default
        )

    @property
    def name(self) -> str:
        return f"{self.matrix} n={self.n} {self.variant}".strip()


@dataclass(frozen=True)
class DenseCase:
    """A whole call on dense arrays.

    `maker` is "module.function". Given the device, the type, `arguments` and `keywords`, that
    function returns a DenseProblem. It is named, not imported, because libraries load only in the
    child process.
    """

    name: str
    maker: str
    arguments: tuple[Any, ...]
    group: str
    dtype: str = "float32"
    keywords: Mapping[str, Any] = field(default_factory=dict)
    n = None  # No width, so `--n` leaves it out.

    @property
    def matrix(self) -> str:
        """It shares its operands with no other case."""
        return self.name


class Size(NamedTuple):
    rows: int
    columns: int
    nnz: int


@dataclass(frozen=True)
class Target:
    """Bounds on a figure's geometric mean and worst case, in one group, "all" or "each"."""

    mean: float | None = None
    worst: float | None = None
    group: str = "all"
    figure: str = "speedup"


def by_width(case: Case) -> str:
    return f"n={case.n}"


@dataclass(frozen=True)
class Suite:
    cases: Sequence[Case | DenseCase]
    peers: Sequence[str]
    targets: Sequence[Target] = ()
    mode: Mode = "prepared"
    group: Callable[[Case], str] = by_width
    keep: Callable[[Case, Size], bool] = lambda case, size: True
    environment: Mapping[str, str] = field(default_factory=dict)
