#include "cpu/spmm/plan.h"

#include "cpu/host.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// Pairs of neighbouring rows that are compared to judge a matrix.
constexpr int64_t kSamples = 256;
// Rows that a piece takes, if they are short.
constexpr int64_t kGrainRows = 4096;

// Twins must be this long to repay being sought out on each product, and this common: where all
// rows come in pairs, half follow a twin.
constexpr int64_t kMinTwinLength = 8;
constexpr double kMinTwinShare = 0.4;

// A row whose length the processor fails to predict costs as much as 15 narrow entries; visiting
// rows by length avoids that, but upsets prefetching. So it is for rows that are this short.
constexpr int64_t kMaxOrderedLength = 32;

// With up to this many diagonals, a pass for each column of a column-major `b` and result costs
// less than transposing both, however many columns there are.
constexpr int64_t kMaxDiagonalsByColumn = 12;
// The same for the length of lined-up rows, with four columns and narrow vectors.
constexpr int64_t kMaxLengthByColumn = 8;

std::vector<uint8_t> find_twins(const Structure& a) {
  if (a.rows < 2 || a.nnz < kMinPieceWork) return {};
  const Csr csr(a);
  const auto has_twin = [&](int64_t row) {
    return csr.row(row).size() >= kMinTwinLength &&
           std::ranges::equal(csr.row(row), csr.row(row + 1));
  };
  int64_t found = 0;
  for (int64_t i = 0; i < kSamples; ++i) found += has_twin(sample_position(i, a.rows - 1));
  if (found < kMinTwinShare * kSamples) return {};
  std::vector<uint8_t> twins(a.rows);
  parallel_ranges(a.rows - 1, kGrainBytes / (a.nnz / a.rows + 1), [&](int64_t row, int64_t end) {
    for (; row < end; ++row) twins[row + 1] = has_twin(row);
  });
  return twins;
}

std::vector<uint8_t> order_by_length(const Structure& a) {
  if (!has_unpredictable_lines(a, kMaxOrderedLength)) return {};
  std::vector<uint8_t> order(a.rows);
  const Csr csr(a);
  // Longer rows are rare, and can absorb a wrong prediction.
  constexpr size_t kLongest = 2 * kMaxOrderedLength;
  parallel_ranges(
      a.rows / kMaxTaskRows, kGrainRows / kMaxTaskRows, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * kMaxTaskRows; first < end * kMaxTaskRows;
             first += kMaxTaskRows) {
          sort_rows(kMaxTaskRows, kLongest, &order[first],
                    [&](int row) { return std::min(csr.row(first + row).size(), kLongest); });
        }
      });
  return order;
}

}  // namespace

int64_t HostPlan::bytes() const {
  int64_t total = twins.size() + order.size();
  for (const auto& block : tiling.blocks)
    total += sizeof block + block.capacity() * sizeof block[0];
  for (const Band& band : tiling.bands) total += band.bytes();
  for (const Stripes* made : {diagonals.peek(), lined_up.peek()}) total += made ? made->bytes() : 0;
  return total;
}

std::unique_ptr<Plan> plan(const Structure& csr, bool reused) {
  auto result = std::make_unique<HostPlan>();
  if (!reused) return result;
  result->is_dense = is_nearly_full(csr);
  if (result->is_dense) return result;
  result->twins = find_twins(csr);
  if (!result->twins.empty()) return result;
  result->tiling = make_tiling(csr);
  result->order = order_by_length(csr);
  return result;
}

Buffer pack(const SparseOperand& a, psm_dtype dtype) {
  const auto& plan = static_cast<const HostPlan&>(*a.plan);
  return plan.is_dense ? spread_values(a, dtype) : nullptr;
}

const Stripes* stripes_for(const SparseOperand& a, const Product& job) {
  const auto* plan = static_cast<const HostPlan*>(a.plan);
  if (!plan || plan->is_dense || job.reduce >= PSM_MAX || job.b.row_stride != 1 ||
      (!plan->twins.empty() && has_twin_kernels(job.dtype))) {
    return nullptr;
  }
  const bool few = job.n <= kFewColumns;
  if (!few && (job.out.row_stride != 1 || !Output(a.structure.rows, job).plain() ||
               a.structure.nnz > kMaxDiagonalsByColumn * a.structure.rows)) {
    return nullptr;
  }
  const Stripes& diagonals = plan->diagonals.get([&] { return find_diagonals(a.structure); });
  if (!diagonals.windows.empty()) return &diagonals;
  const bool prefers_copy = !has_wide_vectors() && job.n == kFewColumns &&
                            a.structure.nnz > kMaxLengthByColumn * a.structure.rows;
  if (!few || prefers_copy) return nullptr;
  const Stripes& lined_up = plan->lined_up.get([&] { return line_up_short_rows(a.structure); });
  return lined_up.windows.empty() ? nullptr : &lined_up;
}

Aids::Aids(const SparseOperand& a, const Product& job) {
  const auto* plan = static_cast<const HostPlan*>(a.plan);
  if (!plan || plan->is_dense) return;
  if (!plan->order.empty()) order = plan->order.data();
  // Tiles and twins serve sums only: a tile's padding would take part in a maximum.
  if (job.reduce >= PSM_MAX) return;
  // Three floats take two overlapping half vectors, and then twins cost more than they save.
  const bool twins_pay = job.n != 3 || job.dtype != PSM_FLOAT32;
  if (!plan->twins.empty() && has_twin_kernels(job.dtype) && twins_pay) twins = plan->twins.data();
  // A single column has a faster kernel, but for 16-bit types.
  if (plan->tiling.bands.empty() || (job.n == 1 && item_size(job.dtype) > 2)) return;
  tiling = &plan->tiling;
  a.late->tiled.get([&] { return pack_values(*tiling, a, job.dtype); });
}

}  // namespace psm::cpu
