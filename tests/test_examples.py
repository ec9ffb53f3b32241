"""The adapters' examples run, where their libraries are installed. Each checks its own result."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return subprocess.check_output(command, env=environment, text=True)


def test_scikit_learn():
    pytest.importorskip("sklearn")
    assert run("scikit_learn.py").count("same answer") == 3


def test_graph_network(device):
    torch = pytest.importorskip("torch")
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch built for CUDA")
    first, _, verdict = run("graph_network.py", device).splitlines()
    accuracy, within, across = (float(word[:4]) for word in first.split() if "." in word)
    assert accuracy > 0.9
    assert within > across
    assert verdict == "identical weights after two runs"


@pytest.mark.native_heap
def test_dask_cluster():
    pytest.importorskip("distributed")
    assert run("dask_cluster.py") == "1200 MB of matrix on 2 workers of 400 MB\n"


@pytest.mark.gpu
def test_exchange():
    pytest.importorskip("cupy")
    pytest.importorskip("jax")
    assert run("exchange.py") == "[[93.0, 93.0], [93.0, 93.0]]\n"
