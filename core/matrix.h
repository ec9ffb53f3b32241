// The owned sparse matrix: a pattern and values, each shared between handles, and what kernels
// need of them, built on first use.
#pragma once

#include "core/lazy.h"
#include "core/sparse_arrays.h"

namespace psm {

// One orientation of a pattern, as kernels read it.
struct Layout {
  Compressed compressed;
  Structure csr;
  std::unique_ptr<Plan> plan;
};

struct Pattern {
  int device;
  bool reused;
  // In entry order: CSR as in Compressed, or COO with 32-bit indices.
  Structure given;
  Buffer major, minor;
  Lazy<Layout> layouts[2];  // As given, and transposed.
};

// Values in the order and type of one kernel.
struct Coefficients {
  Buffer slots, packed;
  LateValues late;
};

struct Values {
  psm_dtype dtype;
  Buffer entries;
  // Set if a CUDA graph writes `entries`: each replay may change them, so nothing is kept.
  bool is_replayed;
  Lazy<Coefficients> coefficients[2][2][kTypeCount];  // By transposed, conjugated and type.
};

// A kernel's sparse operand, with whatever temporary memory stands behind it.
struct HeldOperand : SparseOperand {
  Buffer held[3];
  std::shared_ptr<const void> planned;  // What holds the plan.
};

}  // namespace psm

struct psm_matrix {
  std::shared_ptr<const psm::Pattern> pattern;
  std::shared_ptr<const psm::Values> values;
  bool transposed = false, conjugated = false;

  psm::SparseShape shape() const;
  int64_t bytes() const;
};

namespace psm {

using Matrix = psm_matrix;

Matrix new_matrix(Queue& queue, const psm_sparse* a, psm_dtype dtype);

Matrix matrix_from_dense(Queue& queue, const psm_array& a, psm_dtype dtype);
Matrix with_values(Queue& queue, const Matrix& a, const psm_array& values);
void write_entries(Queue& queue, const Matrix& a, const psm_array* rows, const psm_array* columns,
                   const psm_array* values);

// The operand of a product, for an `a` that has passed checked_shape.
HeldOperand product_operand(Queue& queue, const psm_sparse& a, bool transpose, bool conjugate,
                            psm_dtype dtype);
// The pattern alone, in whichever orientation is at hand; `transposed` tells which.
HeldOperand pattern_operand(Queue& queue, const psm_sparse& a, bool& transposed);
// Whether writing `out` could change the arrays of `a`.
bool may_overlap(const psm_sparse& a, const psm_array& out);

}  // namespace psm
