#pragma once

#include "cuda/queue.h"

namespace psm::gpu {

// Whether every row of `x` is contiguous and can be read as whole, aligned vectors.
bool has_vector_rows(const Dense& x, int64_t columns, int item_size);

// A copy whose rows are whole vectors, with zeros at their ends. `memory` gets its buffer.
Dense pad_rows(StreamQueue& queue, const Dense& x, int64_t rows, int64_t columns, int item_size,
               Buffer& memory);

}  // namespace psm::gpu
