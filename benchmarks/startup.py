"""Computes a case in a new Python process."""

import io
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from problem import Problem, to_numpy

PROGRAM = """
import io, sys, numpy
indptr, indices, values, b = numpy.load(io.BytesIO(sys.stdin.buffer.read())).values()
shape = {shape}
{body}
sys.stdout.buffer.write(result.tobytes())
"""


def new_process(p: Problem, body: str) -> Callable[[], np.ndarray]:
    """`body` turns the NumPy operands that PROGRAM names into a NumPy `result`."""
    operands = io.BytesIO()
    np.savez(operands, *map(to_numpy, p.matrix.csr), p.on_host)
    # -P keeps a source folder in the working directory from hiding the installed package.
    command = [sys.executable, "-P", "-c", PROGRAM.format(shape=p.matrix.pattern.shape, body=body)]

    def call() -> np.ndarray:
        child = subprocess.run(command, input=operands.getvalue(), capture_output=True, check=False)
        if child.returncode:
            raise RuntimeError(child.stderr.decode().strip().rpartition("\n")[2])
        return np.frombuffer(bytearray(child.stdout), p.on_host.dtype).reshape(p.out.shape)

    return call
