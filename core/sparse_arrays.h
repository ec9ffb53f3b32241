// Checks arrays of indices, and those in which a caller gives a sparse matrix.
#pragma once

#include "core/transfer.h"

namespace psm {

// The length of a 1-D array of integers.
int64_t checked_index_length(const psm_array* x, const char* name);
// As contiguous int32 or int64. Unsigned values too large for that turn negative.
Array usable_indices(Queue& queue, const psm_array& x, const char* name);
// One element of a 1-D array of integers, for a message.
std::string element_text(Queue& queue, const psm_array& x, int64_t position);

struct SparseShape {
  int64_t rows, columns, nnz;
  psm_dtype dtype;
};

// Everything that can be checked without reading an index.
SparseShape checked_shape(const psm_sparse* a);

// Indices that are usable on a queue's device and known to be in range.
struct CheckedIndices {
  // `a` has passed checked_shape and has no `matrix`. If it `is_borrowed`, see Queue::admit.
  CheckedIndices(Queue& queue, const psm_sparse& a, bool is_borrowed = false);

  Array major, minor;
  Structure structure;
  std::shared_ptr<const Plan> plan;
};

// The same arrays, read as the transpose.
Structure transposed(Structure structure);

}  // namespace psm
