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
  streams_ =
      direct_ && rows * out_.row_stride >= kMinStreamedBytes &&
      (reinterpret_cast<intptr_t>(out_.data) | out_.row_stride | out.row_bytes()) % kLineBytes == 0;
  const int64_t fitting = kBlockBytes / (job.n * total_size(job.dtype));
  block_rows_ = std::bit_floor<unsigned>(std::clamp<int64_t>(fitting, 1, kMaxTaskRows));
}

void Output::write(int64_t first, int count, Indices offsets, char* scratch) const {
  const int size = item_size(job_.dtype);
  const Grid target{rows(first).data, out_.row_stride, out_.column_stride};
  const Grid block{scratch, job_.n * size, size}, old{scratch + kBlockBytes, job_.n * size, size};
  if (!equals(job_.beta, 0)) kernels().copy(target, old, count, job_.n, size);
  if (!plain_) kernels().finish(job_, count, offsets, scratch, old.data);
  kernels().copy(block, target, count, job_.n, size);
}

}  // namespace psm::cpu
