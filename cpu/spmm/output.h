// Takes rows of totals to the result.
#pragma once

#include "cpu/spmm/schedules.h"

namespace psm::cpu {

class Output {
 public:
  // Totals are finished a block at a time, in the L1 cache.
  static constexpr int64_t kBlockBytes = 32 << 10;
  // A block, and room after it for the old contents of `out`.
  static constexpr int64_t kScratchBytes = 2 * kBlockBytes;

  Output(int64_t rows, const Product& job);
  explicit Output(const Sheet& sheet) : Output(sheet.a.structure.rows, sheet.job) {}

  // Whether totals are already elements of the result.
  bool plain() const { return plain_; }
  // Whether kernels may also store them in rows(), which have no gaps.
  bool direct() const { return direct_; }
  // Whether they are once joined with those rows.
  bool adds() const { return adds_; }
  // Whether they should store them past the cache.
  bool streams() const { return streams_; }
  // Whether only write() can do that, so that it beats storing them directly.
  bool streams_blocks() const { return streams_blocks_; }
  Rows rows(int64_t first) const { return {out_.data + first * out_.row_stride, out_.row_stride}; }
  int block_rows() const { return block_rows_; }

  // Writes `count` rows from the contiguous block at the start of `scratch`, which it spoils.
  // `offsets` gives their lengths.
  void write(int64_t first, int count, Indices offsets, char* scratch) const;

 private:
  const Product& job_;
  Grid out_;
  bool plain_, direct_, adds_, streams_, streams_blocks_;
  int block_rows_;
};

}  // namespace psm::cpu
