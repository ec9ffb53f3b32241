// How a kernel finds out the lengths of the rows.
#pragma once

#include "cuda/inquiry.cuh"
#include "cuda/plan.h"

namespace psm::gpu {

// Rows this short end within two steps of a kernel, so sorting them would gain nothing.
constexpr int kShortClass = 3;
constexpr int kLastClass = kLengthClasses - 1;

struct Survey {
  // Every thread of the grid calls it. The offsets need not be checked.
  __device__ void take(Indices offsets, int64_t rows) {
    __shared__ int32_t counts[kLengthClasses];
    if (threadIdx.x < kLengthClasses) counts[threadIdx.x] = 0;
    __syncthreads();
    int64_t most = 0;
    const int64_t step = int64_t{gridDim.x} * blockDim.x;
    for (int64_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += step) {
      const int64_t length = offsets[row + 1] - offsets[row];
      const int length_class = class_of(length);
      most = max(most, length);
      if (length_class > kLastClass) {
        atomicAdd(&cut_count, 1);
        atomicAdd(&slot_count, divide_up(length, int64_t{1} << kLastClass));
      } else if (length_class > kShortClass) {
        atomicAdd(&counts[length_class], 1);
      }
    }
    for (int mask = 1; mask < kWarp; mask *= 2) most = max(most, shuffle_xor(most, mask));
    if (threadIdx.x % kWarp == 0) raise_to(longest, most);
    __syncthreads();
    if (threadIdx.x < kLengthClasses && counts[threadIdx.x] > 0) {
      atomicAdd(&class_counts[threadIdx.x], counts[threadIdx.x]);
    }
  }

  unsigned long long longest;
  int32_t class_counts[kLengthClasses];  // Of rows that are not cut.
  int32_t cut_count, slot_count;
};

// For rows that are surveyed already, and serve one operation.
RowList list_rows_once(StreamQueue& queue, const Structure& a, const Survey& survey);

}  // namespace psm::gpu
