// sddmm, for CSR or COO: threads take even ranges of entries, and each entry is one dot product.
#include "cpu/dense_rows.h"
#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/row_order.h"

namespace psm::cpu {

void sddmm(const SparseOperand& given, const Sampling& job) {
  const int size = item_size(job.dtype);
  char* const out = static_cast<char*>(job.out);
  Structure a = given.structure;
  if (job.n == 0) {
    memset(out, 0, a.nnz * size);
    return;
  }

  Dense left = job.x, right = job.y;
  Compaction used_rows, used_columns;
  used_rows.apply(a, true, left, job.n, job.dtype);
  used_columns.apply(a, false, right, job.n, job.dtype);
  RowOrder row_order;
  row_order.apply_if_free(a);

  // In CSR order a row of x is read once, into registers.
  const DenseRows x({left, a.rows, job.n, job.dtype}, a, a.format == PSM_CSR ? 0 : a.nnz, false);
  const DenseRows y({right, a.columns, job.n, job.dtype}, a, a.nnz);

  const int64_t grain = 4 * kGrainBytes / (job.n * size + 2 * kLineBytes);
  parallel_ranges(a.nnz, grain, [&](int64_t begin, int64_t end) {
    char* const partials = thread_scratch(kMaxSamples * (kLineBytes + size));
    char* const in_slot_order = partials + kMaxSamples * kLineBytes;
    for (int64_t line = line_of(a, begin), count; begin < end; begin += count) {
      count = std::min<int64_t>(kMaxSamples, end - begin);
      while (a.format != PSM_COO && a.major[line + 1] <= begin) ++line;
      kernels().sample(job.dtype, job.n,
                       {{a, begin, begin + count, line},
                        y.prefetch(),
                        x.rows(),
                        y.rows(),
                        partials,
                        given.entries ? in_slot_order : out + begin * size});
      if (!given.entries) continue;
      dispatch_size(size, [&](auto bytes) {
        for (int i = 0; i < count; ++i) {
          memcpy(out + given.entries[begin + i] * bytes, in_slot_order + i * bytes, bytes);
        }
      });
    }
  });
}

}  // namespace psm::cpu
