"""PyTorch's sparse CSR tensors, through each of its routines that can do the job."""

from collections.abc import Iterator
from functools import partial

import torch

from problem import Candidate, Problem, in_turn
from startup import new_process

STARTUP = """
import torch
a = torch.sparse_csr_tensor(*map(torch.from_numpy, (indptr, indices, values)), shape).cuda()
result = (a @ torch.from_numpy(b).cuda()).cpu().numpy()
"""


def version() -> str:
    return str(torch.__version__)


def reduction(p: Problem) -> Candidate:
    a, b, reduce = p.matrix.in_torch, p.dense, p.case.reduce
    if not p.on_gpu:
        return Candidate("torch/reduce", partial(torch.sparse.mm, a, b, reduce))
    # sparse.mm reduces only on the CPU, so these are what GPU users write.
    indptr, indices, values = p.matrix.csr
    lengths = indptr.diff()[:, None]
    if reduce == "mean":
        divisor = lengths.clamp(min=1)
        return Candidate("torch", lambda: (a @ b).div_(divisor))
    offsets, unused = indptr.long(), lengths == 0

    def gather_and_reduce() -> torch.Tensor:
        terms = b.index_select(0, indices).mul_(values[:, None])
        rows = torch.segment_reduce(terms, reduce, offsets=offsets, unsafe=True)
        return rows.masked_fill_(unused, 0)

    return Candidate("torch/segment", gather_and_reduce)


def prepared(p: Problem) -> Iterator[Candidate]:
    a, out = p.matrix.in_torch, p.out_like_dense
    if p.dense.ndim == 2 and p.case.op == "a@b" and p.matrix.dtype.is_floating_point:
        yield reduction(p)  # PyTorch's own kernel, where addmm goes to MKL.
    if p.matrix.dtype.itemsize == 2 or not (out.is_floating_point() or out.is_complex()):
        return
    a = a.t() if p.transposed else a
    if p.dense.ndim == 1:
        calls = [partial(torch.addmv, out, a, p.dense, beta=0, out=out)]
    else:
        calls = [partial(torch.addmm, c, a, b, beta=0, out=c) for b, c in p.plain_products(out)]
    yield Candidate("torch", in_turn(calls), out)


def candidates(p: Problem) -> Iterator[Candidate]:
    a = p.matrix.in_torch
    if p.mode == "startup":
        yield Candidate("torch", new_process(p, STARTUP))
    elif p.case.op == "sddmm":
        sample = partial(torch.sparse.sampled_addmm, a, p.x, p.dense.T, beta=0)
        yield Candidate("torch", partial(sample, out=a.clone()) if p.mode == "prepared" else sample)
    elif p.case.reduce != "sum":
        yield reduction(p)
    elif p.mode == "prepared":
        yield from prepared(p)
    elif p.mode == "numpy":
        b, product = p.on_host, p.expression(a, a.t)
        yield Candidate("torch", lambda: product(torch.from_numpy(b).cuda()).cpu().numpy())
    else:
        yield Candidate("torch", partial(p.expression(a, a.t), p.dense))
