"""Random calls of every operation, each a function of its seed alone."""
