// What the kernels of the index operations share.
#pragma once

#include "cuda/strided.cuh"

namespace psm::gpu {

constexpr int kIndexThreads = 256;

// A slice as units of one size, which are threads' shares of it.
struct Units {
  // `unit_bytes` divides the contiguous run of the slice.
  Units(const Indexing& job, int unit_bytes);

  Axes axes;
  int64_t count;
  // How many lie closer together than one slice to the next, in either array. Neighbouring threads
  // take those, and then go on to the next index; with 1 they walk only the index.
  int64_t close;
};

// The largest power of two, up to kVectorBytes, that divides the run and every stride.
int widest_unit(const Indexing& job);

// The entries by target, and in their own order where those are equal.
struct SortedIndex {
  Indices targets() const { return {target_memory->data, wide}; }
  Indices positions() const { return {position_memory->data, wide}; }

  Buffer target_memory, position_memory;
  bool wide;
};
// With `carries_slices`, the slices are single 32-bit words, which take the place of narrow
// positions.
SortedIndex sort_index(StreamQueue& queue, const Indexing& job, bool carries_slices = false);

void move_slices(StreamQueue& queue, const Indexing& job);
void add_slices(StreamQueue& queue, const Indexing& job);

}  // namespace psm::gpu
