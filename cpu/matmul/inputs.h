// Gives the kernel blocks of a and b as real lanes: in place where that is as fast, else packed.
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

 private:
  void pack(const View& view, const Block& block, bool spreads, Stack to, char* scratch) const;

  const Contraction& job_;
  const Blocking& blocking_;
  const View a_, b_;  // For dot products, the rows of b_ are the columns of b.
  const bool widens_;
  const int64_t a_bytes_, b_bytes_, raw_bytes_;
};

}  // namespace psm::cpu
