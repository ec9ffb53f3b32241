"""Multiplies a sparse matrix by a dense one on each device, and compares with SciPy.

python examples/quickstart.py [matrix.mtx | matrix.npz]
"""

import argparse
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

import pysparsemm as psm

WIDTH = 64


def load(path: Path | None) -> scipy.sparse.csr_array:
    if path is None:
        rng = np.random.default_rng(0)
        positions = rng.integers(20_000, size=(2, 1_000_000), dtype=np.int32)
        return scipy.sparse.csr_array((rng.random(1_000_000, np.float32), tuple(positions)))
    read = scipy.sparse.load_npz if path.suffix == ".npz" else scipy.io.mmread
    a = scipy.sparse.csr_array(read(path))
    return a.astype(np.complex64 if a.dtype.kind == "c" else np.float32)


def milliseconds(product: Callable[[], object], device: str) -> float:
    def run() -> None:
        product()
        psm.synchronize(device)  # GPU work is only queued.

    return 1000 * min(timeit.repeat(run, number=1, repeat=10))


def multiply_on(device: str, a: scipy.sparse.csr_array, b: np.ndarray) -> tuple[np.ndarray, float]:
    # Prepare the matrix once, and keep the operands on the device between products.
    matrix = psm.SparseMatrix(a, device=device)
    x = psm.asarray(b, device=device)
    return psm.asnumpy(matrix @ x), milliseconds(lambda: matrix @ x, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrix", nargs="?", type=Path, help="by default a random matrix")
    path = parser.parse_args().matrix
    if path and not path.is_file():
        parser.error(f"no such file: {path}")
    a = load(path)
    b = np.random.default_rng(1).random((a.shape[1], WIDTH), np.float32)
    exact = a @ b.astype(np.float64)
    allowed = 1e-5 * (abs(a) @ b)

    print(f"{a.shape[0]:,} x {a.shape[1]:,} with {a.nnz:,} entries, times {WIDTH} columns")
    baseline = milliseconds(lambda: a @ b, "cpu")
    print(f"{'SciPy':<18}{baseline:9.3f} ms")
    for device in psm.devices():
        result, time = multiply_on(device, a, b)
        if not (abs(result - exact) <= allowed).all():
            raise SystemExit(f"the result on {device} differs from the one in float64")
        print(f"pysparsemm {device:<7}{time:9.3f} ms {baseline / time:7.1f}x SciPy, result correct")


if __name__ == "__main__":
    main()
