"""The random choices that all operations share: sizes, types and values."""

import math

import numpy as np

from reference import ALL_TYPES, KERNEL_TYPES, is_exact, random_array

# Elements or entries of the largest operand, and how often. Only the last two reach threads and
# tiles; the first finds more per second.
SCALES = {300: 0.4, 5000: 0.35, 100_000: 0.2, 1_000_000: 0.05}


class Case:
    def __init__(self, seed, place):
        self.rng, self.place = np.random.default_rng(seed), place
        self.scale = int(self.rng.choice(list(SCALES), p=list(SCALES.values())))
        self.special = self.chance(0.25)
        self.notes = []

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def near(self, length):
        """About `length`; often a round number or its neighbour, and now and then 0."""
        if self.chance(0.02):
            return 0
        if length < 6 or self.chance(0.5):
            return max(round(length), 1)
        unit = self.pick([8, 2 ** round(math.log2(length))])
        return max(round(length / unit), 1) * unit + self.pick([0, 0, 0, -1, 1])

    def length(self, most):
        """Evenly spread over the orders of magnitude."""
        return self.near(max(most, 1) ** self.rng.random())

    def shape(self, ndim, size=None):
        """Of about `size` elements, shared among the axes in any way."""
        size = max((self.scale if size is None else size) * self.rng.uniform(0.1, 1), 1)
        shares = self.rng.dirichlet([self.pick([0.7, 4])] * ndim) if ndim else []
        return tuple(self.near(size**share) for share in shares)

    def dtype(self, allowed=lambda dtype: True):
        among = self.pick(
            [[np.dtype(np.float32)], KERNEL_TYPES, KERNEL_TYPES, ALL_TYPES, ALL_TYPES]
        )
        return self.pick([*filter(allowed, among)] or [*filter(allowed, ALL_TYPES)])

    def dtypes(self, allowed=lambda dtype: True):
        first = self.dtype(allowed)
        return first, first if self.chance(0.7) else self.dtype(allowed)

    def values(self, shape, dtype):
        return self.spiced(np.asarray(random_array(self.rng, shape, dtype)))

    def spiced(self, x):
        """With a few special values, or many."""
        if self.special and x.size and not is_exact(x.dtype):
            count = self.pick([0, 1, 3, x.size // 10])
            specials = self.rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], count)
            x.flat[self.rng.integers(x.size, size=count)] = specials.astype(x.dtype)
        return x

    def repeating(self, x):
        """Now and then, one axis has the stride 0."""
        if x.ndim and x.size and self.chance(0.05):
            return np.broadcast_to(x.take([0], self.rng.integers(x.ndim)), x.shape)
        return x

    def operand(self, shape, dtype):
        return self.repeating(self.values(shape, dtype))

    def operands(self, shapes):
        return [self.operand(*each) for each in zip(shapes, self.dtypes(), strict=True)]

    def index_type(self, lowest, highest):
        def fits(dtype):
            return np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max

        if self.chance(0.8):
            return self.pick([np.dtype(np.int32), np.dtype(np.int64)])
        return self.dtype(lambda dtype: dtype.kind in "iu" and fits(dtype))
