// Stand-ins for arrays that kernels could use where they are, but for a misaligned address.
//
// Strides choose kernels, and so the order of sums; addresses must not. A stand-in therefore has
// strides like its array's: the same order and signs, with zeros and gaps in the same places.
#pragma once

#include "core/array.h"

namespace psm {

bool is_usable_once_aligned(const Queue& queue, const psm_array& x, psm_dtype dtype);

// `x` itself if its address is aligned, else a stand-in, which has an owner and no contents yet.
Array aligned_room(Queue& queue, const psm_array& x);
// The same, with the contents of `x`.
Array aligned(Queue& queue, const psm_array& x);

// A new array whose strides are in the order of x's, and 0 where x's are. With `alike` they keep
// their signs too, and each gap shrinks by multiples of 16 bytes.
Array allocate_in_order(Queue& queue, const psm_array& x, psm_dtype dtype, bool alike = false);
// Copies between arrays whose strides are 0 on the same axes.
void copy_distinct(Queue& queue, psm_array from, psm_array to);

}  // namespace psm
