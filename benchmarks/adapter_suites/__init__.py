"""One module for each adapter, with its TARGETS and a `measure` for one SciPy matrix."""

# A group, a case, our seconds and the peer's.
Row = tuple[str, str, float, float]
