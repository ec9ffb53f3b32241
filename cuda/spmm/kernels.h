// The kernels of the sparse product. `padded` says that `b` has vector rows, maybe by padding.
#pragma once

#include "cuda/plan.h"

namespace psm::gpu {

struct Partials;

void multiply_by_rows(StreamQueue& queue, const SparseOperand& a, const Product& job, bool padded);
// Needs a tiling, and a padded `b`.
void multiply_by_tiles(StreamQueue& queue, const SparseOperand& a, const Product& job);

// The rows whose results are still in parts.
struct PartedRows {
  const int64_t* offsets;
  int32_t count, most_slots;
  // If null, row r is in the slots r, r + count, ..., of which there are `most_slots`.
  const CutRow* listed;
};

void merge_partials(StreamQueue& queue, const PartedRows& rows, const Product& job,
                    const Partials& partials);

}  // namespace psm::gpu
