"""Facts about this installation."""

import os
import sys

import numpy as np

from pysparsemm._runtime import __version__, devices, get_num_threads, kernels


def get_include() -> str:
    """The folder of ``psm.h``, for compiling against ``pysparsemm.capi``.

    Examples
    --------
    >>> import os
    >>> "psm.h" in os.listdir(psm.get_include())
    True
    """
    from pysparsemm import capi  # In an editable install, only the built files are beside it.

    return os.path.join(os.path.dirname(capi.__file__), "include")


def show_config() -> None:
    """Print facts about the build and the hardware, as for a bug report.

    Examples
    --------
    >>> psm.show_config()
    pysparsemm: ...
    CPU kernels: ...
    Devices:     cpu...
    """
    import platform

    instruction_set, architectures = kernels()
    facts = {
        "pysparsemm": __version__,
        "Python": sys.version.split()[0],
        "NumPy": np.__version__,
        "Platform": platform.platform(),
        "CPU kernels": instruction_set,
        "CPU threads": get_num_threads(),
        "GPU kernels": architectures or "none (a CPU-only build)",
        "Devices": ", ".join(devices()),
    }
    for name, value in facts.items():
        print(f"{name + ':':<13}{value}")
