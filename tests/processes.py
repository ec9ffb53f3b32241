"""Runs code in a new interpreter, for what would disturb this one."""

import inspect
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /proc or ELF files")


def run(code, **environment):
    """What `code` prints. It must exit normally."""
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    command = [sys.executable, "-P", "-c", textwrap.dedent(code)]
    child = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    return child.stdout.strip()


def run_function(function, *arguments, **environment):
    """The same for a function of a module in this folder. Arguments travel as their `repr`."""
    path = Path(inspect.getfile(function))
    code = f"""
        import sys
        sys.path.insert(0, {str(path.parent)!r})
        from place import Place
        from {path.stem} import {function.__name__}
        {function.__name__}(*{arguments!r})
    """
    return run(code, **environment)


def status_bytes(field):
    """A size from /proc/self/status, such as VmSize."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))
