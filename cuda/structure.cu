// Converts between COO and CSR, a thread to an entry or a row.
#include <bit>

#include "cuda/inquiry.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

void find_rows(const StreamQueue& queue, const int64_t* offsets, int64_t rows, int64_t nnz,
               int32_t* result) {
  for_each(queue, nnz,
           [=] __device__(int64_t slot) { result[slot] = row_of_slot(offsets, rows, slot); });
}

struct Disorder {
  int rows, columns;
};

Disorder find_disorder(StreamQueue& queue, const Structure& coo) {
  return inquire<Disorder>(queue, coo.nnz - 1, [=] __device__(int64_t i, Disorder& disorder) {
    const bool row_falls = coo.major[i] > coo.major[i + 1],
               column_falls = coo.minor[i] > coo.minor[i + 1];
    if (row_falls) mark(disorder.rows);
    if (column_falls) mark(disorder.columns);
  });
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

Compressed allocate_compressed(StreamQueue& queue, const Structure& coo) {
  return {queue.allocate_for<int64_t>(coo.rows + 1), queue.allocate_for<int32_t>(coo.nnz), nullptr};
}

// By row and column. The sort keeps the order of ties, so columns that never fall need none.
Compressed sort_entries(StreamQueue& queue, const Structure& coo, bool columns_fall) {
  const int row_bits = std::bit_width<uint64_t>(coo.rows - 1);
  const int column_bits = std::bit_width<uint64_t>(coo.columns - 1);
  Compressed result = allocate_compressed(queue, coo);
  Buffer keys = queue.allocate_for<uint64_t>(coo.nnz);
  result.entries = queue.allocate_for<int64_t>(coo.nnz);
  make_keys(queue, coo, column_bits, keys->as<uint64_t>(), result.entries->as<int64_t>());
  sort_pairs(queue, keys, result.entries, coo.nnz, columns_fall ? 0 : column_bits,
             column_bits + row_bits);
  fill(queue, coo, Field{keys->as<uint64_t>(), column_bits, UINT64_MAX},
       Field{keys->as<uint64_t>(), 0, (uint64_t{1} << column_bits) - 1}, result);
  return result;
}

}  // namespace

Buffer StreamQueue::expand(const int64_t* offsets, int64_t rows, int64_t nnz) {
  Buffer result = allocate_for<int32_t>(nnz);
  find_rows(*this, offsets, rows, nnz, result->as<int32_t>());
  return result;
}

// Sorts by column within each row too: rows that then run side by side share what they load.
Compressed StreamQueue::compress(const Structure& coo) {
  const Disorder disorder = find_disorder(*this, coo);
  if (disorder.rows) return sort_entries(*this, coo, disorder.columns);
  const Compressed result = allocate_compressed(*this, coo);
  fill(*this, coo, coo.major, coo.minor, result);
  return result;
}

Compressed StreamQueue::sort(const Structure& coo) { return sort_entries(*this, coo, true); }

}  // namespace psm::gpu
