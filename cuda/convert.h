#pragma once

#include "cuda/queue.h"

namespace psm::gpu {

// Calls visit(T{}) for a type of this size, which needs no more alignment than NumPy gives it.
template <class Visit>
void dispatch_size(int size, Visit&& visit) {
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  if (size == 4) return visit(uint32_t{});
  if (size == 8) return visit(Complex<float>{});
  visit(Complex<double>{});
}

// Whether every row of `x` is contiguous and can be read as whole, aligned vectors.
bool has_vector_rows(const Dense& x, int64_t columns, int item_size);

// Whether a row's address takes one 32-bit multiplication.
inline bool has_short_stride(const Dense& x, int item_size) {
  return static_cast<uint64_t>(x.row_stride * item_size) <= UINT32_MAX;
}

// Whether `x` can be read as the result of pad_rows can.
inline bool is_padded(const Dense& x, int64_t columns, int item_size) {
  return has_vector_rows(x, columns, item_size) && has_short_stride(x, item_size);
}

// Whether `reads` reads of single rows of `x`, which is not padded, repay a padded copy.
bool is_worth_padding(const Dense& x, int64_t rows, int64_t columns, int64_t reads);

// A copy whose rows are whole vectors, with zeros at their ends. `memory` gets its buffer.
Dense pad_rows(StreamQueue& queue, const Dense& x, int64_t rows, int64_t columns, int item_size,
               Buffer& memory);

}  // namespace psm::gpu
