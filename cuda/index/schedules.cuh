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

// These do nothing if there is a verdict that forbids it.
void move_each(const StreamQueue& queue, const Indexing& job, const Verdict* verdict);
void move_last(const StreamQueue& queue, const Indexing& job, const Groups& groups,
               const Verdict* verdict);
bool suits_buckets(const Device& device, const Indexing& job);
void add_buckets(const StreamQueue& queue, const Indexing& job, const Scan& scan);

// These do a whole job, and give what Queue::index does.
bool is_short(const Targets& job);
int64_t move_short(StreamQueue& queue, const Indexing& job);  // As move_last.
int64_t add_short(StreamQueue& queue, const Indexing& job);
// These give nothing, and write nothing, if the job does not suit them.
std::optional<int64_t> add_by_atomics(StreamQueue& queue, const Indexing& job);
std::optional<int64_t> copy_by_atomics(StreamQueue& queue, const Indexing& job);

// Of a sorted entry or a carry that is to be left out, and beyond the list's ends.
constexpr int kNoTarget = -1;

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
