"""SciPy, which has one thread and always allocates its result."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy

from problem import Candidate, Problem


def version() -> str:
    return str(scipy.__version__)


def candidates(p: Problem) -> Iterator[Candidate]:
    if p.matrix.dtype.itemsize == 2 or p.case.op == "sddmm" or p.case.reduce != "sum":
        return
    a, b = p.matrix.in_scipy.asformat(p.case.format), p.on_host
    product = p.expression(a, a.transpose)
    if b.ndim == 3:
        yield Candidate("scipy", lambda: np.stack([product(matrix) for matrix in b]))
    else:
        yield Candidate("scipy", partial(product, b))
