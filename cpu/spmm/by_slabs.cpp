// The schedule for wide products of CSC and COO, and for their other reducers: sorts the entries by
// row, and multiplies them as CSR.
//
// A sum over long rows of CSC is first cut into *slabs* of columns, which add to the result one
// after another. A slab is sorted in one core's cache, and its rows of `b` stay in cache too.
#include <vector>

#include "cpu/pool.h"
#include "cpu/row_order.h"
#include "cpu/spmm/schedules.h"

namespace psm::cpu {
namespace {

// A slab costs a pass over the result, which this mean row length repays.
constexpr int64_t kMinSlabLength = 16, kMinSlabEntries = 32 << 10;
// The slabs' sums are one more chain.
constexpr int64_t kMaxSlabs = kMaxChain / 2;

int64_t slab_count(const Structure& a, const Product& job) {
  // A 16-bit result would be rounded after each.
  const bool can_add = job.reduce == PSM_SUM && item_size(job.dtype) == total_size(job.dtype);
  if (a.format != PSM_CSC || !can_add) return 1;
  const int64_t least = std::max(kMinSlabLength * a.rows, kMinSlabEntries);
  return std::clamp<int64_t>(a.nnz / least, 1, kMaxSlabs);
}

}  // namespace

void multiply_by_slabs(const SparseOperand& a, const Product& job) {
  const Structure& whole = a.structure;
  const int64_t slabs = slab_count(whole, job), size = item_size(job.dtype);
  const auto start_of = [&](int64_t slab) {
    if (slab == 0 || slab == slabs) return slab ? whole.columns : 0;
    return line_of(whole, share(whole.nnz, slabs, slab));
  };
  // Each thread sorts a slab, unless there are too few; then all share each sort.
  const int threads = thread_count(), at_once = slabs >= threads ? threads : 1;
  for (int64_t first = 0; first < slabs; first += at_once) {
    std::vector sorted(std::min<int64_t>(at_once, slabs - first), a);
    std::vector<RowOrder> orders(sorted.size());
    parallel_for(sorted.size(), [&](int64_t i) {
      const Bounds columns{start_of(first + i), start_of(first + i + 1)};
      orders[i].apply(sorted[i], columns, size, sorted.size() > 1 ? 1 : threads);
    });
    for (int64_t slab = first; const SparseOperand& part : sorted) {
      Product term = job;
      term.b.data = static_cast<char*>(job.b.data) + start_of(slab) * job.b.row_stride * size;
      if (slab++ > 0) term.beta = kOne;
      multiply_in_place(part, term);
    }
  }
}

}  // namespace psm::cpu
