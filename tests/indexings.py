"""What the index operations should give."""

import numpy as np

from reference import Expected, widen

NAMES = ["select", "add", "copy", "fill"]


def expect(name, x, axis, index, source=None, alpha=1):
    dtype = np.dtype(x.dtype.name)
    value = widen(x, dtype)
    magnitude = np.zeros(x.shape)
    slices = np.moveaxis(value, axis, 0)
    if name == "select":
        value = value.take(index, axis)
        return Expected(value, np.zeros(value.shape), dtype)
    if name == "fill":
        slices[index] = source
        return Expected(value, magnitude, dtype)
    terms = np.moveaxis(widen(source.astype(dtype), dtype), axis, 0)
    if name == "copy":
        targets, last = np.unique(index[::-1].astype(int) % len(slices), return_index=True)
        slices[targets] = terms[::-1][last]
        return Expected(value, magnitude, dtype)
    terms = terms * widen(alpha, dtype)
    magnitude += abs(value)
    np.add.at(np.moveaxis(magnitude, axis, 0), index, abs(terms))
    # NumPy adds in one chain, which in float64 can be further off than what is tested.
    sums = slices.astype(np.promote_types(dtype, np.longdouble)) if dtype.char in "dD" else slices
    np.add.at(sums, index, terms.astype(sums.dtype, copy=False))
    slices[...] = sums
    return Expected(value, magnitude, dtype)


def with_length(shape, axis, length):
    shape = list(shape)
    shape[axis] = length
    return shape


def skewed(rng, length, count):
    """Half of the indices are one and the same."""
    index = (rng.random(count) ** 4 * length).astype(np.int64)
    return np.where(rng.random(count) < 0.5, length // 3, index)
