// The front of sddmm.
#include "core/error.h"
#include "core/operands.h"
#include "core/operations.h"
#include "core/sparse_operands.h"

namespace psm {
namespace {

void check_factor(const psm_array& x, const char* name, int64_t needed, const char* axis) {
  if (x.ndim != 1 && x.ndim != 2) {
    fail(PSM_VALUE_ERROR, name, " must have one or two axes, but has shape ", shape_text(x));
  }
  if (x.shape[0] != needed) {
    const bool transpose_fits = x.ndim == 2 && x.shape[1] == needed;
    fail(PSM_VALUE_ERROR, name, " has ", x.shape[0], " rows, but a has ", needed, " ", axis, " (",
         name, " has shape ", shape_text(x), ")",
         transpose_fits ? text("; the transpose of ", name, " would fit") : "");
  }
}

psm_array as_matrix(psm_array x) {
  if (x.ndim == 1) insert_axis(x, 1);
  return x;
}

}  // namespace

void sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y, psm_array& result) {
  const SparseShape shape = checked_shape(a);
  check_factor(checked(x, "x"), "x", shape.rows, "rows");
  check_factor(checked(y, "y"), "y", shape.columns, "columns");
  if (as_matrix(*x).shape[1] != as_matrix(*y).shape[1]) {
    fail(PSM_VALUE_ERROR, "x has shape ", shape_text(*x), " and y has shape ", shape_text(*y),
         ", but they must have the same number of columns");
  }
  result.ndim = 1;
  result.shape[0] = shape.nnz;
}

void sddmm(Queue& queue, const psm_sparse* a, const psm_array* x, const psm_array* y,
           const psm_array* out) {
  psm_array expected;
  sddmm_shape(a, x, y, expected);
  const psm_dtype result_type = checked(out, "out").dtype;
  check_promotion(x->dtype, result_type, "x");
  check_promotion(y->dtype, result_type, "y");
  accept_input(queue, *x, "x");
  accept_input(queue, *y, "y");
  accept_output(queue, *out, expected, "out");
  bool transposed;
  const HeldOperand sparse = pattern_operand(queue, *a, transposed);
  if (size_of(*out) == 0) return;

  if (transposed) std::swap(x, y);
  const int64_t n = as_matrix(*x).shape[1];
  const psm_dtype dtype = kernel_type(result_type, n);
  const Array left = usable(queue, as_matrix(*x), dtype),
              right = usable(queue, as_matrix(*y), dtype);
  const bool in_place = is_usable(queue, *out, dtype) && is_block(*out) &&
                        !may_overlap(left, *out) && !may_overlap(right, *out) &&
                        !may_overlap(*a, *out);
  const Array result = in_place ? Array(*out) : allocate_like(queue, *out, dtype);
  queue.sddmm(sparse, {dtype, n, dense_of(left), dense_of(right), result.data});
  if (!in_place) copy(queue, result, *out);
}

}  // namespace psm
