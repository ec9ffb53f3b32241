"""Sparsity patterns, generated on the device that will use them or read from a file."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import scipy.io
import scipy.sparse
import torch
from torch import Tensor


@dataclass(frozen=True)
class Pattern:
    """CSR structure with 32-bit indices and no duplicates, sorted unless it is `unsorted`."""

    indptr: Tensor
    indices: Tensor
    shape: tuple[int, int]

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.indptr.diff().long()).int()


def from_keys(keys: Tensor, m: int, k: int) -> Pattern:
    """The pattern with entries at these row-major positions."""
    keys = torch.unique(keys)
    indptr = torch.searchsorted(keys, torch.arange(m + 1) * k)
    return Pattern(indptr.int(), (keys % k).int(), (m, k))


def uniform(m: int, k: int, percent: int) -> Pattern:
    return from_keys((torch.rand(m * k) < percent / 100).nonzero()[:, 0], m, k)


def scatter(rows: Tensor, per_row: int, k: int) -> Tensor:
    """Positions of `per_row` uniformly random entries in each of `rows`."""
    return (rows[:, None] * k + torch.randint(k, (len(rows), per_row))).flatten()


def per_row(m: int, k: int, entries: int) -> Pattern:
    return from_keys(scatter(torch.arange(m), entries, k), m, k)


def scattered(scale: int) -> Pattern:
    return per_row(2**scale, 2**scale, 16)


def zipf(m: int, k: int, entries: int) -> Pattern:
    """Words in documents: a column's frequency falls as the inverse of its number."""
    columns = (k ** torch.rand(m, entries, dtype=torch.float64)).long() - 1
    return from_keys((torch.arange(m)[:, None] * k + columns).flatten(), m, k)


def banded(m: int, width: int) -> Pattern:
    rows = torch.arange(m)[:, None]
    columns = (rows + torch.arange(width) - width // 2).clamp(0, m - 1)
    return from_keys((rows * m + columns).flatten(), m, m)


def blocks(count: int, side: int) -> Pattern:
    """Full blocks along the diagonal."""
    m = count * side
    rows = torch.arange(m)[:, None]
    return from_keys((rows * m + rows // side * side + torch.arange(side)).flatten(), m, m)


def arrow(m: int) -> Pattern:
    """The diagonal, the first row and the first column."""
    line = torch.arange(m)
    return from_keys(torch.cat([line, line * m, line * (m + 1)]), m, m)


def unsorted(a: Pattern) -> Pattern:
    order = torch.argsort(a.rows + torch.rand(a.nnz, dtype=torch.float64))
    return Pattern(a.indptr, a.indices[order], a.shape)


def giant_row(scale: int) -> Pattern:
    """One full row holds half of all entries."""
    k = 2**scale
    m = k // 8
    full = (m // 3) * k + torch.arange(k)
    return from_keys(torch.cat([scatter(torch.arange(m), 8, k), full]), m, k)


def mostly_empty(scale: int) -> Pattern:
    """99% of the rows are empty."""
    m = 2**scale
    return from_keys(scatter(torch.randperm(m)[: m // 100], 64, m), m, m)


def rmat(scale: int) -> Pattern:
    """R-MAT (0.57, 0.19, 0.19, 0.05) with 16 edges per vertex and shuffled labels."""
    m = 2**scale
    rows = columns = torch.zeros(16 * m, dtype=torch.int64)
    for _ in range(scale):
        draw = torch.rand(16 * m)
        rows = 2 * rows + (draw >= 0.76)
        columns = 2 * columns + (((draw >= 0.57) & (draw < 0.76)) | (draw >= 0.95))
    labels = torch.randperm(m)
    return from_keys(labels[rows] * m + labels[columns], m, m)


def communities(m: int, edges: int) -> Pattern:
    """50 communities holding 80% of the edges, with log-normal degrees and shuffled labels."""
    count = 50
    size = m // count
    # Community c owns [c, c + 1) of this scale, and each vertex a part in step with its degree.
    weights = torch.randn(count, size, dtype=torch.float64).exp().cumsum(1)
    scale = (weights / weights[:, -1:] + torch.arange(count)[:, None]).flatten()
    labels = torch.randperm(m)

    def member(community: Tensor) -> Tensor:
        draw = community + torch.rand(len(community), dtype=torch.float64)
        return labels[torch.searchsorted(scale, draw).clamp(max=count * size - 1)]

    def distinct_edges(wanted: int, inside: bool) -> Tensor:
        source = torch.randint(count, (wanted * 3 // 2,))  # Spare draws make up for repeats.
        target = source if inside else (source + torch.randint(1, count, source.shape)) % count
        keys = torch.unique(member(source) * m + member(target))
        return keys[torch.randperm(len(keys))[:wanted]]

    parts = [distinct_edges(edges * 4 // 5, True), distinct_edges(edges // 5, False)]
    return from_keys(torch.cat(parts), m, m)


def stencil(side: int, block: int = 1) -> Pattern:
    """The 27-point stencil on a cube, each entry a dense block."""
    m = side**3 * block
    grid = torch.arange(side**3).view(side, side, side) * block
    inside = (torch.arange(block)[:, None] * m + torch.arange(block)).flatten()
    shifts = [(slice(1, None), slice(-1)), (slice(None), slice(None)), (slice(-1), slice(1, None))]
    corners = [
        (grid[x[0], y[0], z[0]] * m + grid[x[1], y[1], z[1]]).flatten()
        for x, y, z in itertools.product(shifts, repeat=3)
    ]
    return from_keys((torch.cat(corners)[:, None] + inside).flatten(), m, m)


GENERATORS: dict[str, Callable[..., Pattern]] = {
    generator.__name__: generator
    for generator in (
        *(uniform, per_row, scattered, zipf, giant_row, mostly_empty, rmat, communities),
        *(banded, blocks, arrow, stencil),
    )
}


def generate(name: str, device: str) -> Pattern:
    """A name is a generator and its arguments: "uniform-1000-1000-20" or "unsorted-rmat-18"."""
    generator, *arguments = name.split("-")
    torch.manual_seed(0)
    with torch.device(device):
        if generator == "unsorted":
            return unsorted(generate("-".join(arguments), device))
        return GENERATORS[generator](*map(int, arguments))


def read(path: Path, device: str) -> Pattern:
    load = scipy.sparse.load_npz if path.suffix == ".npz" else scipy.io.mmread
    a = scipy.sparse.csr_array(load(path))
    a.sum_duplicates()
    indptr, indices = (torch.from_numpy(x).int().to(device) for x in (a.indptr, a.indices))
    return Pattern(indptr, indices, (int(a.shape[0]), int(a.shape[1])))
