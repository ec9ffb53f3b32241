// How a dense product is cut into pieces for threads, and those into blocks for the caches.
#pragma once

#include "cpu/matmul/choice.h"
#include "cpu/matmul/view.h"

namespace psm::cpu {

// A result that mirrors is computed in whole squares of this side.
inline constexpr int64_t kMirrorSide = 64;

// Sizes count elements.
struct Blocking {
  // `threads` affects nothing that could change a bit.
  Blocking(const Contraction& job, int threads);

  // The most terms in the block that follows one of `terms`, or in the first if that is 0.
  int64_t depth_after(int64_t terms) const { return std::clamp(8 * terms, first_depth, depth); }

  int total_size;  // The bytes of an element's accumulator.
  int64_t panel;   // The columns of one panel of b.

  // These set the order of each sum: the kernel, and blocks of the depth within parts of it.
  DenseKernel kernel;
  bool streams_b;  // A few rows of it at a time, so the sums are updated very often.
  int64_t depth, part_depth;
  int64_t first_depth;  // Less than `depth` for bools, whose sums may end there.

  // One piece, and the rows of it that are packed and finished at a time.
  int64_t members, height, width, band;
  bool is_shared;  // Whether there is enough work for several threads.
  bool mirrors;    // Whether the result above the diagonal is copied from the rest.

 private:
  void cut_depth(const Contraction& job, int64_t most_pieces);
  void cut_result(const Contraction& job);
  void cut_for_threads(const Contraction& job, int64_t wanted);
};

}  // namespace psm::cpu
