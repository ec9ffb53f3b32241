// Chooses the layouts of a pattern.
#include "cuda/inquiry.cuh"
#include "cuda/plan.h"

namespace psm::gpu {
namespace {

// Fewer entries are multiplied in about the time of a launch, whatever their order.
constexpr int64_t kMinSortedEntries = 1 << 17;

// Within a row.
struct Disorder {
  int32_t falls, repeats;
};

Disorder find_disorder(StreamQueue& queue, const Structure& csr) {
  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const auto* columns = static_cast<const int32_t*>(csr.minor.data);
  return inquire<Disorder>(queue, csr.nnz - 1, [=] __device__(int64_t i, Disorder& found) {
    if (columns[i] < columns[i + 1]) return;
    int32_t& flag = columns[i] == columns[i + 1] ? found.repeats : found.falls;
    if (!glance(flag) && offsets[row_of_slot(offsets, csr.rows, i) + 1] != i + 1) mark(flag);
  });
}

}  // namespace

int64_t SparsePlan::bytes() const {
  int64_t total = 0;
  const auto add = [&](const auto&... buffers) { ((total += buffers ? buffers->bytes : 0), ...); };
  add(list.pieces, list.cut_rows);
  if (stacks) add(stacks->offsets, stacks->columns, stacks->list.pieces);
  if (tiles) add(tiles->pieces, tiles->bundles, tiles->columns, tiles->bounds);
  return total;
}

std::unique_ptr<Plan> StreamQueue::plan(const Structure& csr, bool reused) {
  auto plan = std::make_unique<SparsePlan>();
  plan->list = list_rows(*this, static_cast<const int64_t*>(csr.major.data), csr.rows, csr.nnz);

  if (reused && (suits_stacks(csr) || suits_tiles(hardware, csr))) {
    const Disorder disorder = find_disorder(*this, csr);
    plan->is_sorted = !disorder.falls && !disorder.repeats;
    plan->wants_sorted_rows = disorder.falls && !disorder.repeats && csr.nnz >= kMinSortedEntries;
  }
  if (plan->is_sorted) {
    if (suits_stacks(csr) && is_worth_stacking(*this, csr)) plan->stacks = plan_stacks(*this, csr);
    if (!plan->stacks && suits_tiles(hardware, csr))
      plan->tiles = plan_tiles(*this, csr, plan->list.longest);
    plan->uses_sorted_rows = plan->stacks || plan->tiles;
  }
  // Kernels read the pattern and the plan without waiting for earlier ones.
  if (plan->bytes() > 0) finish();
  return plan;
}

Buffer StreamQueue::pack(const SparseOperand& a, psm_dtype dtype) {
  // Four complex128 values take longer to load than the rows of `b` that they would save.
  if (plan_of(a).stacks && dtype != PSM_COMPLEX128) return pack_stacks(*this, a, item_size(dtype));
  return plan_of(a).tiles ? pack_tiles(*this, a, item_size(dtype)) : nullptr;
}

}  // namespace psm::gpu
