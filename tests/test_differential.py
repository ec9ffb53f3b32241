"""Every operation against NumPy and SciPy: any types, shapes, strides, overlaps and values."""

import numpy as np
import pytest

from differential import dense, sparse
from differential.case import Case

OPERATIONS = [
    *[sparse.spmm] * 4,
    sparse.sddmm,
    *[dense.matmul] * 2,
    dense.tensordot,
    *[dense.reduction] * 2,
    *[dense.indexing] * 3,
]
SHARDS = 16  # For pytest-xdist.
MOST_FAILURES = 5


@pytest.mark.kernels
@pytest.mark.usefixtures("set_threads")
@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_calls(place, shard, pytestconfig):
    first, count = pytestconfig.getoption("seed"), pytestconfig.getoption("cases")
    failures = []
    for seed in range(first + shard, first + count, SHARDS):
        case = Case(seed, place)
        operation = case.pick(OPERATIONS)
        try:
            with np.errstate(all="ignore"):
                operation(case)
        except Exception as error:
            heading = f"{operation.__name__}; repeat it with --seed={seed} --cases=1"
            error.add_note("\n".join([heading, *case.notes]))
            failures.append(error)
        if len(failures) == MOST_FAILURES:
            break
    if failures:
        raise ExceptionGroup("calls went wrong", failures)
