"""The kernels of the narrower instruction sets, which this processor would not choose."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


@pytest.mark.parametrize("isa", ["avx2", "baseline"])
def test_narrower_kernels(isa):
    files = [
        TESTS / f"test_{name}.py"
        for name in ("cpu_dense", "cpu_schedules", "cpu_stripes", "accuracy", "dense_loops")
    ]
    command = [sys.executable, "-P", "-m", "pytest", "-qx", "-m", "not gpu", *files]
    environment = os.environ | {"PYSPARSEMM_ISA": isa}
    child = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert child.returncode == 0, child.stdout
