"""Cases of the dense products, the reductions and the index operations."""

import math

import numpy as np

import contractions
import indexings
import pysparsemm as psm
import reductions
from differential.calls import check
from reference import adjoint, is_exact
from strategies import scalar_choices

KINDS = "biufc"


def rank(dtype):
    return KINDS.index({"u": "i", "V": "f"}.get(dtype.kind, dtype.kind))


def contraction(case, numpys, labels):
    """NumPy's own product, unless its BLAS might skip a zero that meets an infinity."""
    if case.special:
        return lambda a, b: np.einsum(a, labels[0], b, labels[1], labels[2])
    return numpys


def matmul(case):
    batch = case.pick([0, 0, 0, 1, 1, 2])
    while True:
        *members, m, k, n = case.shape(batch + 3, min(case.scale**1.3, 30 * case.scale))
        if math.prod(members) * (m * k + k * n + m * n) <= 3 * case.scale:
            break
    shapes, labels = [], []
    for matrix, kept in [((m, k), (0, 1)), ((k, n), (1, 2))]:
        axes = [1 if case.chance(0.2) else length for length in members]
        vector = case.chance(0.1)
        shapes.append((k,) if vector else (*axes[case.pick([0, 0, 0, 1]) :], *matrix))
        labels.append([1] if vector else [..., *kept])
    labels.append([..., *(label for label in (0, 2) if label in labels[0] + labels[1])])
    a, b = case.operands(shapes)
    expected = contractions.expect(contraction(case, np.matmul, labels), a, b)
    options = {"adjoint_a": case.chance(0.3), "adjoint_b": case.chance(0.3)}
    a, b = (adjoint(x) if flag else x for x, flag in zip((a, b), options.values(), strict=True))
    check(case, psm.matmul, {"a": a, "b": b}, expected, scales=True, **options)


def tensordot(case):
    counts = case.rng.integers(4, size=3)
    while True:
        lengths = np.array(case.shape(counts.sum(), case.scale * 10), int)
        left, shared, right = groups = np.split(np.arange(counts.sum()), counts.cumsum()[:2])
        m, k, n = (np.maximum(lengths[group], 1).prod() for group in groups)
        if m * k + k * n + m * n <= 3 * case.scale:
            break
    labels = [case.rng.permutation(np.append(kept, shared)).tolist() for kept in (left, right)]
    a, b = case.operands([tuple(lengths[own].tolist()) for own in labels])
    axes = [[own.index(s) - case.pick([0, len(own)]) for s in shared] for own in labels]
    labels.append([label for label in labels[0] + labels[1] if label not in shared])
    product = contraction(case, lambda a, b: np.tensordot(a, b, axes), labels)
    expected = contractions.expect(product, a, b)
    check(case, psm.tensordot, {"a": a, "b": b}, expected, axes=axes)


def reduction(case):
    name = case.pick(reductions.NAMES)
    dtype = case.dtype(lambda dtype: reductions.is_defined(name, dtype))
    shape = case.shape(case.pick([0, 1, 2, 2, 2, 3, 3, 4, 6]))
    if name in ("min", "max", "mean"):  # Of nothing, these raise or warn.
        shape = tuple(max(length, 1) for length in shape)
    x = case.repeating(case.spiced(reductions.terms_for(name, case.rng, shape, dtype)))
    axes = [axis - case.pick([0, x.ndim]) for axis in range(x.ndim) if case.chance(0.5)]
    options = {"axis": case.pick([tuple(axes), tuple(axes), *axes[:1] * 2, None])}
    options["keepdims"] = case.chance(0.3)
    if name not in ("min", "max") and case.chance(0.2):
        # Other casts are undefined, or overflow on the way.
        options["dtype"] = case.dtype(
            lambda wanted: is_exact(wanted) if is_exact(dtype) else rank(wanted) >= rank(dtype)
        )
        if name == "mean" and options["dtype"] == np.uint64 and dtype.kind == "i":
            del options["dtype"]  # A wrapped sum can round to 2^64, which NumPy has no cast for.
    expected = reductions.expect(name, x, **options)
    case.notes.append(name)
    check(case, getattr(psm, name), {"x": x}, expected, **options)


def indexing(case):
    name, dtype = case.pick(indexings.NAMES), case.dtype()
    shape = case.shape(case.pick([1, 2, 2, 2, 3, 4]))
    axis = int(case.rng.integers(-len(shape), len(shape)))
    length = shape[axis]
    most = 2 * case.scale * max(length, 1) // np.maximum(shape, 1).prod()
    count = length and case.pick([case.length(most), case.near(most * case.rng.random())])
    index = case.rng.integers(case.pick([0, -length]), max(length, 1), count)
    index = case.pick([index, index, np.sort(index), indexings.skewed(case.rng, length, count)])
    index = case.repeating(index.astype(case.index_type(index.min(initial=0), length)))
    operands, options = {"x": case.operand(shape, dtype), "index": index}, {}
    scalar = case.pick(scalar_choices(dtype))
    if name in ("add", "copy"):
        other = dtype if case.chance(0.8) else case.dtype(lambda t: rank(t) <= rank(dtype))
        sliced = tuple(indexings.with_length(shape, axis, count))
        source = case.operand(sliced, other)
        # Large integers would overflow a 16-bit float.
        operands["source"] = source % 100 if rank(dtype) > rank(other) == 1 else source
    if name in ("add", "fill"):
        options["alpha" if name == "add" else "value"] = scalar
    source = operands.get("source", scalar)
    expected = indexings.expect(name, operands["x"], axis, index, source, scalar)
    function = getattr(psm, f"index_{name}")
    case.notes.append(name)
    in_place = None if name == "select" else "x"
    check(case, function, operands, expected, in_place=in_place, axis=axis, **options)
