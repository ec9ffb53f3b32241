"""Passes GPU arrays from CuPy to pysparsemm to JAX and back, with no copy and no waiting."""

import cupy
import jax.numpy as jnp

import pysparsemm as psm

a = psm.SparseMatrix([[1, 2], [0, 3]], dtype="float32", device="cuda")
with cupy.cuda.Stream(non_blocking=True):
    y = a @ cupy.full((2, 2), 10, "float32")  # Queued behind CuPy's stream.
z = a @ (jnp.from_dlpack(y) + 1)
print(cupy.from_dlpack(z).tolist())
