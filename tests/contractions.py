"""Dense products in a given place, and what they should give."""

import numpy as np

import pysparsemm as psm
from reference import Expected, is_exact, result_type, widen


def matmul(place, a, b, **options):
    return place.call(psm.matmul, place.put(a), b, **options)


def tensordot(place, a, b, axes, **options):
    return place.call(psm.tensordot, place.put(a), b, axes=axes, **options)


def expect(product, a, b):
    """`product` is NumPy's, and runs in float64 or exact integers."""
    dtype = result_type(a.dtype, b.dtype)
    a, b = widen(a, dtype), widen(b, dtype)
    with np.errstate(invalid="ignore"):
        value = np.asarray(product(a, b))
    if is_exact(dtype):
        return Expected(value, np.zeros_like(value), dtype)
    magnitude = product(*(np.where(np.isfinite(x), abs(x), 0) for x in (a, b)))
    return Expected(value, np.asarray(magnitude), dtype)
