// The front of spmm: reduces every form of the call to 2-D products with the sparse side first.
#include <algorithm>

#include "core/alignment.h"
#include "core/error.h"
#include "core/operands.h"
#include "core/operations.h"
#include "core/sparse_operands.h"

namespace psm {
namespace {

// A batch is laid side by side as one wide product, at the price of two copies, if its members are
// narrow, or too small to be worth a kernel launch or the thread pool each.
constexpr int64_t kMinBatchMemberBytesCpu = 32, kMinBatchMemberBytesGpu = 64;
constexpr int64_t kMinBatchMemberWorkCpu = 1 << 18, kMinBatchMemberWorkGpu = 1 << 23;
// On the CPU, copying a narrow row costs as much as this many entries gain.
constexpr int64_t kCopiedLineWorkCpu = 2;

// Whether the contracted axis of `b` is its last.
bool contracts_last(const psm_spmm_options& options) {
  return !options.adjoint_b != !options.dense_first;
}

// Whether the kernel's rows are the columns of `a`.
bool transposes_a(const psm_spmm_options& options) {
  return !options.adjoint_a != !options.dense_first;
}

[[noreturn]] void refuse_shapes(const SparseShape& a, const psm_array& b, int contracted,
                                const psm_spmm_options& options) {
  const bool by_rows = transposes_a(options);
  const int64_t length = b.shape[contracted];
  const char* what = b.ndim == 1 ? " elements" : contracted == b.ndim - 1 ? " columns" : " rows";
  const int64_t needed = by_rows ? a.rows : a.columns, other = by_rows ? a.columns : a.rows;
  const auto hint = [&](const char* name, bool adjoint) {
    if (options.dense_first) return text("; the transpose of ", name, " would fit");
    return text("; the transpose of ", name, " would fit (adjoint_", name, "=",
                adjoint ? "False" : "True", ")");
  };
  const bool b_fits = b.ndim > 1 && b.shape[2 * b.ndim - 3 - contracted] == needed;
  fail(PSM_VALUE_ERROR, "b has ", length, what, ", but a has ", needed,
       by_rows ? " rows" : " columns", " (a has shape (", a.rows, ", ", a.columns,
       ") and b has shape ", shape_text(b), ")",
       other == length ? hint("a", options.adjoint_a) : "",
       b_fits ? hint("b", options.adjoint_b) : "");
}

void set_shape(const SparseShape& a, const psm_array& b, const psm_spmm_options& options,
               psm_array& result) {
  if (b.ndim == 0) fail(PSM_VALUE_ERROR, "b must have at least one axis, but has shape ()");
  const int last = b.ndim - 1, second_last = std::max(last - 1, 0);
  const int contracted = contracts_last(options) ? last : second_last;
  const int kept = last + second_last - contracted;
  const bool transpose = transposes_a(options);
  if (b.shape[contracted] != (transpose ? a.rows : a.columns)) {
    refuse_shapes(a, b, contracted, options);
  }
  const int64_t n = b.shape[kept];
  result.ndim = b.ndim;
  std::copy_n(b.shape, b.ndim, result.shape);
  result.shape[options.dense_first ? second_last : last] = n;
  result.shape[options.dense_first ? last : second_last] = transpose ? a.columns : a.rows;
}

void check_reduce(psm_reduce reduce, psm_dtype dtype) {
  const int code = reduce;
  if (code < PSM_SUM || code > PSM_MIN) fail(PSM_VALUE_ERROR, "reduce has the unknown code ", code);
  if (reduce == PSM_MEAN ? kind_of(dtype) < Kind::real
                         : reduce != PSM_SUM && kind_of(dtype) == Kind::complex) {
    constexpr const char* names[] = {"sum", "mean", "max", "min"};
    fail(PSM_TYPE_ERROR, "reduce=\"", names[reduce], "\" has no meaning for a result of type ",
         name_of(dtype));
  }
}

Ordering ordering_of(psm_reduce reduce, psm_dtype result, psm_dtype kernel) {
  const bool reversed = reduce == PSM_MIN;
  if (kind_of(result) > Kind::integer) return {reversed, 0, 0};
  const uint64_t sign = uint64_t{1} << (8 * item_size(kernel) - 1);
  return {reversed, 8 * (item_size(kernel) - item_size(result)),
          (is_unsigned(result) ? sign : 0) ^ (reversed ? ~uint64_t{0} : 0)};
}

// `x` as (..., rows, n), with the rows that the sparse operand indexes.
psm_array rows_first(psm_array x, bool rows_last) {
  if (x.ndim == 1) {
    insert_axis(x, 1);
  } else if (rows_last) {
    swap_last_axes(x);
  }
  return x;
}

// `in_place` says that neither array needs a copy. One that does is copied so as to line up.
bool should_widen(const Queue& queue, const SparseShape& a, const psm_array& b,
                  const psm_array& out, psm_dtype dtype, bool in_place) {
  if (b.ndim == 2) return false;
  if (fold_axes(b, out, b.ndim - 2).count == 1) return !in_place;
  const int64_t n = b.shape[b.ndim - 1];
  const int64_t bytes = n * item_size(dtype), lines = a.rows + a.columns;
  if (queue.device != PSM_CPU)
    return bytes < kMinBatchMemberBytesGpu || a.nnz + lines < kMinBatchMemberWorkGpu / n;
  return (bytes < kMinBatchMemberBytesCpu && a.nnz > kCopiedLineWorkCpu * lines) ||
         a.nnz + lines < kMinBatchMemberWorkCpu / n;
}

// One product for each member of the batch, or one for all whose columns line up in memory.
void multiply(Queue& queue, const SparseOperand& a, const psm_array& b, const psm_array& out,
              Product job) {
  job.b = dense_of(b);
  job.out = dense_of(out);
  job.n = b.shape[b.ndim - 1];
  if (b.ndim == 2) return queue.spmm(a, job);

  Axes axes = fold_axes(b, out, b.ndim - 2);
  int batch_axes = axes.count - 1;
  if (batch_axes == 0) {
    job.n = axes[0].length;
    job.b.column_stride = axes[0].strides[kFrom] / item_size(job.dtype);
    job.out.column_stride = axes[0].strides[kTo] / item_size(job.dtype);
  } else {
    psm_array members = out;
    members.ndim -= 2;
    axes = fold_axes(b, members);
    batch_axes = axes.count;
  }
  for_each_position(axes, batch_axes, [&](int64_t from, int64_t to) {
    job.b.data = static_cast<char*>(b.data) + from;
    job.out.data = static_cast<char*>(out.data) + to;
    queue.spmm(a, job);
  });
}

}  // namespace

void spmm_shape(const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
                psm_array& result) {
  const SparseShape shape = checked_shape(a);
  set_shape(shape, checked(b, "b"), options, result);
}

void spmm(Queue& queue, const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
          const psm_array* out) {
  const SparseShape shape = checked_shape(a);
  psm_array expected;
  set_shape(shape, checked(b, "b"), options, expected);
  const psm_dtype result_type = checked(out, "out").dtype;
  check_promotion(shape.dtype, result_type, "a");
  check_promotion(b->dtype, result_type, "b");
  check_reduce(options.reduce, result_type);
  const psm_dtype dtype = kernel_type(result_type, shape.nnz);
  const Product job{.dtype = dtype,
                    .n = 0,
                    .b = {},
                    .out = {},
                    .reduce = options.reduce,
                    .ordering = ordering_of(options.reduce, result_type, dtype),
                    .alpha = checked_scalar(options.alpha, result_type, "alpha"),
                    .beta = checked_scalar(options.beta, result_type, "beta")};
  accept_input(queue, *b, "b");
  accept_output(queue, *out, expected, "out");
  const HeldOperand sparse =
      product_operand(queue, *a, transposes_a(options), options.adjoint_a, dtype);
  if (size_of(*out) == 0) return;

  const psm_array given = rows_first(*b, contracts_last(options));
  const psm_array target = rows_first(*out, options.dense_first);
  const bool conjugates = options.adjoint_b && kind_of(b->dtype) == Kind::complex;
  const bool reads_in_place = is_usable_once_aligned(queue, given, dtype) && !conjugates;
  const bool writes_in_place = is_usable_once_aligned(queue, target, dtype) &&
                               !may_overlap(*a, target) &&
                               !(reads_in_place && may_overlap(given, target));
  const bool widen =
      should_widen(queue, shape, given, target, dtype, reads_in_place && writes_in_place);
  const int outermost = widen ? given.ndim - 2 : 0;
  const bool copies = widen || !reads_in_place;
  const Array dense =
      copies ? allocate_like(queue, given, dtype, outermost) : aligned(queue, given);
  if (copies) copy(queue, given, dense, conjugates);

  const Array result = writes_in_place && !widen ? aligned_room(queue, target)
                                                 : allocate_like(queue, target, dtype, outermost);
  if (result.owner && !equals(job.beta, 0)) copy(queue, target, result);
  multiply(queue, sparse, dense, result, job);
  if (result.owner) copy(queue, result, target);
}

}  // namespace psm
