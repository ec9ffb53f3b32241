// The front of matmul and tensordot: each pairs up axes, and both then fold them alike.
#include <algorithm>
#include <bit>
#include <span>

#include "core/alignment.h"
#include "core/contraction.h"
#include "core/error.h"
#include "core/operands.h"
#include "core/operations.h"

namespace psm {
namespace {

constexpr int kAbsent = -1;

// An array of which only the shape will be read.
const psm_array& outline(const psm_array* x, const char* name) {
  if (!x) fail(PSM_VALUE_ERROR, name, " is NULL");
  check_shape(*x, name);
  return *x;
}

// One index of the product, as the axis that it is in each operand.
struct Index {
  int axes[kOperands];
};

// The indices of a product, which also give the result's shape.
struct Formula {
  Formula(const psm_array& a, const psm_array& b, psm_array& result) : a(a), b(b), result(result) {
    result.ndim = 0;
  }
  void keep(int in_a, int in_b) {
    result.shape[result.ndim] = in_a != kAbsent ? a.shape[in_a] : b.shape[in_b];
    indices[count++] = {in_a, in_b, result.ndim++};
  }
  void contract(int in_a, int in_b) { indices[count++] = {in_a, in_b, kAbsent}; }
  std::string shapes() const {
    return text("a has shape ", shape_text(a), " and b has shape ", shape_text(b));
  }

