"""The message for a missing optional library."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around the imports of what `extra`, in pyproject.toml, installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error}. Install pysparsemm with its "{extra}" extra: pysparsemm[{extra}]',
            name=error.name,
        ) from None
