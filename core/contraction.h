// A dense product as the devices see it: every axis in one of four groups, with its strides.
#pragma once

#include <cstdlib>
#include <optional>
#include <utility>

#include "core/jobs.h"

namespace psm {

inline constexpr psm_scalar kZero{0, 0, 0, true}, kOne{1, 0, 1, true};

enum Operand { kA, kB, kOut, kOperands };

// Strides count elements, and are 0 in an operand that lacks the axis.
struct Axis {
  int64_t length;
  int64_t strides[kOperands];
};

// Axes that are counted through as one, outermost first. There is always at least one.
struct AxisGroup {
  AxisGroup() { axes[0] = {1, {}}; }

  // Adds an innermost axis. It joins the one before if they are adjacent in every operand.
  void append(const Axis& axis) {
    if (axis.length == 1) return;
    Axis& last = axes[count - 1];
    bool adjacent = true;
    for (int x = 0; x < kOperands; ++x)
      adjacent &= last.strides[x] == axis.length * axis.strides[x];
    if (size == 1 || adjacent) {
      last = {last.length * axis.length, {axis.strides[kA], axis.strides[kB], axis.strides[kOut]}};
    } else {
      axes[count++] = axis;
    }
    size *= axis.length;
  }

  // Gives an operand strides without gaps, from `stride` up, and returns the next.
  int64_t pack(Operand x, int64_t stride) {
    for (int i = count - 1; i >= 0; stride *= axes[i--].length) axes[i].strides[x] = stride;
    return stride;
  }

  // The group as one operand has it, which may leave fewer axes.
  AxisGroup only(Operand x) const {
    AxisGroup group;
    for (const Axis& axis : *this) {
      Axis own{axis.length, {}};
      own.strides[x] = axis.strides[x];
      group.append(own);
    }
    return group;
  }

  const Axis* begin() const { return axes; }
  const Axis* end() const { return axes + count; }
  const Axis& inner() const { return axes[count - 1]; }
  // How far apart neighbours are in an operand; a lone position has none.
  uint64_t step(Operand x) const { return size > 1 ? std::abs(inner().strides[x]) : UINT64_MAX; }

  int count = 1;
  int64_t size = 1;
  Axis axes[PSM_MAX_AXES];
};

// out[batch, row, column] = alpha * sum(a[batch, row, depth] * b[batch, depth, column]) + beta *
// out for a kernel type, with the rules of Product for `out`, alpha and beta. Only `depth` may be
// empty.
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
    for (AxisGroup* group : {&batch, &rows, &columns, &depth}) {
      for (int i = 0; i < group->count; ++i) {
        std::swap(group->axes[i].strides[kA], group->axes[i].strides[kB]);
      }
    }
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
