// The fronts: each checks its arguments once, for every device, and hands over plain jobs.
#pragma once

#include "core/queue.h"

namespace psm {

void spmm_shape(const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
                psm_array& result);
void spmm(Queue& queue, const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
          const psm_array* out);

void sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y, psm_array& result);
void sddmm(Queue& queue, const psm_sparse* a, const psm_array* x, const psm_array* y,
           const psm_array* out);

}  // namespace psm
