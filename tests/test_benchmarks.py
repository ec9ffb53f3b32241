"""The benchmark command runs, where its own requirements are installed."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.sparse

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "run.py"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the bench extra")
def test_suites_check_and_time_a_matrix_file(tmp_path):
    scipy.sparse.save_npz(tmp_path / "band.npz", scipy.sparse.eye_array(30, 20, format="csr"))
    options = ["--matrices", tmp_path, "--only", "^band", "--n", "32", "--peers", "scipy"]
    command = [sys.executable, SCRIPT, "headline", "adjoint", "sddmm", "preparation", *options]
    child = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert child.returncode == 0, child.stdout + child.stderr
    records = json.loads((tmp_path / "benchmark.json").read_text())["records"]
    assert [record["problems"] for record in records] == [{}] * 4
    assert records[0]["seconds"].keys() == {"pysparsemm", "scipy"}


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the bench extra")
def test_suites_check_and_time_dense_calls(tmp_path):
    command = [sys.executable, SCRIPT, "reductions-small", "indexing-small", "--only", r"0,\) "]
    child = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert child.returncode == 0, child.stdout + child.stderr
    records = json.loads((tmp_path / "benchmark.json").read_text())["records"]
    assert [record["problems"] for record in records] == [{}] * 6


@pytest.mark.native_heap
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the bench extra")
def test_the_dask_suite_checks_and_times_its_peer(tmp_path):
    pytest.importorskip("distributed")
    command = [sys.executable, SCRIPT.with_name("adapters.py"), "dask", "uniform-2000-300-5"]
    child = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert child.returncode == 0, child.stdout + child.stderr
    assert "over 3 cases" in child.stdout
