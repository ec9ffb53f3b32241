// Surveys the row lengths and, unless they are even, lists the longer rows by length.
#include <numeric>

#include "cuda/launch.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// Rows this short end within two steps of a kernel, so sorting them would gain nothing.
constexpr int kShortClass = 3;
constexpr int kSurveyThreads = 256;

struct Survey {
  unsigned long long longest;
  int32_t class_counts[kLengthClasses];  // Of rows that are not cut.
  int32_t cut_count, slot_count;
  int32_t is_unsorted;
};

__device__ int class_of(int64_t length) { return length <= 1 ? 0 : 64 - __clzll(length - 1); }

__global__ void survey_kernel(const int64_t* offsets, int64_t rows, int last_class, Survey* total) {
  __shared__ Survey own;
  if (threadIdx.x == 0) own = {};
  wait_for_earlier_kernels();
  __syncthreads();
  int64_t longest = 0;
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += step) {
    const int64_t length = offsets[row + 1] - offsets[row];
    const int length_class = class_of(length);
    longest = max(longest, length);
    if (length_class > last_class) {
      atomicAdd(&total->cut_count, 1);
      atomicAdd(&total->slot_count, divide_up(length, int64_t{1} << last_class));
    } else if (length_class > kShortClass) {
      atomicAdd(&own.class_counts[length_class], 1);
    }
  }
  for (int mask = 1; mask < kWarp; mask *= 2) longest = max(longest, shuffle_xor(longest, mask));
  if (threadIdx.x % kWarp == 0) atomicMax(&total->longest, longest);
  __syncthreads();
  if (threadIdx.x < kLengthClasses) {
    atomicAdd(&total->class_counts[threadIdx.x], own.class_counts[threadIdx.x]);
  }
}

Survey survey_rows(StreamQueue& queue, const Structure& csr, int last_class, bool check_order) {
  const Buffer result = queue.allocate_filled(sizeof(Survey), 0);
  Survey* survey = result->as<Survey>();
  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const auto* columns = static_cast<const int32_t*>(csr.minor.data);
  const unsigned blocks =
      std::min<int64_t>(csr.rows / kSurveyThreads + 1, 4 * queue.hardware.multiprocessors);
  launch(queue, survey_kernel, {blocks, kSurveyThreads}, offsets, csr.rows, last_class, survey);
  // Columns may fall or repeat only where a row starts.
  for_each(queue, check_order ? csr.nnz - 1 : 0, [=] __device__(int64_t i) {
    if (columns[i] < columns[i + 1] || survey->is_unsorted) return;
    const int row = first_past<int>(0, csr.rows, [&](int row) { return offsets[row] > i; });
    if (offsets[row] != i + 1) survey->is_unsorted = 1;
  });
  return queue.read(survey);
}

// The rows by falling length. Ties are coarse and stay in order, so neighbours tend to stay close.
Buffer sort_rows(StreamQueue& queue, const int64_t* offsets, int64_t rows, int last_class) {
  const int kStepBits = knob("STEPBITS", 2);
  Buffer keys = queue.allocate_for<uint64_t>(rows), order = queue.allocate_for<int64_t>(rows);
  uint64_t* key = keys->as<uint64_t>();
  int64_t* row_at = order->as<int64_t>();
  for_each(queue, rows, [=] __device__(int64_t row) {
    const int64_t length = offsets[row + 1] - offsets[row];
    const int length_class = min(class_of(length), last_class + 1);
    int rank = length_class << kStepBits;
    if (length_class > kShortClass && length_class <= last_class) {
      rank |= (length - 1) >> (length_class - 1 - kStepBits) & ((1 << kStepBits) - 1);
    }
    key[row] = 255 - rank;
    row_at[row] = row;
  });
  sort_pairs(queue, keys, order, rows, 0, 8);
  return order;
}

// Slots are handed out in no fixed order; a result does not depend on which it passes through.
void list_pieces(StreamQueue& queue, const Structure& csr, int last_class, int32_t whole_rows,
                 RowPlan& plan) {
  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const Buffer order = sort_rows(queue, offsets, csr.rows, last_class);
  const Buffer counter = queue.allocate_filled(sizeof(int32_t), 0);
  plan.pieces = queue.allocate_for<Piece>(int64_t{plan.slot_count} + whole_rows);
  if (plan.cut_count) plan.cut_rows = queue.allocate_for<CutRow>(plan.cut_count);

  const int64_t* row_at = order->as<int64_t>();
  int32_t* next_slot = counter->as<int32_t>();
  Piece* pieces = plan.pieces->as<Piece>();
  CutRow* cut_rows = plan.cut_count ? plan.cut_rows->as<CutRow>() : nullptr;
  const int32_t cut_count = plan.cut_count, slot_count = plan.slot_count;
  for_each(queue, int64_t{cut_count} + whole_rows, [=] __device__(int64_t i) {
    const int32_t row = row_at[i];
    const int64_t begin = offsets[row], length = offsets[row + 1] - begin;
    if (i >= cut_count) {
      pieces[slot_count + i - cut_count] = {begin, static_cast<int32_t>(length), row};
      return;
    }
    const int32_t slots = divide_up(length, int64_t{1} << last_class);
    const int32_t first = atomicAdd(next_slot, slots);
    const int64_t even = divide_up<int64_t>(length, slots);
    cut_rows[i] = {row, first, slots};
    for (int32_t slot = 0; slot < slots; ++slot) {
      const int32_t taken = min(even, length - slot * even);
      pieces[first + slot] = {begin + slot * even, taken, ~(first + slot)};
    }
  });
}

}  // namespace

std::unique_ptr<Plan> StreamQueue::plan(const Structure& csr, bool reused) {
  auto plan = std::make_unique<RowPlan>();
  const int last_class = knob("CUT", 12);
  const bool may_tile = reused && suits_tiles(hardware, csr);
  const Survey survey = survey_rows(*this, csr, last_class, may_tile);
  const int64_t longest = survey.longest;
  const int64_t mean = divide_up(csr.nnz, std::max<int64_t>(csr.rows, 1));
  if (survey.cut_count == 0 &&
      longest <= std::max<int64_t>(1 << kShortClass, knob("EVEN", 3) * mean)) {
    plan->ordinary_length = longest;
    plan->ordinary_mean = mean;
  } else {
    plan->ordinary_length = 1 << kShortClass;
    plan->ordinary_mean = 1;
    plan->cut_count = survey.cut_count;
    plan->slot_count = survey.slot_count;
    plan->most_slots = divide_up(longest, int64_t{1} << last_class);
    std::copy_n(survey.class_counts, kLengthClasses, plan->class_counts);
    list_pieces(*this, csr, last_class,
                std::reduce(survey.class_counts, survey.class_counts + kLengthClasses), *plan);
    plan->class_counts[last_class] += survey.slot_count;
  }
  if (may_tile && !survey.is_unsorted) plan->tiling = plan_tiles(*this, csr);
  // Kernels read the pattern and the plan without waiting for earlier ones.
  if (plan->bytes() > 0) finish();
  return plan;
}

}  // namespace psm::gpu
