#include "cpu/row_order.h"

#include <utility>

#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// For passes that handle entries one at a time.
constexpr int64_t kGrainEntries = kGrainBytes / 16;

// CSR offsets for COO entries that are already in row order; otherwise null.
Buffer offsets_if_sorted(const Structure& coo) {
  if (coo.nnz > 1 && first_descent(coo.major, coo.nnz - 1) >= 0) return nullptr;
  Buffer result = allocate<int64_t>(coo.rows + 1);
  int64_t* const offsets = result->as<int64_t>();
  const LowWords rows(coo.major);
  const int64_t grain = kGrainEntries / (coo.nnz / (coo.rows + 1) + 1);
  parallel_ranges(coo.rows, grain, [&, rows](int64_t first, int64_t last) {
    const auto start = [&](int64_t row) {
      return first_where(coo.nnz, [&](int64_t e) { return rows[e] >= row; });
    };
    // Each entry marks its row's end, with no branch; empty rows then take the end before theirs.
    const int64_t begin = start(first), end = start(last);
    std::fill(offsets + first + 1, offsets + last + 1, begin);
    for (int64_t e = begin; e < end; ++e) offsets[rows[e] + 1] = e + 1;
    for (int64_t row = first + 1, most = begin; row <= last; ++row) {
      offsets[row] = most = std::max(most, offsets[row]);
    }
  });
  offsets[0] = 0;
  return result;
}

// Moves the column of each of `entries`, less `first_column`, to its slot in CSR order, has
// describe(entry, item) fill in that slot's item of `items`, and returns the offsets. It is a
// stable counting sort, so its result does not depend on how many parts share it.
template <int ItemSize, class Describe>
Buffer sort_by_row(const Structure& a, Bounds entries, int32_t first_column, int threads,
                   int32_t* columns, char* items, Describe describe) {
  const int64_t nnz = entries.high - entries.low;
  // Each part counts every row, so there are only as many as the entries repay.
  const int64_t parts = std::clamp<int64_t>(nnz / std::max(2 * a.rows, kGrainEntries), 1, threads);
  const auto start_of = [&](int64_t part) { return entries.low + share(nnz, parts, part); };
  const Buffer storage = allocate<int64_t>(parts * a.rows);
  const auto counts_of = [&](int64_t part) { return storage->as<int64_t>() + part * a.rows; };
  parallel_for(parts, [&](int64_t part) {
    const LowWords rows(a.format == PSM_COO ? a.major : a.minor);
    int64_t* const counts = counts_of(part);
    std::fill_n(counts, a.rows, 0);
    for (int64_t e = start_of(part), end = start_of(part + 1); e < end; ++e) ++counts[rows[e]];
  });

  Buffer result = allocate<int64_t>(a.rows + 1);
  int64_t* const offsets = result->as<int64_t>();
  for (int64_t row = 0, rows = a.rows, slot = 0; row < rows; ++row) {
    offsets[row] = slot;
    for (int64_t part = 0; part < parts; ++part) slot += std::exchange(counts_of(part)[row], slot);
  }
  offsets[a.rows] = nnz;

  parallel_for(parts, [&](int64_t part) {
    // Copies, which the stores cannot change, stay in registers.
    const auto place = [=, next = counts_of(part)](const EntryReader& batch) {
      const LowWords rows = batch.rows(), given = batch.columns();
      for (int64_t i = 0, first = batch.first, count = batch.count; i < count; ++i) {
        const int64_t slot = next[rows[i]]++;
        columns[slot] = given[i] - first_column;
        describe(first + i, items + slot * ItemSize);
      }
    };
    for (EntryReader batch(a, start_of(part), start_of(part + 1)); batch.next();) place(batch);
  });
  return result;
}

}  // namespace

Compressed compress(const Structure& coo) {
  Compressed result{offsets_if_sorted(coo), allocate<int32_t>(coo.nnz), nullptr};
  int32_t* const columns = result.columns->as<int32_t>();
  if (result.offsets) {
    copy_bytes(coo.minor.data, columns, result.columns->bytes);
    return result;
  }
  result.entries = allocate<int64_t>(coo.nnz);
  result.offsets = sort_by_row<sizeof(int64_t)>(
      coo, {0, coo.nnz}, 0, thread_count(), columns, result.entries->as<char>(),
      [](int64_t entry, char* item) { memcpy(item, &entry, sizeof entry); });
  return result;
}

bool RowOrder::apply_if_free(Structure& a) {
  if (a.format == PSM_COO && (offsets_ = offsets_if_sorted(a))) {
    a.format = PSM_CSR;
    a.major = {offsets_->data, true};
  }
  return a.format == PSM_CSR;
}

void RowOrder::apply(SparseOperand& a, Bounds columns, int item_size, int threads) {
  const Structure& given = a.structure;
  const Bounds entries = given.format == PSM_COO
                             ? Bounds{0, given.nnz}
                             : Bounds{given.major[columns.low], given.major[columns.high]};
  const int64_t nnz = entries.high - entries.low;
  columns_ = allocate<int32_t>(nnz);
  values_ = allocate(nnz * item_size);
  dispatch_size(item_size, [&]<int Size>(std::integral_constant<int, Size>) {
    offsets_ = sort_by_row<Size>(
        given, entries, columns.low, threads, columns_->as<int32_t>(), values_->as<char>(),
        [values = static_cast<const char*>(a.values)](int64_t entry, char* item) {
          memcpy(item, values + entry * Size, Size);
        });
  });
  a.structure = {PSM_CSR,
                 given.rows,
                 columns.high - columns.low,
                 nnz,
                 {offsets_->data, true},
                 {columns_->data, false}};
  a.values = values_->data;
}

}  // namespace psm::cpu
