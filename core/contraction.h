// A dense product as the devices see it: every axis in one of four groups, with its strides.
#pragma once

#include <optional>
#include <utility>

#include "core/axes.h"
#include "core/jobs.h"

namespace psm {

inline constexpr psm_scalar kZero{0, 0, 0, true}, kOne{1, 0, 1, true};

enum Operand { kA, kB, kOut, kOperands };

// Strides count elements, and are 0 in an operand that lacks the axis.
using AxisGroup = AxisList<kOperands>;
using Axis = AxisGroup::Axis;

// out[batch, row, column] = alpha * sum(a[batch, row, depth] * b[batch, depth, column]) + beta *
// out for a kernel type, with the rules of Product for `out`, alpha and beta. Only `depth` may be
// empty. The host also takes bool, if alpha is 1 and beta is 0.
//
// An operand that is not aligned arrives as a copy with its strides in the same order. So what
// affects rounding may depend on sizes and on the order of strides, but not on their values.
struct Contraction {
  psm_dtype dtype;
  void* data[kOperands];
  bool conjugate[2];  // By operand, and only for complex types.
  psm_scalar alpha, beta;
  AxisGroup batch, rows, columns, depth;
  // The host converts an input a block at a time, so there it may keep a type of its own.
  std::optional<psm_dtype> own_types[2];

  psm_dtype type_of(Operand x) const { return x == kOut ? dtype : own_types[x].value_or(dtype); }
  // The group that an input has for itself.
  const AxisGroup& side(Operand x) const { return x == kA ? rows : columns; }
  bool runs_along_depth(Operand x) const { return depth.step(x) < side(x).step(x); }

  // The same product, with the roles of a and b exchanged.
  void transpose() {
    std::swap(data[kA], data[kB]);
    std::swap(conjugate[kA], conjugate[kB]);
    std::swap(own_types[kA], own_types[kB]);
    std::swap(rows, columns);
    for (AxisGroup* group : {&batch, &rows, &columns, &depth}) group->swap_arrays(kA, kB);
  }
};

// A sparse product whose matrix has been spread over zeros.
inline Contraction dense_product(const Dense& a, int64_t rows, int64_t depth, const Product& job) {
  Contraction dense{job.dtype, {a.data, job.b.data, job.out.data}, {}, job.alpha, job.beta};
  dense.rows.append({rows, {a.row_stride, 0, job.out.row_stride}});
  dense.columns.append({job.n, {0, job.b.column_stride, job.out.column_stride}});
  dense.depth.append({depth, {a.column_stride, job.b.row_stride, 0}});
  return dense;
}

}  // namespace psm
