#include "core/sparse_operands.h"

#include "core/gpu.h"
#include "core/operands.h"

namespace psm {
namespace {

Layout planned(Queue& queue, const Pattern& pattern, const Structure& shape,
               const Compressed& rows) {
  const Structure csr{PSM_CSR,
                      shape.rows,
                      shape.columns,
                      shape.nnz,
                      {rows.offsets->data, true},
                      {rows.columns->data, false}};
  return {rows, csr, queue.plan(csr, pattern.reused)};
}

Layout build_layout(Queue& queue, const Pattern& pattern, bool transpose) {
  queue.reads(pattern.major);
  queue.reads(pattern.minor);
  const auto regrouped = [&](Compressed (Queue::*group)(const Structure&)) {
    const Buffer rows = rows_of(queue, pattern);
    Structure coo = pattern.given;
    coo.format = PSM_COO;
    coo.major = {rows->data, false};
    if (transpose) coo = transposed(coo);
    return planned(queue, pattern, coo, (queue.*group)(coo));
  };
  Layout layout =
      transpose || pattern.given.format == PSM_COO
          ? regrouped(&Queue::compress)
          : planned(queue, pattern, pattern.given, {pattern.major, pattern.minor, nullptr});
  if (layout.plan->wants_sorted_rows) {
    // It takes more memory, so it is kept only if it does gain.
    Layout sorted = regrouped(&Queue::sort);
    if (sorted.plan->uses_sorted_rows) layout = std::move(sorted);
  }
  queue.publish();
  return layout;
}

const Layout& layout_of(Queue& queue, const Pattern& pattern, bool transpose) {
  const Layout& layout = pattern.layouts[transpose].get([&] {
    if (!queue.capturing()) return build_layout(queue, pattern, transpose);
    const auto outside = gpu::open_private_queue(queue.device);
    Layout built = build_layout(*outside, pattern, transpose);
    outside->finish();
    return built;
  });
  const Compressed& compressed = layout.compressed;
  queue.reads(compressed.offsets);
  queue.reads(compressed.columns);
  if (compressed.entries) queue.reads(compressed.entries);
  return layout;
}

SparseOperand operand_of(const Layout& layout) {
  const Buffer& entries = layout.compressed.entries;
  return {layout.csr, nullptr, entries ? entries->as<int64_t>() : nullptr, layout.plan.get(),
          nullptr};
}

Coefficients arrange(Queue& queue, const Matrix& a, SparseOperand operand, bool conjugate,
                     psm_dtype dtype) {
  queue.reads(a.values->entries);
  const Array converted = usable(queue, values_of(a), dtype, conjugate);
  Buffer slots = converted.owner ? converted.owner : a.values->entries;
  if (operand.entries) {
    const int64_t nnz = operand.structure.nnz;
    slots = allocate_vector(queue, nnz, dtype).owner;
    queue.gather(converted.data, operand.entries, nnz, item_size(dtype), slots->data);
  }
  operand.values = slots->data;
  const Buffer packed = queue.pack(operand, dtype);
  queue.publish();
  return {slots, packed, {}};
}

// Whether the queue can use the arrays of `a` without making a matrix of them.
bool can_borrow(const Queue& queue, const psm_sparse& a, bool transpose) {
  return queue.device == PSM_CPU || (!a.matrix && a.format == (transpose ? PSM_CSC : PSM_CSR));
}

HeldOperand borrowed_pattern(Queue& queue, const psm_sparse& a, bool transpose) {
  const CheckedIndices indices(queue, a, true);
  return {{transpose ? transposed(indices.structure) : indices.structure, nullptr, nullptr,
           indices.plan.get(), nullptr},
          {indices.major.owner, indices.minor.owner},
          indices.plan};
}

// Whether `a` is a matrix that the queue can use as it is.
bool is_resident(const Queue& queue, const psm_sparse& a) {
  if (a.matrix) check_device(queue, a.matrix->pattern->device, "a");
  return a.matrix && a.matrix->pattern->device == queue.device;
}

}  // namespace

HeldOperand prepared_operand(Queue& queue, const Matrix& a, bool transpose, bool conjugate,
                             psm_dtype dtype) {
  transpose ^= a.transposed;
  conjugate = conjugate != a.conjugated && kind_of(a.values->dtype) == Kind::complex;
  HeldOperand operand{operand_of(layout_of(queue, *a.pattern, transpose)), {}, a.pattern};
  const auto build = [&] { return arrange(queue, a, operand, conjugate, dtype); };
  const Lazy<Coefficients>& kept = a.values->coefficients[transpose][conjugate][dtype];
  const auto hold = [&](const Coefficients& coefficients) {
    queue.reads(coefficients.slots);
    if (coefficients.packed) queue.reads(coefficients.packed);
    operand.values = coefficients.slots->data;
    operand.packed = coefficients.packed.get();
    operand.held[0] = coefficients.slots;
    operand.held[1] = coefficients.packed;
  };
  // What a graph computes does not exist until it is replayed, so it cannot be kept.
  if (!kept.peek() && (a.values->is_replayed || queue.capturing())) {
    hold(build());
  } else {
    hold(kept.get(build));
    operand.late = &kept.peek()->late;
  }
  return operand;
}

HeldOperand product_operand(Queue& queue, const psm_sparse& a, bool transpose, bool conjugate,
                            psm_dtype dtype) {
  if (is_resident(queue, a)) return prepared_operand(queue, *a.matrix, transpose, conjugate, dtype);
  if (!can_borrow(queue, a, transpose)) {
    return prepared_operand(queue, copy_matrix(queue, a, dtype, false), transpose, conjugate,
                            dtype);
  }
  HeldOperand operand = borrowed_pattern(queue, a, transpose);
  accept_input(queue, *a.values, "values");
  Array values = usable_vector(queue, *a.values, dtype, conjugate);
  // A GPU loads four aligned values at once, which must not reach past a caller's array.
  const bool has_quads = reinterpret_cast<uintptr_t>(values.data) % (4 * item_size(dtype)) == 0 &&
                         (values.owner || values.shape[0] % 4 == 0);
  if (queue.device != PSM_CPU && !has_quads) values = copy_of(queue, values, dtype);
  operand.values = values.data;
  operand.held[2] = values.owner;
  return operand;
}

HeldOperand pattern_operand(Queue& queue, const psm_sparse& a, bool& transposed) {
  const bool resident = is_resident(queue, a);
  if (!resident && can_borrow(queue, a, a.format == PSM_CSC)) {
    transposed = a.format == PSM_CSC;
    return borrowed_pattern(queue, a, transposed);
  }
  const Matrix matrix =
      resident ? *a.matrix : copy_matrix(queue, a, checked_shape(&a).dtype, false);
  // The given order needs no sorting, and writes the result in place.
  transposed = matrix.transposed;
  return {operand_of(layout_of(queue, *matrix.pattern, false)), {}, matrix.pattern};
}

bool may_overlap(const psm_sparse& a, const psm_array& out) {
  return !a.matrix &&
         (may_overlap(*a.major, out) || may_overlap(*a.minor, out) || may_overlap(*a.values, out));
}

}  // namespace psm
