// What the files of the host's dense reductions share.
#pragma once

#include "cpu/kernels.h"

namespace psm::cpu {

// The results in one block. Columns of floats are then read a page at a time.
inline constexpr int64_t kBlockResults = 1024;

// Sets the totals of a block from all of its terms.
void find_totals(const Reduction& job, const ReduceTask& task);

// Whether one term can settle a result: a true one for "max" of bools, or a false one for "min".
inline bool is_search(const Combination& how) {
  return how.from == PSM_BOOL && is_extreme(how.reduce);
}
// As find_totals, for any number of terms, of which it reads few more than settle the block.
void search(const Reduction& job, const ReduceTask& task);

}  // namespace psm::cpu
