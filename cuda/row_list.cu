// Surveys the row lengths and, unless they are even, lists the longer rows by length.
#include <numeric>

#include "cuda/inquiry.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// Rows this short end within two steps of a kernel, so sorting them would gain nothing.
constexpr int kShortClass = 3;
constexpr int kLastClass = kLengthClasses - 1;
// Fewer rows run in a wave or two, which ends with its longest row.
constexpr int64_t kManyRows = 1 << 16;

struct Survey {
  unsigned long long longest;
  int32_t class_counts[kLengthClasses];  // Of rows that are not cut.
  int32_t cut_count, slot_count;
};

__global__ void survey_kernel(const int64_t* offsets, int64_t rows, Sender<Survey> sender) {
  Survey* const total = &sender.finding();
  __shared__ int32_t counts[kLengthClasses];
  if (threadIdx.x < kLengthClasses) counts[threadIdx.x] = 0;
  wait_for_earlier_kernels();
  __syncthreads();
  int64_t longest = 0;
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += step) {
    const int64_t length = offsets[row + 1] - offsets[row];
    const int length_class = class_of(length);
    longest = max(longest, length);
    if (length_class > kLastClass) {
      atomicAdd(&total->cut_count, 1);
      atomicAdd(&total->slot_count, divide_up(length, int64_t{1} << kLastClass));
    } else if (length_class > kShortClass) {
      atomicAdd(&counts[length_class], 1);
    }
  }
  for (int mask = 1; mask < kWarp; mask *= 2) longest = max(longest, shuffle_xor(longest, mask));
  if (threadIdx.x % kWarp == 0 && longest > total->longest) atomicMax(&total->longest, longest);
  __syncthreads();
  if (threadIdx.x < kLengthClasses && counts[threadIdx.x] > 0) {
    atomicAdd(&total->class_counts[threadIdx.x], counts[threadIdx.x]);
  }
  sender.send();
}

Survey survey_rows(StreamQueue& queue, const RowList& list) {
  Mailbox mailbox(queue);
  launch(queue, survey_kernel, inquiry_grid(queue, list.rows), list.offsets, list.rows,
         Sender<Survey>{mailbox.address});
  return receive<Survey>(mailbox);
}

// The rows by falling length. Ties are coarse and stay in order, so neighbours tend to stay close.
Buffer sort_rows(StreamQueue& queue, const int64_t* offsets, int64_t rows) {
  constexpr int kStepBits = 2;  // Four steps to a class.
  Buffer keys = queue.allocate_for<uint64_t>(rows), order = queue.allocate_for<int64_t>(rows);
  uint64_t* key = keys->as<uint64_t>();
  int64_t* row_at = order->as<int64_t>();
  for_each(queue, rows, [=] __device__(int64_t row) {
    const int64_t length = offsets[row + 1] - offsets[row];
    const int length_class = min(class_of(length), kLastClass + 1);
    int rank = length_class << kStepBits;
    if (length_class > kShortClass && length_class <= kLastClass) {
      rank |= (length - 1) >> (length_class - 1 - kStepBits) & ((1 << kStepBits) - 1);
    }
    key[row] = UINT8_MAX - rank;
    row_at[row] = row;
  });
  sort_pairs(queue, keys, order, rows, 0, 8);
  return order;
}

// Even rows keep their order. Many rows gain more from that, since `b` must then come from memory.
int64_t longest_even_row(int64_t rows, int64_t mean) {
  const int64_t chance = 3 * mean / 2 + 12;  // As much as random rows of small means vary.
  return rows >= kManyRows ? std::max(chance, 3 * mean) : chance;
}

// Slots are handed out in no fixed order; a result does not depend on which it passes through.
void list_pieces(StreamQueue& queue, int32_t whole_rows, RowList& list) {
  const int64_t* offsets = list.offsets;
  const Buffer order = sort_rows(queue, offsets, list.rows);
  const Buffer counter = queue.allocate_filled(sizeof(int32_t), 0);
  list.pieces = queue.allocate_for<Piece>(int64_t{list.slot_count} + whole_rows);
  if (list.cut_count) list.cut_rows = queue.allocate_for<CutRow>(list.cut_count);

  const int64_t* row_at = order->as<int64_t>();
  int32_t* next_slot = counter->as<int32_t>();
  Piece* pieces = list.pieces->as<Piece>();
  CutRow* cut_rows = list.cut_count ? list.cut_rows->as<CutRow>() : nullptr;
  const int32_t cut_count = list.cut_count, slot_count = list.slot_count;
  for_each(queue, int64_t{cut_count} + whole_rows, [=] __device__(int64_t i) {
    const int32_t row = row_at[i];
    const int64_t begin = offsets[row], length = offsets[row + 1] - begin;
    if (i >= cut_count) {
      pieces[slot_count + i - cut_count] = {begin, static_cast<int32_t>(length), row};
      return;
    }
    const int32_t slots = divide_up(length, int64_t{1} << kLastClass);
    const int32_t first = atomicAdd(next_slot, slots);
    const int64_t even = divide_up(length, slots);
    cut_rows[i] = {row, first, slots};
    for (int32_t slot = 0; slot < slots; ++slot) {
      const int32_t taken = min(even, length - slot * even);
      pieces[first + slot] = {begin + slot * even, taken, ~(first + slot)};
    }
  });
}

}  // namespace

RowList list_rows(StreamQueue& queue, const int64_t* offsets, int64_t rows, int64_t entries) {
  RowList list{offsets, rows, entries};
  const Survey survey = survey_rows(queue, list);
  list.longest = survey.longest;
  const int64_t mean = divide_up(entries, std::max<int64_t>(rows, 1));
  if (survey.cut_count == 0 && list.longest <= longest_even_row(rows, mean)) {
    list.ordinary_length = list.longest;
    list.ordinary_mean = mean;
    return list;
  }
  list.ordinary_length = 1 << kShortClass;
  list.ordinary_mean = 1;
  list.cut_count = survey.cut_count;
  list.slot_count = survey.slot_count;
  list.most_slots = divide_up(list.longest, int64_t{1} << kLastClass);
  std::copy_n(survey.class_counts, kLengthClasses, list.class_counts);
  list_pieces(queue, std::reduce(list.class_counts, list.class_counts + kLengthClasses), list);
  list.class_counts[kLastClass] += survey.slot_count;
  return list;
}

}  // namespace psm::gpu
