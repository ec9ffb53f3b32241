// Sorts and scans. CUB is slow to compile, so it stays behind these.
#pragma once

#include "cuda/queue.h"

namespace psm::gpu {

// Sorts int64_t `values` by bits [first_bit, end_bit) of uint64_t `keys`, keeping the order of
// ties. Both buffers may be replaced.
void sort_pairs(StreamQueue& queue, Buffer& keys, Buffer& values, int64_t count, int first_bit,
                int end_bit);
// The same for uint32_t keys, by their first `bits`. Values have 4 or 8 bytes, as their buffer
// tells.
void sort_narrow_pairs(StreamQueue& queue, Buffer& keys, Buffer& values, uint32_t count, int bits);

// Replaces each element by the sum of those before it.
void exclusive_sum(StreamQueue& queue, int64_t* values, int64_t count);

}  // namespace psm::gpu
