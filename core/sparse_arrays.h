// Checks the arrays in which a caller gives a sparse matrix.
#pragma once

#include "core/transfer.h"

namespace psm {

struct SparseShape {
  int64_t rows, columns, nnz;
  psm_dtype dtype;
};

// Everything that can be checked without reading an index.
SparseShape checked_shape(const psm_sparse* a);

// Indices that are usable on a queue's device and known to be in range.
struct CheckedIndices {
  // `a` has passed checked_shape and has no `matrix`.
  CheckedIndices(Queue& queue, const psm_sparse& a);

  Array major, minor;
  Structure structure;
};

// The same arrays, read as the transpose.
Structure transposed(Structure structure);

}  // namespace psm
