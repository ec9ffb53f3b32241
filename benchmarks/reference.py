"""The float64 result that every timed result is checked against."""

from collections.abc import Iterator

import torch
from torch import Tensor

from problem import Problem

# Of the largest element. Loose enough for peers that add a long row in one chain.
TOLERANCE = {
    torch.float16: 1e-2,
    torch.bfloat16: 5e-2,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
}
TIGHT_TOLERANCE = 1e-11


def chunks(count: int, width: int, on_gpu: bool) -> Iterator[slice]:
    """Slices whose temporaries stay in a CPU's cache, or are a small part of a GPU's memory."""
    step = max(1, (2**26 if on_gpu else 2**18) // width)
    return (slice(start, start + step) for start in range(0, count, step))


def reduce_rows(p: Problem, rows: Tensor, columns: Tensor, values: Tensor, b: Tensor) -> Tensor:
    if p.case.reduce in ("sum", "mean"):
        indptr = torch.searchsorted(rows, torch.arange(p.m + 1, device=p.device))
        a = torch.sparse_csr_tensor(indptr, columns, values, (p.m, p.k), check_invariants=False)
        return a @ b if p.case.reduce == "sum" else a @ b / indptr.diff().clamp(min=1)[:, None]
    start = -torch.inf if p.case.reduce == "max" else torch.inf
    result = b.new_full((p.m, p.case.n), start)
    for part in chunks(len(rows), p.case.n, p.on_gpu):
        terms = values[part, None] * b[columns[part]]
        result.scatter_reduce_(0, rows[part, None].expand_as(terms), terms, "a" + p.case.reduce)
    return result.masked_fill_(result == start, 0)


class Reference:
    def __init__(self, p: Problem) -> None:
        wide = torch.complex128 if p.matrix.dtype.is_complex else torch.float64
        rows, columns = p.matrix.pattern.rows.long(), p.matrix.pattern.indices.long()
        self.tolerance = TOLERANCE.get(p.matrix.dtype, TIGHT_TOLERANCE)
        self.result = torch.empty_like(p.out, dtype=wide)
        if p.case.op == "sddmm":
            for part in chunks(len(rows), p.case.n, p.on_gpu):
                x, y = p.x[rows[part]].to(wide), p.dense[columns[part]].to(wide)
                self.result[part] = (x * y).sum(1)
        else:
            values = p.matrix.values.to(wide)
            if p.transposed:
                order = torch.argsort(columns, stable=True)
                rows, columns, values = columns[order], rows[order], values[order]
            for b, c in p.plain_products(self.result):
                c.copy_(reduce_rows(p, rows, columns, values, b.to(wide).contiguous()))
        width = self.result[0].numel()
        self.parts = list(chunks(len(self.result), width, p.on_gpu))
        self.largest = max(float(self.result[part].abs().max()) for part in self.parts)

    def check(self, result: Tensor) -> None:
        if result.shape != self.result.shape:
            raise ValueError(f"wrong shape {tuple(result.shape)}")
        result = result.to(self.result.device)
        for part in self.parts:
            error = float((self.result[part] - result[part]).abs().max())
            if not error <= self.tolerance * self.largest:
                raise ValueError(f"wrong result: off by {error:.2g} in {self.largest:.2g}")
