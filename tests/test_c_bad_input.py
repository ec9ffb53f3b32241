"""Each function of psm.h refuses a broken argument with a reason, and writes nothing."""

from ctypes import c_int64, c_void_p, pointer

import numpy as np
import pytest

import c_interface as c
import pysparsemm as psm

INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX = -(2**31), 2**31 - 1, -(2**63), 2**63 - 1
UNWRITTEN = 77


class Operands:
    """Valid arguments, by the names that CALLS uses. The sparse matrix is 2 x 3."""

    def __init__(self, place):
        def array(x):
            return c.array(place.put(x))

        self.place = place
        self.context = c.Context(c.CPU if place.device == "cpu" else int(place.device[5:]))
        self.indptr, self.indices = array(np.int32([0, 2, 3])), array(np.int64([0, 2, 1]))
        self.values, self.index = array(np.ones(3)), array(np.int64([1, 0]))
        self.a = c.Sparse(None, 0, 2, 3, *map(pointer, (self.indptr, self.indices, self.values)))
        self.x, self.source, self.b = (array(np.ones((rows, 4))) for rows in (2, 2, 3))
        self.square = array(np.ones((4, 4)))
        self.out, self.vector = (array(np.full(shape, UNWRITTEN, float)) for shape in [(2, 4), 3])
        self.rows, self.columns = (array(np.full(3, UNWRITTEN)) for _ in range(2))
        self.result, self.handle = c.Array(), pointer(c_void_p())
        self.scalar = c.Scalar(1)
        self.options = c.SpmmOptions(alpha=self.scalar)
        self.pairs, self.reduction = c.AxisPairs(1, (1,), (0,)), c.ReduceOptions(0, 0b10)
        self.axis, self.dtype, self.null = 0, c.DTYPES["float64"], None
        self.info = (c_int64 * 8)()
        self.matrix = self.own_matrix = c_void_p()
        assert c.call("psm_matrix_new", self.context, self.a, self.dtype, pointer(self.matrix)) == 0

    def __del__(self):
        for handle in self.own_matrix, self.made():
            c.function("psm_matrix_free", None)(handle)

    def made(self):
        return self.handle.contents if self.handle else None

    def call(self, name):
        return c.call(name, *(getattr(self, argument) for argument in CALLS[name].split()))


CALLS = {
    "psm_spmm": "context a b options out",
    "psm_spmm_shape": "a b options result",
    "psm_sddmm": "context a x b vector",
    "psm_sddmm_shape": "a x b result",
    "psm_matmul": "context x square null out",
    "psm_matmul_shape": "x square null result",
    "psm_tensordot": "context x square pairs out",
    "psm_tensordot_shape": "x square pairs result",
    "psm_reduce_axes": "context b reduction vector",
    "psm_reduce_axes_shape": "b reduction result",
    "psm_index_select": "context x axis index out",
    "psm_index_select_shape": "x axis index result",
    "psm_index_add": "context x axis index source scalar out",
    "psm_index_copy": "context x axis index source out",
    "psm_index_fill": "context x axis index scalar out",
    "psm_copy": "context x out",
    "psm_matrix_new": "context a dtype handle",
    "psm_matrix_from_dense": "context x dtype handle",
    "psm_matrix_with_values": "context matrix values handle",
    "psm_matrix_transpose": "matrix axis handle",
    "psm_matrix_entries": "context matrix rows columns vector",
    "psm_matrix_describe": "matrix info",
    "psm_array_allocate": "context result",
    "psm_synchronize_stream": "context",
}
INPUTS = ["x", "source", "b", "square", "index", "values", "indptr", "indices"]
OUTPUTS = ["out", "vector", "rows", "columns"]
SPARSE_PARTS = ["indptr", "indices", "values"]

