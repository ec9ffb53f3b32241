// Surveys the row lengths and, unless they are even, lists the longer rows by length.
#include <numeric>

#include "cuda/sort.h"
#include "cuda/survey.cuh"

namespace psm::gpu {
namespace {

// Fewer rows run in a wave or two, which ends with its longest row.
constexpr int64_t kManyRows = 1 << 16;

__global__ void __launch_bounds__(kLoneThreads)
    survey_kernel(const int64_t* offsets, int64_t rows, Sender<Survey> sender) {
  Survey& survey = sender.open();
  wait_for_earlier_kernels();
  survey.take({offsets, true}, rows);
  sender.send();
}

// A block takes its places in each class at once. The order within a class affects no result.
__global__ void classify_kernel(const int64_t* offsets, int64_t rows,
                                const __grid_constant__ Survey survey, int32_t* taken,
                                int64_t* order) {
  __shared__ int32_t places[kLengthClasses + 1];
  const int64_t row = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (threadIdx.x <= kLengthClasses) places[threadIdx.x] = 0;
  __syncthreads();
  wait_for_earlier_kernels();
  const int own = row < rows ? min(class_of(offsets[row + 1] - offsets[row]), kLastClass + 1) : 0;
  const int rank = own > kShortClass ? atomicAdd(places + own, 1) : 0;
  __syncthreads();
  if (threadIdx.x <= kLengthClasses) {
    int32_t first = threadIdx.x <= kLastClass ? survey.cut_count : 0;
    for (int c = threadIdx.x + 1; c <= kLastClass; ++c) first += survey.class_counts[c];
    places[threadIdx.x] = first + atomicAdd(taken + threadIdx.x, places[threadIdx.x]);
  }
  __syncthreads();
  if (own > kShortClass) order[places[own] + rank] = row;
}

// The rows that are not short, by falling class. One product does not repay a finer order.
Buffer classify_rows(StreamQueue& queue, const RowList& list, const Survey& survey,
                     int32_t* taken) {
  Buffer order = queue.allocate_for<int64_t>(list.rows);
  const unsigned blocks = divide_up(list.rows, kLoneThreads);
  launch(queue, classify_kernel, {blocks, kLoneThreads}, list.offsets, list.rows, survey, taken,
         order->as<int64_t>());
  return order;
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
void list_pieces(StreamQueue& queue, const Survey& survey, bool sorts, RowList& list) {
  const int32_t whole_rows = std::reduce(list.class_counts, list.class_counts + kLengthClasses);
  const int64_t* offsets = list.offsets;
  // Of the slots, and of the rows of each class.
  const Buffer counters = queue.allocate_filled((kLengthClasses + 2) * sizeof(int32_t), 0);
  int32_t* next_slot = counters->as<int32_t>();
  const Buffer order = sorts ? sort_rows(queue, offsets, list.rows)
                             : classify_rows(queue, list, survey, next_slot + 1);
  list.pieces = queue.allocate_for<Piece>(int64_t{list.slot_count} + whole_rows);
  if (list.cut_count) list.cut_rows = queue.allocate_for<CutRow>(list.cut_count);

  const int64_t* row_at = order->as<int64_t>();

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

RowList completed(StreamQueue& queue, RowList list, const Survey& survey, bool sorts) {
  list.longest = survey.longest;
  const int64_t mean = divide_up(list.entries, std::max<int64_t>(list.rows, 1));
  if (survey.cut_count == 0 && list.longest <= longest_even_row(list.rows, mean)) {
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
  list_pieces(queue, survey, sorts, list);
  list.class_counts[kLastClass] += survey.slot_count;
  return list;
}

}  // namespace

RowList list_rows(StreamQueue& queue, const int64_t* offsets, int64_t rows, int64_t entries) {
  Mailbox mailbox(queue);
  launch(queue, survey_kernel, inquiry_grid(queue, rows), offsets, rows,
         Sender<Survey>{mailbox.address});
  return completed(queue, {offsets, rows, entries}, receive<Survey>(mailbox), true);
}

RowList list_rows_once(StreamQueue& queue, const Structure& a, const Survey& survey) {
  return completed(queue, {static_cast<const int64_t*>(a.major.data), a.major_extent(), a.nnz},
                   survey, false);
}

}  // namespace psm::gpu
