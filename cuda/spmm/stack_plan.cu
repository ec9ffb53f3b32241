// Merges neighbouring rows into stacks. Each entry looks for its column in the other rows of its
// stack; the first row that has a column owns it, and a scan of the owners gives each its place.
#include "cuda/copy.h"
#include "cuda/inquiry.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

constexpr int kSamples = 4096;
// A stack's column loads four values where an entry loads one, so it must stand for nearly two
// entries to be faster. That also keeps the matrix within three times its CSR bytes.
constexpr double kMinOverlap = 1.8;
// Shorter rows wait for `b` and the result in main memory, not for loads on the chip.
constexpr int64_t kMinMeanRow = 8;

struct Rows {
  explicit Rows(const Structure& csr)
      : offsets(static_cast<const int64_t*>(csr.major.data)),
        columns(static_cast<const int32_t*>(csr.minor.data)),
        count(csr.rows) {}

  // Rows past the last are empty.
  __device__ int64_t begin(int64_t row) const { return offsets[min(row, count)]; }

  // Where `column` is in `row`, or would be.
  __device__ int64_t find(int64_t row, int32_t column) const {
    const int32_t* first = columns + begin(row);
    return begin(row) + first_where<int32_t>(begin(row + 1) - begin(row),
                                             [&](int32_t i) { return first[i] >= column; });
  }

  __device__ bool holds(int64_t row, int64_t slot, int32_t column) const {
    return slot < begin(row + 1) && columns[slot] == column;
  }

  __device__ bool owns(int32_t row, int64_t slot) const {
    for (int32_t other = row - row % kStackRows; other < row; ++other) {
      if (holds(other, find(other, columns[slot]), columns[slot])) return false;
    }
    return true;
  }

  const int64_t* offsets;
  const int32_t* columns;
  int64_t count;
};

// The number of owners before each entry.
Buffer count_owners(StreamQueue& queue, Rows rows, const int32_t* row_of, int64_t nnz) {
  Buffer result = queue.allocate_for<int64_t>(nnz + 1);
  int64_t* owners = result->as<int64_t>();
  for_each(queue, nnz + 1, [=] __device__(int64_t slot) {
    owners[slot] = slot < nnz && rows.owns(row_of[slot], slot);
  });
  exclusive_sum(queue, owners, nnz + 1);
  return result;
}

Buffer stack_offsets(StreamQueue& queue, Rows rows, const int64_t* owners, int64_t count) {
  Buffer result = queue.allocate_for<int64_t>(count + 1);
  int64_t* offsets = result->as<int64_t>();
  for_each(queue, count + 1, [=] __device__(int64_t stack) {
    const int64_t top = stack * kStackRows;
    offsets[stack] =
        divide_up(owners[rows.begin(top + kStackRows)] - owners[rows.begin(top)], kQuad) * kQuad;
  });
  exclusive_sum(queue, offsets, count + 1);
  return result;
}

void fill_columns(const StreamQueue& queue, Rows rows, const int32_t* row_of, int64_t nnz,
                  const int64_t* owners, const int64_t* offsets, uint32_t* result) {
  for_each(queue, nnz, [=] __device__(int64_t slot) {
    if (owners[slot + 1] == owners[slot]) return;
    const int32_t stack = row_of[slot] / kStackRows, column = rows.columns[slot];
    int64_t place = offsets[stack];
    uint32_t mask = 0;
    for (int r = 0; r < kStackRows; ++r) {
      const int64_t row = int64_t{stack} * kStackRows + r;
      const int64_t found = row == row_of[slot] ? slot : rows.find(row, column);
      place += owners[found] - owners[rows.begin(row)];
      mask |= rows.holds(row, found, column) << r;
    }
    result[place] = mask << kStackMaskShift | column;
  });
}

// A warp walks a stack, and counts the entries that each row has used up.
template <class T>
void pack_values(const StreamQueue& queue, Rows rows, const Stacks& stacks, const T* values,
                 T* packed) {
  const int64_t* offsets = stacks.list.offsets;
  const uint32_t* columns = stacks.columns->as<uint32_t>();
  for_each(queue, stacks.list.rows * kWarp, [=] __device__(int64_t thread) {
    const int64_t stack = thread / kWarp, end = offsets[stack + 1];
    const int lane = thread % kWarp;
    const T* next[kStackRows];
    for (int r = 0; r < kStackRows; ++r) next[r] = values + rows.begin(stack * kStackRows + r);
    for (int64_t place = offsets[stack] + lane; place - lane < end; place += kWarp) {
      const uint32_t mask = place < end ? columns[place] >> kStackMaskShift : 0;
      Vector<T, kStackRows> column;
#pragma unroll
      for (int r = 0; r < kStackRows; ++r) {
        const unsigned present = __ballot_sync(kAllLanes, mask >> r & 1);
        column.at[r] = mask >> r & 1 ? next[r][__popc(present & ((1u << lane) - 1))] : T{};
        next[r] += __popc(present);
      }
      if (place < end) reinterpret_cast<Vector<T, kStackRows>*>(packed)[place] = column;
    }
  });
}

}  // namespace

bool is_worth_stacking(StreamQueue& queue, const Structure& csr) {
  const Rows rows(csr);
  const int64_t nnz = csr.nnz;
  const int owners = inquire<int>(queue, kSamples, [=] __device__(int64_t sample, int& owners) {
    // Steps of the golden ratio fall evenly, and in time with no period of the matrix.
    const int64_t slot = __umul64hi(sample * 0x9e3779b97f4a7c15, nnz);
    if (rows.owns(row_of_slot(rows.offsets, rows.count, slot), slot)) atomicAdd(&owners, 1);
  });
  return kSamples >= kMinOverlap * owners;
}

bool suits_stacks(const Structure& csr) {
  return csr.columns <= 1 << kStackMaskShift && csr.nnz > 0 && csr.nnz >= kMinMeanRow * csr.rows;
}

std::optional<Stacks> plan_stacks(StreamQueue& queue, const Structure& csr) {
  const Rows rows(csr);
  const int64_t count = divide_up(csr.rows, kStackRows);
  const Buffer row_of = queue.expand(rows.offsets, csr.rows, csr.nnz);
  const Buffer owners = count_owners(queue, rows, row_of->as<int32_t>(), csr.nnz);
  Stacks stacks{stack_offsets(queue, rows, owners->as<int64_t>(), count)};
  const int64_t* offsets = stacks.offsets->as<int64_t>();
  stacks.list = list_rows(queue, offsets, count, queue.read(offsets + count));
  if (stacks.list.cut_count > 0) return std::nullopt;
  stacks.columns = queue.allocate_filled(stacks.list.entries * sizeof(uint32_t), 0);
  fill_columns(queue, rows, row_of->as<int32_t>(), csr.nnz, owners->as<int64_t>(), offsets,
               stacks.columns->as<uint32_t>());
  return stacks;
}

Buffer pack_stacks(StreamQueue& queue, const SparseOperand& a, int item_size) {
  const Stacks& stacks = *plan_of(a).stacks;
  queue.reads(stacks.offsets);
  queue.reads(stacks.columns);
  Buffer packed = queue.allocate(stacks.list.entries * kStackRows * item_size);
  dispatch_item(item_size, [&]<class T>(T) {
    pack_values(queue, Rows(a.structure), stacks, static_cast<const T*>(a.values), packed->as<T>());
  });
  return packed;
}

}  // namespace psm::gpu
