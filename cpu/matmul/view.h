// One operand of a dense product as a batch of matrices, and copies of its blocks.
#pragma once

#include <algorithm>
#include <optional>

#include "core/contraction.h"
#include "cpu/kernels.h"

namespace psm::cpu {

// No side of a block is longer.
inline constexpr int kMaxBlockSide = 2048;

struct Range {
  int64_t begin, size;

  int64_t end() const { return begin + size; }
};

// Calls visit(range) for each `step` positions of `whole`.
template <class Visit>
void in_steps(Range whole, int64_t step, Visit&& visit) {
  for (int64_t at = whole.begin; at < whole.end(); at += step) {
    visit(Range{at, std::min(step, whole.end() - at)});
  }
}

struct Block {
  Range members, rows, columns;
};

class View {
 public:
  View(const Contraction& job, Operand x, const AxisGroup& rows, const AxisGroup& columns);

  // The block where it is, if it has evenly spaced rows of contiguous elements, and each is
  // followed by `slack` more bytes within the operand's bounds.
  std::optional<Stack> in_place(const Block& block, int slack = 0) const {
    return block.columns.size > 1 && step() != item_size_ ? std::nullopt
                                                          : evenly_spaced(block, slack);
  }
  // The same with any step().
  std::optional<Stack> evenly_spaced(const Block& block, int slack = 0) const;
  // The bytes from one column to the next.
  int64_t step() const { return columns_.inner().strides[operand_] * item_size_; }
  // The block without gaps in `memory`.
  Stack packed(const Block& block, char* memory) const;

  void read(const Block& block, Stack to) const { move(block, to, true); }
  void write(const Block& block, Stack from) const { move(block, from, false); }

 private:
  void move(const Block& block, Stack stack, bool reading) const;

  const Operand operand_;
  const int item_size_;
  char* const data_;
  const AxisGroup batch_, rows_, columns_;
  int64_t last_ = 0;  // The offset of the element at the highest address.
};

}  // namespace psm::cpu
