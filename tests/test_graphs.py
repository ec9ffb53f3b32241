"""CUDA graphs of each GPU kernel, with the scratch memory and first-use work that it needs."""

import gc

import pytest

import pysparsemm as psm
from structures import structure

pytestmark = pytest.mark.gpu

# Stacks, tiles with partial results, and cut rows.
NAMES = ["blocks", "dense_wide", "giant_row_of_repeats"]


def capture(torch, work):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, stream=stream), psm.stream(stream):
        return graph, work()


def matrix(entries):
    indices = entries.rows, entries.columns
    return psm.SparseMatrix.from_coo(indices, entries.values, entries.shape, device="cuda")


def check(result, entries, b):
    psm.synchronize()
    entries.times(b[:, :2].cpu().numpy()).check(psm.asnumpy(result)[:, :2])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_first_product_may_be_captured(torch, name, transposed):
    entries = structure(name).T if transposed else structure(name)
    a = matrix(structure(name)).T if transposed else matrix(entries)
    b = torch.randn(entries.shape[1], 127, device="cuda")
    graph, result = capture(torch, lambda: a @ b)
    check(a @ b, entries, b)  # Nothing that only the graph computes has been kept.
    for _ in range(2):
        b.normal_()
        graph.replay()
        check(result, entries, b)


@pytest.mark.parametrize("name", NAMES)
def test_each_replay_takes_new_values(torch, name):
    entries = structure(name)
    a = matrix(entries)
    b, values = (torch.randn(*size, device="cuda") for size in [(a.shape[1], 128), [a.nnz]])
    graph, (weighted, result) = capture(torch, lambda: (w := a.with_values(values), w @ b))
    for _ in range(2):
        values.normal_()
        graph.replay()
        now = entries.with_values(values.cpu().numpy())
        check(result, now, b)
        check(weighted @ b, now, b)


def test_a_graph_keeps_its_matrix(torch):
    entries = structure("dense_wide")
    matrices = [matrix(entries)]
    b = torch.randn(entries.shape[1], 128, device="cuda")
    graph, result = capture(torch, lambda: matrices.pop() @ b)
    gc.collect()
    psm.trim_memory()
    graph.replay()
    check(result, entries, b)


def test_a_call_that_needs_the_host_is_refused(torch):
    entries = structure("small")
    a, b = matrix(entries), torch.randn(entries.shape[1], 8, device="cuda")
    on_host = b.cpu().numpy()

    def work():
        with pytest.raises(RuntimeError, match="captured in a CUDA graph"):
            a @ on_host
        return a @ b

    graph, result = capture(torch, work)
    graph.replay()
    check(result, entries, b)
