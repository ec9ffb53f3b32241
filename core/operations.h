// The fronts: each checks its arguments once, for every device, and hands over plain jobs.
#pragma once

#include "core/strided_jobs.h"

namespace psm {

void spmm_shape(const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
                psm_array& result);
void spmm(Queue& queue, const psm_sparse* a, const psm_array* b, const psm_spmm_options& options,
          const psm_array* out);

inline constexpr psm_matmul_options kPlainMatmul{false, false, kOne, kZero};

void matmul_shape(const psm_array* a, const psm_array* b, const psm_matmul_options& options,
                  psm_array& result);
void matmul(Queue& queue, const psm_array* a, const psm_array* b, const psm_matmul_options& options,
            const psm_array* out);

void tensordot_shape(const psm_array* a, const psm_array* b, const psm_axis_pairs& axes,
                     psm_array& result);
void tensordot(Queue& queue, const psm_array* a, const psm_array* b, const psm_axis_pairs& axes,
               const psm_array* out);

void sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y, psm_array& result);
void sddmm(Queue& queue, const psm_sparse* a, const psm_array* x, const psm_array* y,
           const psm_array* out);

void reduce_shape(const psm_array* x, const psm_reduce_options& options, psm_array& result);
void reduce(Queue& queue, const psm_array* x, const psm_reduce_options& options,
            const psm_array* out);

// Returns the axis, counted from the start.
int index_select_shape(const psm_array* x, int axis, const psm_array* index, psm_array& result);
void index_select(Queue& queue, const psm_array* x, int axis, const psm_array* index,
                  const psm_array* out);
// `scalar` is the alpha of "add" or the value of "fill", which has no `source`.
void index_write(Queue& queue, IndexOperation operation, const psm_array* x, int axis,
                 const psm_array* index, const psm_array* source, psm_scalar scalar,
                 const psm_array* out);

}  // namespace psm
