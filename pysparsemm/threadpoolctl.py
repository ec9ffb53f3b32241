"""Importing this lets threadpoolctl see and limit the thread pool, as ``"pysparsemm"``."""

from pysparsemm._extras import needs
from pysparsemm._runtime import __version__, get_num_threads, set_num_threads

with needs("threadpoolctl"):
    import threadpoolctl

__all__: list[str] = []


class Controller(threadpoolctl.LibController):
    user_api = internal_api = "pysparsemm"
    filename_prefixes = ("capi.abi3",)  # The module that holds the pool.

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(Controller)
