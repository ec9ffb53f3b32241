"""The example runs as the README says."""

import subprocess
import sys
from pathlib import Path

import pytest
import scipy.io
import scipy.sparse

import pysparsemm as psm

SCRIPT = Path(__file__).parents[1] / "examples" / "quickstart.py"


def run(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_default_matrix():
    child = run()
    assert child.returncode == 0, child.stderr
    assert child.stdout.count("result correct") == len(psm.devices())


@pytest.mark.parametrize(
    ("name", "save", "scale"),
    [("a.npz", scipy.sparse.save_npz, 2), ("a.mtx", scipy.io.mmwrite, 1 + 2j)],
)
def test_matrix_file(tmp_path, name, save, scale):
    save(tmp_path / name, scale * scipy.sparse.eye_array(30, 20, format="csr"))
    child = run(tmp_path / name)
    assert child.returncode == 0, child.stderr
    assert child.stdout.startswith("30 x 20 with 20 entries")


def test_missing_file(tmp_path):
    child = run(tmp_path / "absent.mtx")
    assert child.returncode == 2
    assert "no such file" in child.stderr
