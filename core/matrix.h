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

Array values_of(const Matrix& a);
// The row of each entry, as given.
Buffer rows_of(Queue& queue, const Pattern& pattern);

// An unprepared matrix on the queue's device. It may share the pattern of `a`, never its values.
Matrix copy_matrix(Queue& queue, const psm_sparse& a, psm_dtype dtype, bool reused);
Matrix new_matrix(Queue& queue, const psm_sparse* a, psm_dtype dtype);
Matrix matrix_from_dense(Queue& queue, const psm_array& a, psm_dtype dtype);
Matrix with_values(Queue& queue, const Matrix& a, const psm_array& values);
void write_entries(Queue& queue, const Matrix& a, const psm_array* rows, const psm_array* columns,
                   const psm_array* values);

}  // namespace psm
