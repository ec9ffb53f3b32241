// Gives a kernel its sparse operand: borrowed arrays, or the layout and values that a matrix keeps.
#pragma once

#include "core/matrix.h"

namespace psm {

// A kernel's sparse operand, with whatever temporary memory stands behind it.
struct HeldOperand : SparseOperand {
  Buffer held[3];
  std::shared_ptr<const void> planned;  // What holds the plan.
};

// Builds what a matrix on the queue's device does not have yet.
HeldOperand prepared_operand(Queue& queue, const Matrix& a, bool transpose, bool conjugate,
                             psm_dtype dtype);
// The operand of a product, for an `a` that has passed checked_shape.
HeldOperand product_operand(Queue& queue, const psm_sparse& a, bool transpose, bool conjugate,
                            psm_dtype dtype);
// The pattern alone, in whichever orientation is at hand; `transposed` tells which.
HeldOperand pattern_operand(Queue& queue, const psm_sparse& a, bool& transposed);
// Whether writing `out` could change the arrays of `a`.
bool may_overlap(const psm_sparse& a, const psm_array& out);

}  // namespace psm
