// What the kernels of the index operations share.
#pragma once

#include "cuda/index/scan.cuh"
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
// The same, and it divides the addresses too.
int aligned_unit(const Indexing& job);

// The size of the fewest even parts of `count` that are within `most`.
inline int64_t even_share(int64_t count, int64_t most) {
  return divide_up(count, divide_up(count, most));
}

// These do nothing unless the scan's verdict allows it.
void move_each(const StreamQueue& queue, const Indexing& job, const Scan& scan);
void move_last(const StreamQueue& queue, const Indexing& job, const Scan& scan);
bool suits_chains(const Device& device, const Indexing& job);
void add_chains(const StreamQueue& queue, const Indexing& job, const Scan& scan);

// The entries by target, and in their own order where those are equal.
struct SortedIndex {
  Buffer targets, positions;
  bool wide;
  // A slice no larger than its position is sorted along in its place, and then read in order.
  bool carries_terms;
};
// Only the second needs a checked index.
SortedIndex sort_index(StreamQueue& queue, const Indexing& job);
void add_sorted(StreamQueue& queue, const Indexing& job, const SortedIndex& sorted);

}  // namespace psm::gpu
