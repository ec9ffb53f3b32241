"""Eigen with OpenMP, compiled for each type on first use and then cached."""

import ctypes
import functools
import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch

from problem import Candidate, Problem, in_turn, memory_order

SOURCE = Path(__file__).with_suffix(".cpp")
SCALARS = {
    torch.float32: "float",
    torch.float64: "double",
    torch.complex64: "std::complex<float>",
    torch.complex128: "std::complex<double>",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
}


@functools.cache
def library(scalar: str) -> ctypes.CDLL:
    """Built for this machine, or for AVX2 where our own kernels are held to that."""
    avx2 = os.environ.get("PYSPARSEMM_ISA") == "avx2"
    command = [
        os.environ.get("CXX", "c++"),
        *("-O3", "-DNDEBUG", "-fopenmp", "-shared", "-fPIC", f"-DSCALAR={scalar}"),
        "-march=haswell" if avx2 else "-march=native",
        "-I" + os.environ.get("EIGEN_INCLUDE", "/usr/include/eigen3"),
    ]
    recipe = repr((command, SOURCE.read_text(), torch.backends.cpu.get_cpu_capability()))
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "pysparsemm")
    path = cache / f"eigen-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.so"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, SOURCE, "-o", partial], check=True, capture_output=True)
        partial.replace(path)
    return ctypes.CDLL(str(path))


def version() -> str:
    return str(library("float").version())


def candidates(p: Problem) -> Iterator[Candidate]:
    if p.matrix.dtype not in SCALARS or p.case.op == "sddmm":
        return
    multiply = library(SCALARS[p.matrix.dtype]).multiply
    a, calls = p.matrix.pattern, []
    for b, c in p.plain_products(p.out_like_dense):
        # The members of struct Product, all 64 bits wide.
        members = [*a.shape, a.nnz, p.case.n, p.transposed, *memory_order(b), memory_order(c)[1]]
        members += [torch.get_num_threads(), *(x.data_ptr() for x in (*p.matrix.csr, b, c))]
        calls.append(functools.partial(multiply, (ctypes.c_int64 * len(members))(*members)))
    yield Candidate("eigen", in_turn(calls), p.out_like_dense)
