"""Operations on the slices of a dense array that an index names."""

from pysparsemm cimport capi
from pysparsemm._call cimport Call, begin
from pysparsemm._dense cimport read_axis
from pysparsemm._dtypes cimport read_scalar
from pysparsemm._runtime cimport check, named
from pysparsemm.capi cimport psm_array, psm_scalar


cdef enum Write:
    ADD
    COPY
    FILL


def index_select(x, axis: int, index, *, out=None, device: str | None = None):
    """Take slices of an array: ``numpy.take(x, index, axis)`` for a 1-D `index`.

    Parameters
    ----------
    x : array
        With any strides.
    axis : int
    index : 1-D array of integers
        Negative ones count from the end. All are checked before anything is written, so on a GPU
        the call waits for the work queued before it.
    out : array, optional
        Of exactly the result's shape and type. It may overlap an input.
    device : str, optional
        Where to compute; by default on the GPU that holds any operand, or else on the CPU.

    Returns
    -------
    array
        Of the type of `x`: `out` if given, else a `DeviceArray` if an operand is on a GPU, else a
        NumPy array.

    Examples
    --------
    >>> psm.index_select([[1, 2, 3], [4, 5, 6]], 1, [-1, 0])
    array([[3, 1],
           [6, 4]])
    """
    cdef psm_array shape
    cdef psm_array[2] room
    try:
        call = begin(device)
        table, indices = call.dense(x, "x", &room[0]), call.dense(index, "index", &room[1])
        along = read_axis(table, axis)
        check(capi.psm_index_select_shape(table, along, indices, &shape))
        result = call.result(&shape, table.dtype, out)
        with nogil:
            status = capi.psm_index_select(call.context, table, along, indices, result)
        return call.finish(status)
    except Exception as error:
        raise named("index_select", error) from None


cdef object write(str function, Write kind, x, axis, index, source, number, out, device):
    cdef psm_array shape
    cdef psm_array[3] room
    cdef const psm_array* slices = NULL
    cdef psm_scalar scalar
    cdef Call call
    try:
        call = begin(device)
        table, indices = call.dense(x, "x", &room[0]), call.dense(index, "index", &room[1])
        along = read_axis(table, axis)
        if kind != FILL:
            slices = call.dense(source, "source", &room[2])
        read_scalar(number, "value" if kind == FILL else "alpha", &scalar)
        if out is None:
            shape = table[0]
        result = call.result(&shape, table.dtype, out)
        with nogil:
            if kind == ADD:
                status = capi.psm_index_add(call.context, table, along, indices, slices, scalar,
                                            result)
            elif kind == COPY:
                status = capi.psm_index_copy(call.context, table, along, indices, slices, result)
            else:
                status = capi.psm_index_fill(call.context, table, along, indices, scalar, result)
        return call.finish(status)
    except Exception as error:
        raise named(function, error) from None


def index_add(x, axis: int, index, source, *, alpha: complex = 1, out=None,
              device: str | None = None):
    """`x` with `alpha` times slice ``i`` of `source` added at ``index[i]``.

    The slices for one place are summed first, accurately and in a fixed order, and then added to
    `x`. So the result has the same bits on every run.

    Parameters
    ----------
    x, axis, index, device
        As in `index_select`.
    source : array
        Of the shape of `x`, but with one slice along `axis` for each index. It is converted to
        the type of `x`.
    alpha : number
        It never changes the result's type.
    out : array, optional
        Of exactly the shape and type of `x`. ``out=x`` works in place, and touches only the
        indexed slices.

    Returns
    -------
    array
        As in `index_select`.

    Examples
    --------
    >>> x = np.zeros(3)
    >>> psm.index_add(x, 0, [2, 0, 2], [5, 6, 7], out=x)
    array([ 6.,  0., 12.])
    """
    return write("index_add", ADD, x, axis, index, source, alpha, out, device)


def index_copy(x, axis: int, index, source, *, out=None, device: str | None = None):
    """`x` with slice ``i`` of `source` at ``index[i]``. Of repeats, the last wins.

    The arguments are those of `index_add`.

    Examples
    --------
    >>> psm.index_copy(np.zeros(3), 0, [2, 0, 2], [5, 6, 7])
    array([6., 0., 7.])
    """
    return write("index_copy", COPY, x, axis, index, source, 1, out, device)


def index_fill(x, axis: int, index, value: complex, *, out=None, device: str | None = None):
    """`x` with the indexed slices set to the number `value`, which must fit the type of `x`.

    The other arguments are those of `index_add`.

    Examples
    --------
    >>> psm.index_fill([[1, 2, 3], [4, 5, 6]], 1, [0, 2], 0)
    array([[0, 2, 0],
           [0, 5, 0]])
    """
    return write("index_fill", FILL, x, axis, index, None, value, out, device)
