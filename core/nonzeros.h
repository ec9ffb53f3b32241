// The entries of a dense matrix that are not zero, in row-major order.
#pragma once

#include "core/array.h"

namespace psm {

struct CooArrays {
  Array rows, columns, values;
};

// They are where `a` is, so that only they need travel to a GPU.
CooArrays find_nonzeros(Queue& queue, const psm_array& a);

// What Queue::locate gives.
struct Nonzeros {
  Nonzeros(Queue& queue, int64_t count)
      : count(count),
        rows(queue.allocate(count * sizeof(int32_t))),
        columns(queue.allocate(count * sizeof(int32_t))),
        places(queue.allocate(count * sizeof(int64_t))) {}

  struct Writer {
    // `position` counts all elements in row-major order.
    PSM_INLINE void write(int64_t entry, uint64_t position) const {
      const int64_t row = position / width, column = position % width;
      rows[entry] = static_cast<int32_t>(row);
      columns[entry] = static_cast<int32_t>(column);
      places[entry] = row * x.row_stride + column * x.column_stride;
    }

    int32_t *rows, *columns;
    int64_t* places;
    uint64_t width;
    Dense x;
  };

  Writer writer(uint64_t width, const Dense& x) const {
    return {rows->as<int32_t>(), columns->as<int32_t>(), places->as<int64_t>(), width, x};
  }

  int64_t count;
  Buffer rows, columns;
  Buffer places;  // Where each is in the matrix, for Queue::gather.
};

}  // namespace psm
