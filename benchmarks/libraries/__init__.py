"""One module per library. Each has `candidates(problem)`, the ways it can compute a case."""
