#include "cpu/spmm/output.h"

#include <bit>

#include "cpu/processor.h"

namespace psm::cpu {
namespace {

// Streamed blocks are small, so that their stores drain while the next one is computed.
constexpr int64_t kStreamedBlockBytes = 4 << 10;

}  // namespace

Output::Output(const Sheet& sheet) : job_(sheet.job) {
  const DenseView out(job_.out, sheet.a.structure.rows, job_.n, job_.dtype);
  out_ = out.grid;
  plain_ = job_.reduce == PSM_SUM && equals(job_.alpha, 1) && equals(job_.beta, 0) &&
           out.item_size == total_size(job_.dtype);
  stream_ = sheet.stream && !out.has_gaps() && out_.row_stride == out.row_bytes();
  direct_ = plain_ && !stream_ && !out.has_gaps();
  const int64_t fitting = (stream_ ? kStreamedBlockBytes : kBlockBytes) / sheet.total_bytes();
  block_rows_ = std::bit_floor<unsigned>(std::clamp<int64_t>(fitting, 1, kMaxTaskRows));
}

void Output::write(int64_t first, int count, Indices offsets, char* scratch) const {
  const int size = item_size(job_.dtype);
  const Grid target{rows(first).data, out_.row_stride, out_.column_stride};
  const Grid block{scratch, job_.n * size, size}, old{scratch + kBlockBytes, job_.n * size, size};
  if (!equals(job_.beta, 0)) kernels().copy(target, old, count, job_.n, size);
  if (!plain_) kernels().finish(job_, count, offsets, scratch, old.data);
  if (stream_) return kernels().stream(scratch, target.data, count * block.row_stride);
  kernels().copy(block, target, count, job_.n, size);
}

void Output::fence() const {
  if (stream_) fence_streams();
}

}  // namespace psm::cpu
