"""Reductions and index operations, as each library's users write them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import pysparsemm as psm
from cases import OURS
from dense_calls import DenseProblem, array_library, as_ours
from problem import empty, laid_out, random, widened

Shape = tuple[int, ...]
MIN_FLOOR_BYTES = 32_000_000  # Below this, the caches and the call itself set the time.
SKEW = 8  # Uniform numbers to this power put a fifth of the indices on one of a million targets.


def reduction(
    device: torch.device,
    dtype: torch.dtype,
    name: str,
    shape: Shape,
    axis: Any,
    layout: str = "plain",
    interface: str = "own",
) -> DenseProblem:
    x = random(shape, dtype, device)
    x = laid_out(x.div_(1000).add_(1) if name == "prod" else x, layout)
    in_torch = getattr(torch, "a" + name if name in ("max", "min") else name)
    dim = () if axis is None else axis
    calls = {
        OURS: partial(getattr(psm, name), as_ours(x, interface), axis),
        "torch": partial(in_torch, x, dim),
    }
    if dtype != torch.bfloat16:
        peer, _, wrap = array_library(device)
        calls[peer] = partial(getattr(wrap(x), name), axis)
    if axis is None:
        calls["torch/all"] = getattr(x, name)
    moved = x.nbytes + in_torch(x, dim).nbytes
    return DenseProblem(calls, in_torch(widened(x), dim), moved if moved >= MIN_FLOOR_BYTES else 0)


def deterministically(call: Callable[[], Tensor]) -> Tensor:
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def indexing(
    device: torch.device,
    dtype: torch.dtype,
    name: str,
    shape: Shape,
    axis: int,
    count: int,
    skewed: bool,
    layout: str = "plain",
    interface: str = "own",
) -> DenseProblem:
    """In place. Peers' "select" may also allocate its result, which some do faster."""
    x, index = laid_out(random(shape, dtype, device), layout), empty([count], torch.int64, device)
    index.copy_(
        torch.rand(count, dtype=torch.double, device=device) ** (SKEW if skewed else 1)
        * shape[axis]
    )
    slices = random((*shape[:axis], count, *shape[axis + 1 :]), dtype, device)
    if name == "copy":  # Repeats get equal slices, since the peers let any of them win.
        torch.index_select(random(shape, dtype, device), axis, index, out=slices)
    peer, module, wrap = array_library(device)
    table, places, given = map(wrap, (x, index, slices))
    where = (*[slice(None)] * axis, places) if axis else places
    own = partial(as_ours, interface=interface)
    ours = partial(getattr(psm, f"index_{name}"), own(x), axis, own(index))

    if name == "select":
        calls = {
            OURS: partial(ours, out=own(slices)),
            "torch": partial(torch.index_select, x, axis, index),
            "torch/out": partial(torch.index_select, x, axis, index, out=slices),
            peer: partial(table.take, places, axis),
            f"{peer}/out": partial(table.take, places, axis, given),
        }
        return DenseProblem(calls, x.index_select(axis, index), reset=partial(slices.fill_, 77))

    source, start = 3 if name == "fill" else slices, x.clone()
    given = source if name == "fill" else given
    in_torch = partial(getattr(x, f"index_{name}_"), axis, index, source)
    calls = {
        OURS: partial(ours, source if name == "fill" else own(slices), out=own(x)),
        "torch": in_torch,
        "torch-deterministic": partial(deterministically, in_torch),
        peer: partial(module.add.at, table, where, given)
        if name == "add"
        else partial(table.__setitem__, where, given),
    }
    wide = source if name == "fill" else widened(source)
    expected = getattr(widened(x), f"index_{name}")(axis, index, wide)
    return DenseProblem(calls, expected, out=x, reset=partial(x.copy_, start))
