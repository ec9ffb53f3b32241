"""CuPy's sparse matrices, in whole calls. Results keep their order, which spares a copy."""

from collections.abc import Iterator
from functools import partial

import cupy
from cupyx.scipy.sparse import csr_matrix

from problem import Candidate, Problem
from startup import new_process

STARTUP = """
import cupy, cupyx.scipy.sparse
a = cupyx.scipy.sparse.csr_matrix(tuple(map(cupy.asarray, (values, indices, indptr))), shape)
result = (a @ cupy.asarray(b)).get()
"""


def version() -> str:
    return str(cupy.__version__)


def candidates(p: Problem) -> Iterator[Candidate]:
    if p.case.op == "sddmm" or p.case.reduce != "sum":
        return
    if p.mode == "startup":
        yield Candidate("cupy", new_process(p, STARTUP))
        return
    if p.mode == "one-shot":
        host, b = p.matrix.in_scipy, p.on_host
        yield Candidate("cupy", lambda: (csr_matrix(host) @ cupy.asarray(b)).get(order="A"))
        return
    a = csr_matrix(tuple(map(cupy.from_dlpack, p.matrix.csr[::-1])), shape=p.matrix.pattern.shape)
    product = p.expression(a, a.transpose)
    if p.mode == "numpy":
        b = p.on_host
        yield Candidate("cupy", lambda: product(cupy.asarray(b)).get(order="A"))
    else:
        yield Candidate("cupy", partial(product, cupy.from_dlpack(p.dense)))
