// Chooses the layouts of a pattern.
#include "cuda/launch.cuh"
#include "cuda/plan.h"

namespace psm::gpu {
namespace {

struct Traits {
  Overlap overlap;
  int32_t is_unsorted;
};

Traits find_traits(StreamQueue& queue, const Structure& csr) {
  const Buffer result = queue.allocate_filled(sizeof(Traits), 0);
  Traits* traits = result->as<Traits>();
  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const auto* columns = static_cast<const int32_t*>(csr.minor.data);
  // Columns may fall or repeat only where a row starts.
  for_each(queue, csr.nnz - 1, [=] __device__(int64_t i) {
    if (columns[i] < columns[i + 1] || traits->is_unsorted) return;
    const int row = first_where<int>(csr.rows, [&](int row) { return offsets[row] > i; });
    if (offsets[row] != i + 1) traits->is_unsorted = 1;
  });
  sample_overlap(queue, csr, &traits->overlap);
  return queue.read(traits);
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
    if (const Traits traits = find_traits(*this, csr); !traits.is_unsorted) {
      plan->is_sorted = true;
      if (suits_stacks(csr) && is_worth_stacking(traits.overlap))
        plan->stacks = plan_stacks(*this, csr);
      if (!plan->stacks && suits_tiles(hardware, csr))
        plan->tiles = plan_tiles(*this, csr, plan->list.longest);
    }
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
