"""Multiplies by a matrix that is larger than the memory of the whole cluster.

Each block is made where it is needed and dropped after its product. Real blocks would come from
`scipy.sparse.load_npz`.
"""

import dask
import dask.array as da
import numpy as np
import scipy.sparse
from distributed import Client, LocalCluster

from pysparsemm.dask import spmm

WORKERS, MEMORY_LIMIT = 2, 400_000_000
BLOCKS, ROWS, COLUMNS, PER_ROW = 50, 1000, 20_000, 2000


def load_block(index: int) -> scipy.sparse.csr_array:
    rng = np.random.default_rng(index)
    indptr = np.arange(ROWS + 1, dtype=np.int32) * PER_ROW
    indices = rng.integers(COLUMNS, size=ROWS * PER_ROW, dtype=np.int32)
    return scipy.sparse.csr_array((rng.random(len(indices)), indices, indptr), (ROWS, COLUMNS))


def main() -> None:
    like = scipy.sparse.csr_array((0, 0))
    loads = map(dask.delayed(load_block), range(BLOCKS))
    blocks = [da.from_delayed(load, (ROWS, COLUMNS), meta=like) for load in loads]
    b = np.random.default_rng(0).random((COLUMNS, 8))
    product = spmm(da.concatenate(blocks), b)

    limits = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT}
    with LocalCluster(dashboard_address="127.0.0.1:0", **limits) as cluster, Client(cluster):
        result = product.compute()

    last = load_block(BLOCKS - 1)
    np.testing.assert_allclose(result[-ROWS:], last @ b)
    size = BLOCKS * (last.data.nbytes + last.indices.nbytes)
    print(f"{size / 1e6:.0f} MB of matrix on {WORKERS} workers of {MEMORY_LIMIT / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
