"""Hypothesis strategies for small operands of every type and layout."""

import numpy as np
from hypothesis import strategies as st

from reference import ALL_TYPES, BFLOAT16, FORMS, Entries, is_exact, random_array, random_entries


def padded(x):
    """Aligned rows that are further apart than their length."""
    wide = np.zeros((*x.shape[:-1], x.shape[-1] + 16), x.dtype)
    wide[..., : x.shape[-1]] = x
    return wide[..., : x.shape[-1]]


def stepped(x):
    wide = np.zeros([2 * length + 1 for length in x.shape], x.dtype)
    view = wide[(slice(1, None, 2),) * x.ndim]
    view[...] = x
    return view


def shifted(x, offset):
    """A copy that starts `offset` bytes after a multiple of 64."""
    memory = np.zeros(x.nbytes + 64 + offset, np.uint8)
    view = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 64 + offset)
    view[...] = x
    return view


def in_records(x):
    """Strides that are no multiple of the item size."""
    records = np.zeros(x.shape, [("flag", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


def byte_swapped(x):
    return x.copy() if x.dtype == BFLOAT16 else x.astype(x.dtype.newbyteorder())


# Each gives a copy with the same values.
LAYOUTS = {
    "row-major": np.copy,
    "column-major": lambda x: x.copy("F"),
    "padded": padded,
    "stepped": stepped,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "one item off": lambda x: shifted(x, x.itemsize),
    "one byte off": lambda x: shifted(x, 1),
    "in records": in_records,
    "byte-swapped": byte_swapped,
}

types = st.sampled_from(ALL_TYPES)
forms = st.sampled_from(FORMS)
lengths = st.sampled_from([7, 1, 2, 3, 16, 33, 70, 0])
widths = st.sampled_from([8, 1, 2, 3, 5, 16, 17, 32, 40, 67, 130, 0])
rngs = st.integers(0, 2**32).map(np.random.default_rng)
layouts = st.sampled_from(list(LAYOUTS))


@st.composite
def type_pairs(draw, among=ALL_TYPES):
    """The same type twice, at least as often as not."""
    first = draw(st.sampled_from(among))
    return first, draw(st.just(first) | st.sampled_from(among))


@st.composite
def arrays(draw, shape, dtype, special=False):
    rng = draw(rngs)
    x = random_array(rng, shape, dtype)
    if special:
        chosen = rng.random(shape) < draw(st.sampled_from([0.02, 0.2, 0]))
        x[chosen] = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan], chosen.sum())
    return LAYOUTS[draw(layouts)](x)


@st.composite
def matrices(draw, dtype, special=False):
    shape = draw(lengths), draw(lengths)
    a = random_entries(draw(rngs), shape, draw(st.sampled_from([40, 5, 300, 1, 0])))
    index_type = draw(st.sampled_from([np.int32, np.int64]))
    rows, columns = (LAYOUTS[draw(layouts)](x.astype(index_type)) for x in (a.rows, a.columns))
    return Entries(rows, columns, draw(arrays(rows.shape, dtype, special)), shape)


@st.composite
def operands(draw, k, dtype, special=False):
    """A vector, a matrix or a batch of matrices with `k` rows."""
    batch = draw(st.sampled_from([(), None, (3,), (), (2, 1, 2), (0,)]))
    return draw(arrays((k,) if batch is None else (*batch, k, draw(widths)), dtype, special))


def scalar_choices(dtype):
    """Values of alpha and beta that have a meaning for a result of `dtype`."""
    choices = {"b": [], "u": [3], "i": [3, -2], "c": [-0.5, 1 - 2j]}
    return [1, 0, *choices.get(dtype.kind, [-2, 0.75])]


def scalars(dtype):
    return st.sampled_from(scalar_choices(dtype))


def poison(shape, dtype):
    """An output in which an element that was not written shows."""
    return np.full(shape, 77 if is_exact(dtype) else np.nan).astype(dtype)
