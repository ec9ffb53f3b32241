// The front of the index operations. Every index is checked before anything is written.
#include <algorithm>

#include "core/alignment.h"
#include "core/error.h"
#include "core/operands.h"
#include "core/operations.h"
#include "core/sparse_arrays.h"

namespace psm {
namespace {

int checked_axis(const psm_array* x, int axis) {
  if (axis < -checked(x, "x").ndim || axis >= x->ndim) {
    fail(PSM_VALUE_ERROR, "axis is ", axis, ", but x has shape ", shape_text(*x));
  }
  return axis < 0 ? axis + x->ndim : axis;
}

void accept_result(Queue& queue, const psm_array* out, const psm_array& shape, psm_dtype dtype) {
  if (checked(out, "out").dtype != dtype) {
    fail(PSM_TYPE_ERROR, "out has type ", name_of(out->dtype), ", but x has type ", name_of(dtype));
  }
  accept_output(queue, *out, shape, "out");
}

// `x`, or a copy of it if writing `out` would change it.
Array apart(Queue& queue, Array x, const psm_array& out) {
  if (may_overlap(x, out)) x = copy_of(queue, x, x.dtype);
  return x;
}

Indices indices_of(const psm_array& index) { return {index.data, item_size(index.dtype) == 8}; }

// The device checks it as part of the job, unless check() comes first.
class Index {
 public:
  Index(Queue& queue, const psm_array& given, const psm_array& x, int axis, const psm_array& out)
      : axis(axis),
        queue_(queue),
        given_(given),
        array_(apart(queue, usable_indices(queue, given, "index"), out)),
        targets_{indices_of(array_), array_.shape[0], x.shape[axis],
                 is_unsigned(given.dtype) ? 0 : -x.shape[axis], array_.shape[0] == 0} {}

  const Targets& targets() const { return targets_; }

  void check() {
    if (std::exchange(targets_.is_checked, true)) return;
    refuse(queue_.first_outside(targets_.index, targets_.count, targets_.lowest, targets_.extent));
  }

  // `position` is -1 if all is well.
  void refuse(int64_t position) const {
    if (position < 0) return;
    fail(PSM_INDEX_ERROR, "index[", position, "] is ", element_text(queue_, given_, position),
         ", which is out of range for axis ", axis, " of length ", targets_.extent);
  }

  const int axis;

