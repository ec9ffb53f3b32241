// The schedules of a dense product. matmul.cpp chooses among them.
#pragma once

#include <optional>

#include "cuda/queue.h"

namespace psm::gpu {

// The width of the narrowest tiles.
constexpr int64_t kNarrowSide = 16;

// What decides which instructions can be used, and are fast.
struct Abilities {
  bool has_fast_doubles;  // Tensor cores that take float64 at the rate of plain float32.
  bool has_warpgroups;    // Hopper's asynchronous products, which later GPUs lack.
};
const Abilities& abilities(const Device& device);

// The depth, cut into ranges that different threads add up. If there are several, each leaves a
// dense block of accumulators, and the job's `out` is the first of those.
struct Split {
  int64_t parts = 1;
  int64_t depth;  // Of each part.
};

// Cuts the depth into at most `parts` multiples of `step`.
Split split_depth(const Contraction& job, int64_t parts, int64_t step);

// Where a schedule sends its sums: to `out`, or to scratch from which finish() adds them up.
class Destination {
 public:
  Destination(StreamQueue& queue, const Contraction& job, int64_t parts);
  const Contraction& job() const { return partial_ ? *partial_ : job_; }
  void finish() const;

 private:
  StreamQueue& queue_;
  const Contraction& job_;
  int64_t parts_;
  Buffer scratch_;
  std::optional<Contraction> partial_;
};

// The same product with each element of `out` as a member of the batch.
Contraction as_dot_products(const Contraction& job);

// Whether, along `group`, an operand consists of aligned runs of `length` adjacent elements.
bool has_runs(const Contraction& job, Operand x, const AxisGroup& group, int length);

// Replaces an input by a copy that runs the same way, in aligned rows padded with zeros.
Buffer realign(StreamQueue& queue, Contraction& job, Operand x);

bool suits_members(const Contraction& job);
void multiply_members(StreamQueue& queue, const Contraction& job);
bool is_shallow(const Contraction& job);
void multiply_shallow(StreamQueue& queue, const Contraction& job);
void multiply_directly(StreamQueue& queue, const Contraction& job);
void multiply_in_tiles(StreamQueue& queue, const Contraction& job);
void multiply_in_warpgroups(StreamQueue& queue, Contraction job);

}  // namespace psm::gpu
