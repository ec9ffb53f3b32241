// Checks sparse indices and converts between COO and CSR, a thread to an entry or a row.
#include <bit>

#include "cuda/launch.cuh"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// Faults start as -1, the largest value when read as unsigned.
__device__ void report(int64_t* fault, int64_t position) {
  atomicMin(reinterpret_cast<unsigned long long*>(fault), position);
}

__device__ bool is_outside(int64_t index, int64_t extent) { return index < 0 || index >= extent; }

void find_faults(const StreamQueue& queue, Structure a, Faults* faults) {
  const int64_t majors = a.format == PSM_COO ? a.nnz : a.major_extent() + 1;
  for_each(queue, std::max(majors, a.nnz), [=] __device__(int64_t i) {
    if (i < a.nnz && is_outside(a.minor[i], a.minor_extent())) report(&faults->minor, i);
    if (i >= majors) return;
    const int64_t major = a.major[i];
    const bool is_wrong = a.format == PSM_COO ? is_outside(major, a.rows)
                                              : (i == 0 ? major != 0 : major < a.major[i - 1]) ||
                                                    (i == majors - 1 && major != a.nnz);
    if (is_wrong) report(&faults->major, i);
  });
}

void find_rows(const StreamQueue& queue, const int64_t* offsets, int64_t rows, int64_t nnz,
               int32_t* result) {
  for_each(queue, nnz, [=] __device__(int64_t slot) {
    result[slot] = first_where<int32_t>(rows, [&](int32_t row) { return offsets[row + 1] > slot; });
  });
}

struct Disorder {
  int rows, columns;
};

Disorder find_disorder(StreamQueue& queue, const Structure& coo) {
  const Buffer found = queue.allocate_filled(sizeof(Disorder), 0);
  Disorder* disorder = found->as<Disorder>();
  for_each(queue, std::max<int64_t>(coo.nnz - 1, 0), [=] __device__(int64_t i) {
    if (coo.major[i] > coo.major[i + 1] && !disorder->rows) disorder->rows = 1;
    if (coo.minor[i] > coo.minor[i + 1] && !disorder->columns) disorder->columns = 1;
  });
  return queue.read(disorder);
}

// Fills `result` from entries that are in order, given as the row and the column of each slot.
template <class RowOf, class ColumnOf>
void fill(const StreamQueue& queue, const Structure& coo, RowOf row_of, ColumnOf column_of,
          const Compressed& result) {
  int64_t* offsets = result.offsets->as<int64_t>();
  int32_t* columns = result.columns->as<int32_t>();
  for_each(queue, std::max(coo.rows + 1, coo.nnz), [=] __device__(int64_t i) {
    if (i < coo.nnz) columns[i] = column_of[i];
    if (i > coo.rows) return;
    offsets[i] = first_where(coo.nnz, [&](int64_t slot) { return row_of[slot] >= i; });
  });
}

// Some bits of each key.
struct Field {
  const uint64_t* keys;
  int shift;
  uint64_t mask;

  __device__ int64_t operator[](int64_t slot) const { return keys[slot] >> shift & mask; }
};

void make_keys(const StreamQueue& queue, Structure coo, int column_bits, uint64_t* keys,
               int64_t* entries) {
  for_each(queue, coo.nnz, [=] __device__(int64_t i) {
    keys[i] = coo.major[i] << column_bits | coo.minor[i];
    entries[i] = i;
  });
}

}  // namespace

Faults StreamQueue::check(const Structure& structure) {
  refuse_capture();
  const Buffer faults = allocate_filled(sizeof(Faults), 0xff);
  find_faults(*this, structure, faults->as<Faults>());
  return read(faults->as<Faults>());
}

Buffer StreamQueue::expand(const int64_t* offsets, int64_t rows, int64_t nnz) {
  Buffer result = allocate_for<int32_t>(nnz);
  find_rows(*this, offsets, rows, nnz, result->as<int32_t>());
  return result;
}

// Sorts by column within each row too: rows that then run side by side share what they load.
Compressed StreamQueue::compress(const Structure& coo) {
  const Disorder disorder = find_disorder(*this, coo);
  Compressed result{allocate_for<int64_t>(coo.rows + 1), allocate_for<int32_t>(coo.nnz), nullptr};
  if (!disorder.rows) {
    fill(*this, coo, coo.major, coo.minor, result);
    return result;
  }
  const int row_bits = std::bit_width<uint64_t>(coo.rows - 1);
  const int column_bits = std::bit_width<uint64_t>(coo.columns - 1);
  Buffer keys = allocate_for<uint64_t>(coo.nnz);
  result.entries = allocate_for<int64_t>(coo.nnz);
  make_keys(*this, coo, column_bits, keys->as<uint64_t>(), result.entries->as<int64_t>());
  sort_pairs(*this, keys, result.entries, coo.nnz, disorder.columns ? 0 : column_bits,
             column_bits + row_bits);
  fill(*this, coo, Field{keys->as<uint64_t>(), column_bits, UINT64_MAX},
       Field{keys->as<uint64_t>(), 0, (uint64_t{1} << column_bits) - 1}, result);
  return result;
}

}  // namespace psm::gpu
