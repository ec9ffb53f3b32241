// How a dense product is cut into pieces for threads, and those into blocks for the caches.
#pragma once

#include "cpu/matmul/view.h"

namespace psm::cpu {

// Sizes count elements.
struct Blocking {
  // May transpose `job`. `threads` affects nothing that could change a bit.
  Blocking(Contraction& job, int threads);

  int lanes;       // In an element: two if it is complex.
  int total_size;  // The bytes of its accumulator.
  int64_t panel;   // The columns of one panel of b.

  // These set the order of each sum: blocks of the depth within parts of it.
  bool as_dots;
  int64_t depth, part_depth;

  // One piece, and the rows of it that are packed and finished at a time.
  int64_t members, height, width, band;
};

}  // namespace psm::cpu
