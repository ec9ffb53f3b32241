// How a pattern's rows are dealt out to threads. Kernels read the CSR arrays in place, so a plan
// holds positions only, and new values need no preparation.
#pragma once

#include "cuda/queue.h"

namespace psm::gpu {

// Class c holds lengths in (2^(c-1), 2^c]. A row too long for the last is cut into pieces.
constexpr int kLengthClasses = 14;

// A row, or a piece of a cut one.
struct alignas(16) Piece {
  int64_t begin;
  int32_t length;
  int32_t target;  // The row, or the complement of a slot for a partial result.
};

struct CutRow {
  int32_t row, first_slot, slots;
};

// A tile is a range of columns whose rows of `b`, cut to one line each, fit in shared memory.
constexpr int kLineBytes = 128;

struct Tiling {
  int count = 0;  // 0 where tiles would not pay.
  int height;
  int chunks;
  Buffer cuts;    // int32_t[count + 1][rows]: the first slot of each row in each tile.
  Buffer bounds;  // int32_t[chunks + 1]: equal work, as positions in `cuts`.
};

struct RowPlan : Plan {
  // Rows up to this length are taken as they come, which keeps neighbours together.
  int32_t ordinary_length;
  int32_t ordinary_mean;
  // The others, longest class first.
  Buffer pieces;
  int32_t class_counts[kLengthClasses] = {};
  Buffer cut_rows;
  int32_t cut_count = 0, slot_count = 0, most_slots = 0;
  Tiling tiling;

  int64_t bytes() const override {
    int64_t total = 0;
    for (const Buffer& buffer : {pieces, cut_rows, tiling.cuts, tiling.bounds}) {
      if (buffer) total += buffer->bytes;
    }
    return total;
  }
};

// Whether a pattern of this shape and density could use tiles, if its rows are sorted.
bool suits_tiles(const Device& device, const Structure& csr);
Tiling plan_tiles(StreamQueue& queue, const Structure& csr);

}  // namespace psm::gpu
