"""What the reductions should give."""

import numpy as np

from reference import BFLOAT16, Expected, is_exact, random_array

NAMES = ["sum", "prod", "mean", "min", "max"]


def expect(name, x, axis, keepdims=False, dtype=None):
    function = getattr(np, name)
    options = {} if dtype is None else {"dtype": dtype}
    dtype = dtype or (x.dtype if x.dtype == BFLOAT16 else function(np.ones(1, x.dtype.name)).dtype)
    if is_exact(dtype):
        value = np.asarray(function(x, axis, keepdims=keepdims, **options))
        return Expected(value, value, dtype)
    wide = x.astype(dtype).astype(np.complex128 if dtype.kind == "c" else np.float64)
    value = np.asarray(function(wide, axis, keepdims=keepdims))
    if name == "prod":  # The roundings of a product add up, however it is grouped.
        magnitude = abs(value) * (1 + x.size / max(value.size, 1) / 30)
    else:
        magnitude = (np.mean if name == "mean" else np.sum)(abs(wide), axis, keepdims=keepdims)
    return Expected(value, np.where(name in ("min", "max"), 0, magnitude), dtype)


def terms_for(name, rng, shape, dtype):
    """Factors are odd integers or have magnitude 1, so that a product stays informative."""
    x = random_array(rng, shape, dtype)
    if name != "prod":
        return np.asarray(x)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.999)
    return np.asarray(x | 1 if is_exact(dtype) else np.sign(x + (x == 0)), dtype)


def is_defined(name, dtype):
    return dtype.kind != "c" or name not in ("min", "max")
