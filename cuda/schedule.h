// Deals a list of rows out to teams of threads.
//
// A group of neighbouring threads, its lanes, spans one slice of the dense columns. A team is one
// or more neighbouring groups, which take turns at the entries of one row. Longer rows get larger
// teams, up to a whole block, so that every group has about as many entries: its chain.
// Sizes that are powers of two are given as their logarithms.
#pragma once

#include "cuda/plan.h"

namespace psm::gpu {

constexpr int kMaxTeamThreads = 512;

// What a kernel asks for.
struct Demand {
  int lane_bits;
  int64_t slices;
  int resident_threads;      // On one multiprocessor, as the kernel's registers allow.
  int extra_chain_bits = 0;  // For a kernel whose teams are costly to merge.
};

// The fewest lanes that span `vectors`, or else `most_lane_bits` and several slices.
Demand demand_for(int64_t vectors, int most_lane_bits, int resident_threads);

// A kernel's argument. Block (x, y) takes slice y, so that slices run one after another and only
// one of them competes for the caches.
struct Schedule {
  // Blocks with one team size. The last band takes the ordinary rows; the others, listed pieces.
  struct alignas(16) Band {
    uint32_t first_block, first, count, share_bits;
  };

  const int64_t* offsets;
  const Piece* pieces;
  int32_t ordinary_length;
  int32_t lane_bits, last_band;
  uint32_t blocks, slices, threads;
  Band bands[kLengthClasses];
};

Schedule make_schedule(StreamQueue& queue, const RowList& list, Demand demand);
// For a kernel whose groups finish their entries alone, and walk the slices themselves.
Schedule schedule_without_merging(StreamQueue& queue, const RowList& list, Demand demand);

}  // namespace psm::gpu
