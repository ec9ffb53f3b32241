// sddmm: threads take even ranges of entries, in any format, and each entry is one dot product.
#include "cpu/dense_rows.h"
#include "cpu/host.h"
#include "cpu/pool.h"
#include "cpu/structure.h"

namespace psm::cpu {

void sddmm(const SparseOperand& given, const Sampling& job) {
  Structure a = given.structure;
  Dense left = job.x, right = job.y;
  Compaction used_rows, used_columns;
  used_rows.apply(a, true, left, job.n, job.dtype);
  used_columns.apply(a, false, right, job.n, job.dtype);
  // In CSR order a row of x stays in the L1 cache, where misalignment costs little.
  const DenseRows x = dense_rows({left, a.rows, job.n, job.dtype}, a.format == PSM_CSR ? 0 : a.nnz);
  const DenseRows y = dense_rows({right, a.columns, job.n, job.dtype}, a.nnz);

  const int size = item_size(job.dtype);
  char* const out = static_cast<char*>(job.out);
  const int64_t grain = 4 * kGrainBytes / (job.n * size + 2 * kLineBytes);
  parallel_ranges(a.nnz, grain, [&](int64_t begin, int64_t end) {
    char in_slot_order[EntryReader::kBatch * sizeof(Complex<double>)] alignas(kLineBytes);
    for (EntryReader batch(a, begin, end); batch.next();) {
      kernels().sample(job.dtype, job.n,
                       {batch.count, batch.rows(), batch.columns(), y.prefetch, x, y,
                        given.entries ? in_slot_order : out + batch.first * size});
      if (!given.entries) continue;
      dispatch_size(size, [&](auto bytes) {
        for (int i = 0; i < batch.count; ++i) {
          memcpy(out + given.entries[batch.first + i] * bytes, in_slot_order + i * bytes, bytes);
        }
      });
    }
  });
}

}  // namespace psm::cpu