# Each is an argument, the fields to change or else its replacement, and the statuses to expect.
# These show in the structs alone, so the _shape functions see them too.
MALFORMED = [
    *(
        (name, change, status)
        for name in INPUTS + OUTPUTS
        for change, status in [
            *(({"ndim": ndim}, c.VALUE_ERROR) for ndim in (-1, 33, INT32_MAX, INT32_MIN)),
            *(({"dtype": code}, c.TYPE_ERROR) for code in (-1, 15, INT32_MAX)),
            *(({"shape": (length, 4)}, c.VALUE_ERROR) for length in (-1, INT64_MIN)),
        ]
    ),
    *((name, None, c.VALUE_ERROR) for name in ["a", "x", "source", "b", "square", "index", "out"]),
    *((name, None, c.VALUE_ERROR) for name in ["pairs", "result", "handle", "matrix", "info"]),
    *(("a", {part: None}, c.VALUE_ERROR) for part in ("major", "minor", "values")),
    *(("a", {"format": code}, c.VALUE_ERROR) for code in (-1, 1, 3, INT32_MAX)),
    *(
        ("a", {side: length}, c.VALUE_ERROR)
        for side in ("rows", "columns")
        for length in (-1, 2**31, INT64_MAX, INT64_MIN)
    ),
    *((name, {"dtype": c.DTYPES["float32"]}, c.TYPE_ERROR) for name in ("index", "indptr")),
    *(("pairs", {"count": count}, c.VALUE_ERROR) for count in (-1, 33, INT32_MAX)),
    *(("pairs", {side: (axis,)}, c.INDEX_ERROR) for side in "ab" for axis in (2, -3, INT32_MIN)),
    *(("reduction", {"reduce": code}, c.VALUE_ERROR) for code in (-1, 5)),
    *(("reduction", {"axes": mask}, c.VALUE_ERROR) for mask in (0b100, 2**32 - 1)),
    *(("dtype", code, c.TYPE_ERROR) for code in (-1, 15)),
]
UNUSABLE = [
    *(
        (name, change, status)
        for name in INPUTS + OUTPUTS
        for change, status in [
            ({"data": None}, c.VALUE_ERROR),
            ({"shape": (2**62, 2**62)}, c.MEMORY_ERROR),
            ({"ndim": 32, "shape": (2**20,) * 32}, c.MEMORY_ERROR),
            *(({"strides": (step, 8)}, c.VALUE_ERROR) for step in (2**62, INT64_MIN)),
            *(({"device": device}, c.VALUE_ERROR) for device in (-2, 99, INT32_MIN)),
        ]
    ),
    *((name, {"strides": (0, 8)}, c.VALUE_ERROR) for name in OUTPUTS),
    *((name, {"shape": (1, 4)}, c.VALUE_ERROR) for name in OUTPUTS),
    *(("context", {"device": device}, c.RUNTIME_ERROR) for device in (-2, 99, INT32_MIN)),
    *(("options", {"reduce": code}, c.VALUE_ERROR) for code in (-1, 4, INT32_MAX)),
    ("options", {"beta": c.Scalar(0, 1)}, c.TYPE_ERROR),
    ("scalar", {"imag": 1}, c.TYPE_ERROR),
    *(("index", np.int64([0, bad]), c.INDEX_ERROR) for bad in (2, -3, 2**32, INT64_MIN)),
    *(("indices", np.int64([0, 1, bad]), c.INDEX_ERROR) for bad in (3, -1, 2**32, INT64_MIN)),
    *(("indptr", np.int32(bad), c.VALUE_ERROR) for bad in ([1, 2, 3], [0, 4, 3], [0, 2, 9])),
]


def damage(operands, argument, change):
    if isinstance(change, dict):
        for field, value in change.items():
            setattr(getattr(operands, argument), field, value)
    elif isinstance(change, np.ndarray):
        view = getattr(operands, argument)
        view.owner = operands.place.put(change)
        view.data = c.array(view.owner).data
    else:
        setattr(operands, argument, change)


@pytest.mark.parametrize("name", CALLS)
def test_broken_arguments(place, name):
    arguments = CALLS[name].split()
    arguments += SPARSE_PARTS * ("a" in arguments)
    damages = MALFORMED + UNUSABLE * (not name.endswith("_shape"))
    if name.startswith("psm_index"):
        damages += [("axis", axis, c.VALUE_ERROR) for axis in (2, -3, INT32_MAX, INT32_MIN)]
    for argument, change, status in damages:
        is_unread = (name, argument) == ("psm_sddmm", "values") and "device" in change
        if argument not in arguments or is_unread:
            continue
        operands, note = Operands(place), f"{argument}: {change}"
        outputs = [getattr(operands, output).owner for output in OUTPUTS]
        damage(operands, argument, change)
        c.call("psm_set_num_threads", 0)
        stale = c.last_error()
        assert operands.call(name) == status, f"{note}: {c.last_error()}"
        assert c.last_error() not in ("", stale), note
        assert all((psm.asnumpy(output) == UNWRITTEN).all() for output in outputs), note
        assert not operands.made(), note
    operands = Operands(place)
    assert operands.call(name) == c.OK, c.last_error()
    c.function("psm_buffer_free", None)(c_void_p(operands.result.buffer))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"ndim": 33}, c.VALUE_ERROR),
        ({"dtype": 15}, c.TYPE_ERROR),
        ({"ndim": 1, "shape": (-1,)}, c.VALUE_ERROR),
        ({"ndim": 1, "shape": (2**50,)}, c.MEMORY_ERROR),
        ({"ndim": 2, "shape": (2**32, 2**32)}, c.MEMORY_ERROR),
    ],
    ids=str,
)
def test_impossible_allocations(place, change, status):
    operands = Operands(place)
    damage(operands, "result", change)
    assert operands.call("psm_array_allocate") == status
    assert not operands.result.buffer


def test_the_other_functions_refuse_null_and_absent_gpus(place):
    context, absent, count = Operands(place).context, c.Context(99), pointer(c_int64())
    for name, *arguments in [
        ("psm_current_gpu", None),
        ("psm_pointer_device", None, None),
        ("psm_stream_wait", absent, None),
        ("psm_synchronize", 99),
        ("psm_synchronize", -2),
        ("psm_trim_memory", 99),
        ("psm_memory_stats", 99, count, count),
        ("psm_memory_stats", context.device, None, count),
        ("psm_buffer_wrap", context, 0, None, None, None),
        ("psm_buffer_wrap", absent, 0, None, None, count),
        ("psm_buffer_export", context, None, 0),
    ]:
        assert c.call(name, *arguments) in (c.VALUE_ERROR, c.RUNTIME_ERROR), name
