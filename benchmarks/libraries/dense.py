"""The same matrix stored dense: cuBLAS without TF32, or NumPy's OpenBLAS and PyTorch's MKL."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from problem import Candidate, Problem, to_numpy


def version() -> str:
    return f"numpy {np.__version__}, torch {torch.__version__}"


def candidates(p: Problem) -> Iterator[Candidate]:
    a = p.matrix.in_torch.to_dense()
    yield Candidate("dense/torch", partial(torch.mm, a, p.dense, out=p.out), p.out)
    if not p.on_gpu:
        call = partial(np.matmul, to_numpy(a), p.on_host, out=to_numpy(p.out))
        yield Candidate("dense/numpy", call, p.out)
