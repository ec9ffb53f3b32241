#include "cpu/spmm/output.h"

#include <bit>

namespace psm::cpu {

Output::Output(int64_t rows, const Product& job) : job_(job) {
  const DenseView out(job_.out, rows, job_.n, job_.dtype);
  out_ = out.grid;
  const bool unscaled =
      job_.reduce == PSM_SUM && equals(job_.alpha, 1) && out.item_size == total_size(job_.dtype);
  plain_ = unscaled && equals(job_.beta, 0);
  adds_ = unscaled && equals(job_.beta, 1) && !out.has_gaps();
  direct_ = plain_ && !out.has_gaps();
  // A larger result would not stay in the last-level cache, so fetching its lines is wasted.
  constexpr int64_t kMinStreamedBytes = 24 << 20;
  const bool is_large = rows * out_.row_stride >= kMinStreamedBytes;
  const bool starts_a_line = reinterpret_cast<intptr_t>(out_.data) % kLineBytes == 0;
  streams_ =
      direct_ && is_large && starts_a_line && (out_.row_stride | out.row_bytes()) % kLineBytes == 0;
  // The detour does not pay for short rows, nor for a new result, which the system has just cleared
  // into the cache. Those are aligned.
  constexpr int64_t kMinDetouredRowBytes = 256;
  streams_blocks_ = is_large && !starts_a_line && equals(job_.beta, 0) && !out.has_gaps() &&
                    out_.row_stride == out.row_bytes() && out.row_bytes() >= kMinDetouredRowBytes;
  const int64_t fitting = kBlockBytes / (job.n * total_size(job.dtype));
  block_rows_ = std::bit_floor<unsigned>(std::clamp<int64_t>(fitting, 1, kMaxTaskRows));
}

void Output::write(int64_t first, int count, Indices offsets, char* scratch) const {
  const int size = item_size(job_.dtype);
  const Grid target{rows(first).data, out_.row_stride, out_.column_stride};
  const Grid block{scratch, job_.n * size, size}, old{scratch + kBlockBytes, job_.n * size, size};
  if (!equals(job_.beta, 0)) kernels().copy(target, old, count, job_.n, size);
  if (!plain_) kernels().finish(job_, count, offsets, scratch, old.data);
  if (streams_blocks_)
    return kernels().stream_bytes(scratch, target.data, count * block.row_stride);
  kernels().copy(block, target, count, job_.n, size);
}

}  // namespace psm::cpu
