// Chooses the kernel for a sparse product.
#include <cstdlib>

#include "cuda/convert.h"
#include "cuda/spmm/kernels.h"

namespace psm::gpu {

void StreamQueue::spmm(const SparseOperand& a, const Product& given) {
  const auto& plan = static_cast<const RowPlan&>(*a.plan);
  const int size = item_size(given.dtype);
  const bool tiled = plan.tiling.count > 0 && given.n * size > kLineBytes / 2 && knob("TILE", 1);
  Product job = given;
  bool padded = has_vector_rows(job.b, job.n, size) &&
                static_cast<uint64_t>(job.b.row_stride * size) <= UINT32_MAX;
  Buffer copy;
  if (!padded && (tiled || (job.n > 1 && knob("PAD", 0)))) {
    job.b = pad_rows(*this, job.b, a.structure.columns, job.n, size, copy);
    padded = true;
  }
  if (tiled) return multiply_by_tiles(*this, a, job);
  multiply_by_rows(*this, a, job, padded);
}

}  // namespace psm::gpu