  const psm_array &a, &b;
  psm_array& result;
  int count = 0;
  Index indices[2 * PSM_MAX_AXES];
};

// The axis of a matmul operand that is contracted, and the one that is kept.
struct MatrixAxes {
  MatrixAxes(const psm_array& x, bool contracts_last)
      : contracted(std::max(x.ndim - (contracts_last ? 1 : 2), 0)),
        kept(x.ndim == 1 ? kAbsent : x.ndim - (contracts_last ? 2 : 1)),
        unit(x.ndim == 1      ? " elements"
             : contracts_last ? " columns"
                              : " rows") {}
  int contracted, kept;
  const char* unit;
};

std::string transpose_hint(const char* name, const psm_array& x, const MatrixAxes& axes,
                           bool adjoint, int64_t needed) {
  if (axes.kept == kAbsent || x.shape[axes.kept] != needed) return "";
  return text("; the transpose of ", name, " would fit (adjoint_", name, "=",
              adjoint ? "False" : "True", ")");
}

Formula matmul_formula(const psm_array& a, const psm_array& b, const psm_matmul_options& options,
                       psm_array& result) {
  Formula formula(a, b, result);
  if (a.ndim == 0 || b.ndim == 0) {
    fail(PSM_VALUE_ERROR, "each operand must have at least one axis, but ", formula.shapes());
  }
  const MatrixAxes left(a, !options.adjoint_a), right(b, options.adjoint_b);
  const int64_t k_a = a.shape[left.contracted], k_b = b.shape[right.contracted];
  if (k_a != k_b) {
    fail(PSM_VALUE_ERROR, "b has ", k_b, right.unit, ", but a has ", k_a, left.unit, " (",
         formula.shapes(), ")", transpose_hint("a", a, left, options.adjoint_a, k_b),
         transpose_hint("b", b, right, options.adjoint_b, k_a));
  }
  for (int from_end = std::max(a.ndim, b.ndim); from_end > 2; --from_end) {
    int in_a = std::max(a.ndim - from_end, kAbsent), in_b = std::max(b.ndim - from_end, kAbsent);
    if (in_a != kAbsent && in_b != kAbsent && a.shape[in_a] != b.shape[in_b]) {
      if (a.shape[in_a] != 1 && b.shape[in_b] != 1) {
        fail(PSM_VALUE_ERROR, "batch axes of lengths ", a.shape[in_a], " and ", b.shape[in_b],
             " cannot be broadcast together (", formula.shapes(), ")");
      }
      (a.shape[in_a] == 1 ? in_a : in_b) = kAbsent;
    }
    formula.keep(in_a, in_b);
  }
  if (left.kept != kAbsent) formula.keep(left.kept, kAbsent);
  if (right.kept != kAbsent) formula.keep(kAbsent, right.kept);
  formula.contract(left.contracted, right.contracted);
  return formula;
}

// Counts a negative axis from the end, and adds it to the set `taken`.
int take_axis(const psm_array& x, const char* name, int given, uint64_t& taken) {
  if (given < -x.ndim || given >= x.ndim) {
    fail(PSM_INDEX_ERROR, "axes names axis ", given, " of ", name, ", which has shape ",
         shape_text(x));
  }
  const int axis = given < 0 ? given + x.ndim : given;
  if (taken >> axis & 1) fail(PSM_VALUE_ERROR, "axes names axis ", axis, " of ", name, " twice");
  taken |= uint64_t{1} << axis;
  return axis;
}

Formula tensordot_formula(const psm_array& a, const psm_array& b, const psm_axis_pairs& pairs,
                          psm_array& result) {
  Formula formula(a, b, result);
  if (pairs.count < 0 || pairs.count > std::min(a.ndim, b.ndim)) {
    fail(PSM_VALUE_ERROR, "cannot contract ", pairs.count, " axes: ", formula.shapes());
  }
  uint64_t of_a = 0, of_b = 0;
  for (int i = 0; i < pairs.count; ++i) {
    const int in_a = take_axis(a, "a", pairs.a[i], of_a),
              in_b = take_axis(b, "b", pairs.b[i], of_b);
    if (a.shape[in_a] != b.shape[in_b]) {
      fail(PSM_VALUE_ERROR, "axis ", in_a, " of a has length ", a.shape[in_a], ", but axis ", in_b,
           " of b has length ", b.shape[in_b], " (", formula.shapes(), ")");
    }
    formula.contract(in_a, in_b);
  }
  if (const int ndim = a.ndim + b.ndim - 2 * pairs.count; ndim > PSM_MAX_AXES) {
    fail(PSM_VALUE_ERROR, "the result would have ", ndim, " axes, but the limit is ", PSM_MAX_AXES);
  }
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (!(of_a >> axis & 1)) formula.keep(axis, kAbsent);
  }
  for (int axis = 0; axis < b.ndim; ++axis) {
    if (!(of_b >> axis & 1)) formula.keep(kAbsent, axis);
  }
  return formula;
}

Array usable_in_order(Queue& queue, const psm_array& x, psm_dtype dtype) {
  if (is_usable_once_aligned(queue, x, dtype)) return aligned(queue, x);
  Array result = allocate_in_order(queue, x, dtype);
  copy_distinct(queue, x, result);
  return result;
}

void fold(const Formula& formula, const Array (&arrays)[kOperands], Contraction& job) {
  for (int x = 0; x < kOperands; ++x) job.data[x] = arrays[x].data;
  for (const auto& [axes] : std::span(formula.indices, formula.count)) {
    const bool contracted = axes[kOut] == kAbsent;
    Axis axis{contracted ? formula.a.shape[axes[kA]] : formula.result.shape[axes[kOut]], {}};
    for (int x = 0; x < kOperands; ++x) {
      const int shift = std::countr_zero(static_cast<unsigned>(item_size(job.type_of(Operand(x)))));
      if (axes[x] != kAbsent) axis.strides[x] = arrays[x].strides[axes[x]] >> shift;
    }
    // A batch that shares one operand is one taller or wider product.
    AxisGroup& group = contracted              ? job.depth
                       : axis.strides[kB] == 0 ? job.rows
                       : axis.strides[kA] == 0 ? job.columns
                                               : job.batch;
    group.append(axis);
  }
  // Each group follows the larger of its two operands.
  job.batch.sort_by(kOut);
  job.rows.sort_by(job.depth.size >= job.columns.size ? kA : kOut);
  job.columns.sort_by(job.depth.size >= job.rows.size ? kB : kOut);
  job.depth.sort_by(job.rows.size >= job.columns.size ? kA : kB);
  if (job.depth.size == 0) job.depth = {}, job.depth.append({0, {}});
}

void contract(Queue& queue, const Formula& formula, const psm_matmul_options& options,
              const psm_array& out) {
  check_promotion(formula.a.dtype, out.dtype, "a");
  check_promotion(formula.b.dtype, out.dtype, "b");
  Contraction job;
  job.dtype = kernel_type(out.dtype, std::min(size_of(formula.a), size_of(formula.b)));
  job.conjugate[kA] = options.adjoint_a && kind_of(formula.a.dtype) == Kind::complex;
  job.conjugate[kB] = options.adjoint_b && kind_of(formula.b.dtype) == Kind::complex;
  job.alpha = checked_scalar(options.alpha, out.dtype, "alpha");
  job.beta = checked_scalar(options.beta, out.dtype, "beta");
  if (queue.device == PSM_CPU && out.dtype == PSM_BOOL && equals(job.alpha, 1) &&
      equals(job.beta, 0)) {
    job.dtype = PSM_BOOL;
  }
  accept_input(queue, formula.a, "a");
  accept_input(queue, formula.b, "b");
  accept_output(queue, out, formula.result, "out");
  if (size_of(out) == 0) return;

  const auto type_for = [&](const psm_array& x) {
    const bool keeps = queue.device == PSM_CPU && kind_of(job.dtype) != Kind::complex &&
                       item_size(job.dtype) > 2 && item_size(x.dtype) < item_size(job.dtype);
    return keeps ? x.dtype : job.dtype;
  };
  job.own_types[kA] = type_for(formula.a), job.own_types[kB] = type_for(formula.b);
  const auto is_in_the_way = [&](const psm_array& x) {
    return may_overlap(x, out) && is_usable_once_aligned(queue, x, type_for(x));
  };
  const bool in_place = is_usable_once_aligned(queue, out, job.dtype) &&
                        !is_in_the_way(formula.a) && !is_in_the_way(formula.b);
  const Array arrays[] = {
      usable_in_order(queue, formula.a, job.type_of(kA)),
      usable_in_order(queue, formula.b, job.type_of(kB)),
      in_place ? aligned_room(queue, out) : allocate_in_order(queue, out, job.dtype)};
  if (arrays[kOut].owner && !equals(job.beta, 0)) copy(queue, out, arrays[kOut]);
  fold(formula, arrays, job);
  queue.matmul(job);
  if (arrays[kOut].owner) copy(queue, arrays[kOut], out);
}

}  // namespace

void matmul_shape(const psm_array* a, const psm_array* b, const psm_matmul_options& options,
                  psm_array& result) {
  matmul_formula(outline(a, "a"), outline(b, "b"), options, result);
}

void matmul(Queue& queue, const psm_array* a, const psm_array* b, const psm_matmul_options& options,
            const psm_array* out) {
  psm_array expected;
  const Formula formula = matmul_formula(checked(a, "a"), checked(b, "b"), options, expected);
  contract(queue, formula, options, checked(out, "out"));
}

void tensordot_shape(const psm_array* a, const psm_array* b, const psm_axis_pairs& axes,
                     psm_array& result) {
  tensordot_formula(outline(a, "a"), outline(b, "b"), axes, result);
}

void tensordot(Queue& queue, const psm_array* a, const psm_array* b, const psm_axis_pairs& axes,
               const psm_array* out) {
  psm_array expected;
  const Formula formula = tensordot_formula(checked(a, "a"), checked(b, "b"), axes, expected);
  contract(queue, formula, kPlainMatmul, checked(out, "out"));
}

}  // namespace psm
