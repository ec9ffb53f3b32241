"""The C interface, as another Cython package meets it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import pysparsemm as psm
from pysparsemm import capi

EXAMPLE = Path(__file__).parents[1] / "examples" / "cython_extension"
HEADER = Path(psm.get_include(), "psm.h").read_text()


def without_comments(text):
    return re.sub(r"/\*.*?\*/|(?<!\S)# [^\n]*", "", text, flags=re.DOTALL)


def test_the_header_and_the_pxd_agree():
    header = without_comments(HEADER)
    assert set(capi.__pyx_capi__) == {"check_abi", *re.findall(r"\b(psm_\w+)\(", header)}
    pxd = without_comments(Path(psm.__file__).with_name("capi.pxd").read_text())
    names = re.compile(r"\bpsm_\w+", re.IGNORECASE)
    assert set(names.findall(header)) - set(names.findall(pxd)) == {"PSM_H", "PSM_INT_BASED"}


def install_example(folder, flags=""):
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools", "70.1")
    source, site = shutil.copytree(EXAMPLE, folder / "source"), folder / "site"
    options = ["--no-build-isolation", "--no-index", "--target", site]
    environment = os.environ | {"CFLAGS": f"-O0 {flags}"}
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", *options, source], env=environment
    )
    return site


def test_an_extension_multiplies_on_our_pool(tmp_path, monkeypatch, set_threads):
    monkeypatch.syspath_prepend(install_example(tmp_path))
    import diffusion

    a = scipy.sparse.random_array((300, 300), density=0.1, format="csr")
    x = np.random.default_rng(0).random((300, 64))
    assert_allclose(diffusion.diffuse(a, x, 3), a @ (a @ (a @ x)))
    set_threads(7)
    assert diffusion.threads() == 7
    with pytest.raises(ValueError, match="b has 5 rows, but a has 300 columns"):
        diffusion.diffuse(a, x[:5], 1)


def test_another_abi_fails_at_import(tmp_path):
    (tmp_path / "psm.h").write_text(re.sub(r"(define PSM_ABI_VERSION) \d+", r"\1 0", HEADER))
    site = install_example(tmp_path, f"-I{tmp_path}")
    command = [sys.executable, "-c", "import diffusion"]
    child = subprocess.run(command, cwd=site, capture_output=True, text=True)
    assert "ImportError: this module was built for version 0 of the C interface" in child.stderr
