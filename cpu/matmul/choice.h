// The choices that hold for the whole of a dense product, whatever the number of threads.
#pragma once

#include "core/contraction.h"

namespace psm::cpu {

enum class DenseKernel { tiles, sweeps, strips, dots, pairs };

// An axis that is broadcast in both inputs may arrive as the closest of the rows. This makes it the
// columns if there are none, and otherwise the farthest of the rows.
void regroup_repeats(Contraction& job);
bool should_transpose(const Contraction& job);
// `total_size` is the bytes of an accumulator.
DenseKernel choose_kernel(const Contraction& job, int total_size);
// Whether b is the transpose of a. Each sum then has the terms of its mirror image, in the same
// order, and so the same bits.
bool is_symmetric(const Contraction& job);

}  // namespace psm::cpu
