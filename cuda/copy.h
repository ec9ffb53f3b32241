// Copies of dense matrices within one type, and the padded rows that kernels read fastest.
#pragma once

#include <bit>
#include <tuple>

#include "cuda/queue.h"

namespace psm::gpu {

// A type of this size, which needs no more alignment than NumPy gives it.
template <int Size>
using Item =
    std::tuple_element_t<std::countr_zero<unsigned>(Size),
                         std::tuple<uint8_t, uint16_t, uint32_t, Complex<float>, Complex<double>>>;

// Calls visit(Item<size>{}).
template <class Visit>
void dispatch_item(int size, Visit&& visit) {
  dispatch_size(size, [&](auto bytes) { visit(Item<decltype(bytes)::value>{}); });
}

struct CopyShape {
  int64_t rows, columns, padded_columns;  // The padding gets zeros.
};
void copy_matrix(const StreamQueue& queue, Dense from, Dense to, CopyShape shape, int item_size);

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
