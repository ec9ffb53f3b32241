#include "cpu/spmm/plan.h"

#include "cpu/host.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Each segment costs a pass over its row's totals. Where they are shorter than this, tiles repay
// that only while a row's totals are a single vector.
constexpr int64_t kMinWideSegment = 8;

// A row whose length the processor fails to predict costs as much as 15 narrow entries; visiting
// rows by length avoids that, but upsets prefetching. So it is for rows that are short, irregular
// and too many for the predictor to learn.
constexpr int64_t kMinOrderedRows = 1 << 15, kMaxOrderedLength = 32;
constexpr int64_t kMaxRowsPerChange = 4;

struct HostPlan final : Plan {
  int64_t bytes() const override {
    int64_t total = order.size() + tiling.blocks.size() * sizeof(Block);
    for (const Block& block : tiling.blocks) total += block.columns.capacity() * sizeof(int32_t);
    for (const Band& band : tiling.bands) total += band.bytes();
    return total;
  }

  Tiling tiling;
  std::vector<uint8_t> order;
};

const HostPlan* plan_of(const SparseOperand& a) { return static_cast<const HostPlan*>(a.plan); }

std::vector<uint8_t> order_by_length(const Structure& csr) {
  if (csr.rows < kMinOrderedRows || csr.nnz > csr.rows * kMaxOrderedLength) return {};
  const auto length = [offsets = static_cast<const int64_t*>(csr.major.data)](int64_t row) {
    return offsets[row + 1] - offsets[row];
  };
  int64_t changes = 0;
  const int64_t samples = kMinOrderedRows / 32;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t row = share(csr.rows - 1, samples, i);
    changes += length(row) != length(row + 1);
  }
  if (changes * kMaxRowsPerChange < samples) return {};

  std::vector<uint8_t> order(csr.rows);
  parallel_ranges(csr.rows / kMaxTaskRows, 16, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kMaxTaskRows; first < end * kMaxTaskRows; first += kMaxTaskRows) {
      sort_rows(kMaxTaskRows, 2 * kMaxOrderedLength, &order[first],
                [&](int row) { return std::min(length(first + row), 2 * kMaxOrderedLength); });
    }
  });
  return order;
}

}  // namespace

std::unique_ptr<Plan> plan(const Structure& csr, bool reused) {
  auto result = std::make_unique<HostPlan>();
  if (reused) result->tiling = make_tiling(csr);
  if (reused && result->tiling.bands.empty()) result->order = order_by_length(csr);
  return result;
}

Buffer pack(const SparseOperand& a, psm_dtype dtype) {
  const Tiling& tiling = plan_of(a)->tiling;
  return tiling.bands.empty() ? nullptr : pack_values(tiling, a, dtype);
}

const Tiling* tiling_for(const SparseOperand& a, const Product& job) {
  // Padding adds nothing to a sum, but would take part in a maximum.
  if (!a.plan || !a.packed || job.reduce >= PSM_MAX) return nullptr;
  const Tiling& tiling = plan_of(a)->tiling;
  const bool pays = job.n * total_size(job.dtype) <= kLineBytes ||
                    a.structure.nnz - tiling.loose >= kMinWideSegment * tiling.segments;
  return pays ? &tiling : nullptr;
}

const uint8_t* order_for(const SparseOperand& a) {
  return a.plan && !plan_of(a)->order.empty() ? plan_of(a)->order.data() : nullptr;
}

}  // namespace psm::cpu
