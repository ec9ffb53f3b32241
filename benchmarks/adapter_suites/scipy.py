"""Whole fits on a plain and an accelerated matrix, and the time in the products inside them."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from sklearn.decomposition import NMF, TruncatedSVD

from adapter_suites import Row
from pysparsemm.scipy import Accelerated, Operator, accelerate, aslinearoperator
from timing import wait_for_idle_threads

TARGETS = {"products": 3}
ROUNDS, COMPONENTS = 2, 50
HOOKS = ("_matmul_vector", "_matmul_multivector")


def truncated_svd(a: Any) -> np.ndarray:
    return TruncatedSVD(COMPONENTS, random_state=0).fit(a).singular_values_


def nmf(a: Any) -> np.ndarray:
    return NMF(COMPONENTS, max_iter=5, random_state=0).fit(a).reconstruction_err_


def svds(a: Any) -> np.ndarray:
    return scipy.sparse.linalg.svds(a, 10, return_singular_vectors=False, random_state=0)


def run(fit: Callable[[], np.ndarray], products: list[tuple[type, str]]) -> tuple[Any, ...]:
    """The answer, the seconds in the methods `products`, and the seconds in all."""
    spent = []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for kind, name in products:
            patches.enter_context(mock.patch.object(kind, name, timed(getattr(kind, name))))
        wait_for_idle_threads()
        start = time.perf_counter()
        return fit(), sum(spent), time.perf_counter() - start


def compare(fit: Callable[[Any], np.ndarray], a: Any, device: str) -> Iterator[Row]:
    plain = [(kind, name) for kind in (type(a), type(a.T)) for name in HOOKS]
    if fit is svds:
        products = [(Operator, name) for name in ("_matmat", "_rmatmat")]
        ours = lambda: fit(aslinearoperator(a, device=device)), products
    else:
        ours = lambda: fit(accelerate(a)), [(Accelerated, name) for name in HOOKS]
    rounds = [(run(*ours), run(lambda: fit(a), plain)) for _ in range(ROUNDS)]
    tolerance = 1e-3 if a.dtype == np.float32 else 1e-8
    np.testing.assert_allclose(rounds[0][0][0], rounds[0][1][0], rtol=tolerance)
    best = np.min([[mine[1:], theirs[1:]] for mine, theirs in rounds], axis=0)
    prefix, case = "operator " * (fit is svds), f"{fit.__name__} {a.dtype}"
    yield prefix + "products", case, *best[:, 0]
    yield prefix + "fit", case, *best[:, 1]


def measure(a: Any, device: str) -> Iterator[Row]:
    for dtype in (np.float32, np.float64):
        for fit in (truncated_svd, nmf, svds):
            yield from compare(fit, a.astype(dtype), device)