 private:
  Queue& queue_;
  const psm_array& given_;
  const Array array_;
  Targets targets_;
};

// Moving slices takes only their bytes, and the host reads those at any alignment.
bool needs_alignment(const Queue& queue, IndexOperation operation) {
  return operation == IndexOperation::add && queue.device != PSM_CPU;
}

bool is_reachable(const Queue& queue, IndexOperation operation, const psm_array& x,
                  psm_dtype dtype) {
  return x.device == queue.device && x.dtype == dtype &&
         (needs_alignment(queue, operation) ? is_usable_once_aligned(queue, x, dtype)
                                            : !x.byte_swapped);
}

void run(Queue& queue, IndexOperation operation, const psm_array& table, const Index& index,
         const psm_array& list, const psm_scalar& scalar) {
  const int axis = index.axis;
  Indexing job{index.targets(),
               operation,
               table.dtype,
               static_cast<char*>(table.data),
               operation == IndexOperation::fill ? nullptr : static_cast<char*>(list.data),
               table.strides[axis],
               list.strides[axis],
               fold_axes(list, table, axis),
               scalar,
               {}};
  const int size = item_size(job.dtype);
  const auto& run = job.slice.inner().strides;
  if (run[kFrom] != size || run[kTo] != size) job.slice[job.slice.count++] = {1, {size, size}};
  if (operation == IndexOperation::fill) {
    dispatch_type(job.dtype, [&]<class T>(T) {
      const T value = scalar.is_integer ? cast<T>(scalar.integer)
                                        : cast<T>(Complex<double>{scalar.real, scalar.imag});
      for (unsigned i = 0; i < sizeof job.value; i += size)
        memcpy(job.value + i, &value, sizeof value);
    });
  }
  index.refuse(queue.index(job));
}

bool is_same_view(const psm_array& x, const psm_array& y) {
  return x.data == y.data && x.device == y.device && !x.byte_swapped == !y.byte_swapped &&
         std::equal(x.strides, x.strides + x.ndim, y.strides);
}

void check_source(const psm_array& x, int axis, const psm_array& slices, const psm_array& source) {
  if (!same_shape(source, slices)) {
    psm_array transposed = source;
    std::reverse(transposed.shape, transposed.shape + source.ndim);
    fail(PSM_VALUE_ERROR, "source has shape ", shape_text(source), ", but ", slices.shape[axis],
         " indices along axis ", axis, " of x, which has shape ", shape_text(x), ", need ",
         shape_text(slices), same_shape(transposed, slices) ? "; its transpose would fit" : "");
  }
  check_promotion(source.dtype, x.dtype, "source");
}

// As in NumPy's assignment, an integer must fit; it does not wrap.
psm_scalar checked_value(psm_scalar value, psm_dtype dtype) {
  value = checked_scalar(value, dtype, "value");
  if (kind_of(dtype) > Kind::integer) return value;
  const int bits = 8 * item_size(dtype) - !is_unsigned(dtype);
  const double limit = 2.0 * static_cast<double>(uint64_t{1} << (bits - 1));
  // Integers near a 64-bit limit round to it, but their low bits tell on which side they are.
  const bool rounded_up = value.real == limit && value.integer << (64 - bits) < 0;
  const bool too_small =
      value.real < 0 && (is_unsigned(dtype) || value.real < -limit || value.integer > 0);
  if (too_small || (value.real >= limit && !rounded_up)) {
    fail(PSM_VALUE_ERROR, "value is ", value.real, ", which does not fit in ", name_of(dtype));
  }
  return value;
}

}  // namespace

int index_select_shape(const psm_array* x, int axis, const psm_array* index, psm_array& result) {
  axis = checked_axis(x, axis);
  const int64_t count = checked_index_length(index, "index");
  result.ndim = x->ndim;
  for (int i = 0; i < x->ndim; ++i) result.shape[i] = i == axis ? count : x->shape[i];
  return axis;
}

void index_select(Queue& queue, const psm_array* x, int axis, const psm_array* index,
                  const psm_array* out) {
  psm_array expected;
  axis = index_select_shape(x, axis, index, expected);
  accept_input(queue, *x, "x");
  accept_result(queue, out, expected, x->dtype);
  Index indices(queue, *index, *x, axis, *out);
  if (size_of(*out) == 0) return indices.check();

  // Swapped bytes are moved as they are, and put in order only once they are selected.
  const Array table = x->device == queue.device ? Array(*x) : copy_of(queue, *x, x->dtype);
  const bool in_place = out->device == queue.device && !out->byte_swapped == !table.byte_swapped &&
                        !may_overlap(table, *out);
  Array result = in_place ? Array(*out) : allocate_like(queue, *out, x->dtype);
  result.byte_swapped = table.byte_swapped;
  run(queue, IndexOperation::select, table, indices, result, {});
  if (!in_place) copy(queue, result, *out);
}

void index_write(Queue& queue, IndexOperation operation, const psm_array* x, int axis,
                 const psm_array* index, const psm_array* source, psm_scalar scalar,
                 const psm_array* out) {
  psm_array slices;
  axis = index_select_shape(x, axis, index, slices);
  const bool fills = operation == IndexOperation::fill;
  if (fills) {
    scalar = checked_value(scalar, x->dtype);
  } else {
    check_source(*x, axis, slices, checked(source, "source"));
    accept_input(queue, *source, "source");
  }
  if (operation == IndexOperation::add) scalar = checked_scalar(scalar, x->dtype, "alpha");
  accept_input(queue, *x, "x");
  accept_result(queue, out, *x, x->dtype);
  Index indices(queue, *index, *x, axis, *out);
  if (size_of(*out) == 0) return indices.check();

  const bool aligns = needs_alignment(queue, operation);
  const bool in_place = is_reachable(queue, operation, *out, x->dtype);
  const Array table = !in_place ? allocate_like(queue, *out, x->dtype)
                      : aligns  ? aligned_room(queue, *out)
                                : Array(*out);
  const auto list_of = [&](const psm_array& y) {
    if (!is_reachable(queue, operation, y, x->dtype) || (in_place && may_overlap(y, *out)))
      return copy_of(queue, y, x->dtype);
    return aligns ? aligned(queue, y) : Array(y);
  };
  const Array list = fills ? table : list_of(*source);
  if (!is_same_view(*x, table)) {
    if (!table.owner) indices.check();
    copy(queue, apart(queue, *x, table), table);
  }
  if (indices.targets().count > 0) run(queue, operation, table, indices, list, scalar);
  if (table.owner) copy(queue, table, *out);
}

}  // namespace psm
