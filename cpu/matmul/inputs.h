// Gives the kernel blocks of a and b as accumulators or pairs: in place where that is as fast, else
// packed.
#pragma once

#include "cpu/matmul/blocking.h"

namespace psm::cpu {

class Inputs {
 public:
  Inputs(const Contraction& job, const Blocking& blocking);

  int64_t scratch_bytes() const { return a_bytes_ + b_bytes_ + raw_bytes_; }
  // Each sets its part of `task`. The two may share one scratch, and leave each other's alone.
  void load_a(Range members, Range rows, Range depth, char* scratch, DenseTask& task) const;
  void load_b(Range members, Range depth, Range columns, char* scratch, DenseTask& task) const;

  // The type in which the kernel gets an operand, unless that is as pairs.
  psm_dtype type_for_kernel(Operand x) const;

 private:
  // Whether the kernel takes an operand's elements as they are.
  bool is_ready(Operand x) const {
    return as_pairs_ ? x == kA : job_.type_of(x) == type_for_kernel(x);
  }
  // The kernel's steps through so much of the depth.
  int64_t steps(int64_t depth) const { return as_pairs_ ? divide_up(depth, 2) : depth; }
  void pack(Operand x, const Block& block, Stack to, char* scratch) const;

  const Contraction& job_;
  const Blocking& blocking_;
  const bool as_dots_, as_sweeps_, as_pairs_;  // Strips take their inputs as sweeps do.
  const psm_dtype total_type_;
  const View a_, b_;  // For dot products, the rows of b_ are the columns of b.
  const int64_t a_bytes_, b_bytes_, raw_bytes_;
};

}  // namespace psm::cpu
