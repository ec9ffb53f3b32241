// The two kernels of a reduction, and how many threads share each result.
#pragma once

#include "core/strided_jobs.h"
#include "cuda/queue.h"

namespace psm::gpu {

constexpr int kReduceThreads = 256;
// Loads that a thread has in flight. With a GPU full of threads, they cover memory's latency.
constexpr int kReduceDepth = 4;

struct Sharing {
  int lanes;  // Neighbouring threads with different results; 1 in the kernel for rows.
  int share;  // Threads with the same results, a power of two.
};

void reduce_rows(const StreamQueue& queue, const Reduction& job, Sharing sharing);
void reduce_columns(const StreamQueue& queue, const Reduction& job, Sharing sharing);

}  // namespace psm::gpu
