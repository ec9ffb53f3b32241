// The kernels of the sparse product. `padded` is what is_padded says of `b`.
#pragma once

#include "cuda/plan.h"

namespace psm::gpu {

void multiply_by_rows(StreamQueue& queue, const SparseOperand& a, const Product& job, bool padded);
void multiply_by_tiles(StreamQueue& queue, const SparseOperand& a, const Product& job, bool padded);
// `b` must be padded.
void multiply_by_stacks(StreamQueue& queue, const SparseOperand& a, const Product& job);

bool prefers_dense(const Device& device, const SparseOperand& a, const Product& job);
void multiply_as_dense(StreamQueue& queue, const SparseOperand& a, const Product& job);

// A slot is n accumulators, rounded up to whole vectors of the product's type.
struct Partials {
  void* data = nullptr;
  int64_t stride = 0;
};

// Null if there are no slots.
Buffer allocate_partials(StreamQueue& queue, const Product& job, int64_t slots, Partials& result);

// The rows whose results are still in parts.
struct PartedRows {
  int32_t count, most_slots;
  // If null, row r is in the slots r, r + count, ..., of which there are `most_slots`.
  const CutRow* listed;
};

void merge_partials(StreamQueue& queue, const SparseOperand& a, const PartedRows& rows,
                    const Product& job, const Partials& partials);

}  // namespace psm::gpu
