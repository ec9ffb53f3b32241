"""Unchanged scikit-learn and SciPy code on an accelerated matrix, beside the plain one.

python examples/scikit_learn.py [counts.npz]
"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.exceptions import ConvergenceWarning

from pysparsemm.scipy import accelerate, aslinearoperator


def truncated_svd(a: Any) -> np.ndarray:
    return TruncatedSVD(50, random_state=0).fit(a).singular_values_


def nmf(a: Any) -> np.ndarray:
    return NMF(20, max_iter=20, random_state=0).fit(a).reconstruction_err_


def svds(a: Any) -> np.ndarray:
    return scipy.sparse.linalg.svds(a, 10, return_singular_vectors=False, random_state=0)


def timed(fit: Callable[[Any], np.ndarray], a: Any) -> tuple[np.ndarray, float]:
    start = time.perf_counter()
    return fit(a), time.perf_counter() - start


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    if len(sys.argv) > 1:
        counts = scipy.sparse.load_npz(sys.argv[1]).astype(np.float64)
    else:
        counts = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.1, (1500, 1000)) * 1.0)
    for fit, wrap in [(truncated_svd, accelerate), (nmf, accelerate), (svds, aslinearoperator)]:
        expected, plain = timed(fit, counts)
        result, ours = timed(fit, wrap(counts))
        np.testing.assert_allclose(result, expected, rtol=1e-6)
        print(f"{fit.__name__:<14} SciPy {plain:6.2f} s, pysparsemm {ours:6.2f} s, same answer")


if __name__ == "__main__":
    main()
