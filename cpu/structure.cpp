// Checks and regroups the indices of a sparse matrix.
#include "cpu/structure.h"

#include <atomic>
#include <utility>

#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

constexpr int64_t kGrainIndices = kGrainBytes / sizeof(int32_t);
// For passes that handle entries one at a time.
constexpr int64_t kGrainEntries = kGrainIndices / 4;

// Stores miss the cache one at a time; prefetching this many entries ahead overlaps them.
constexpr int64_t kPlacesAhead = 16;

// The first i in [0, count) for which holds(i, i + 1) fails, or -1. `holds` takes any range.
template <class Holds>
int64_t first_fault(int64_t count, const Holds& holds) {
  std::atomic<int64_t> fault = count;
  parallel_ranges(count, kGrainIndices, [&](int64_t begin, int64_t end) {
    if (begin > fault.load(std::memory_order_relaxed) || holds(begin, end)) return;
    while (begin + 1 < end && holds(begin, begin + 1)) ++begin;
    for (int64_t seen = fault; begin < seen && !fault.compare_exchange_weak(seen, begin);) {
    }
  });
  return fault < count ? fault.load() : -1;
}

// The first of `steps` steps from one index to the next that goes down, or -1.
int64_t first_descent(Indices indices, int64_t steps) {
  return first_fault(
      steps, [&](int64_t begin, int64_t end) { return kernels().ascend(indices, begin, end); });
}

int64_t first_bad_offset(Indices offsets, int64_t lines, int64_t nnz) {
  if (offsets[0] != 0) return 0;
  const int64_t descent = first_descent(offsets, lines);
  return descent >= 0 ? descent + 1 : offsets[lines] != nnz ? lines : -1;
}

}  // namespace

int64_t first_outside(Indices indices, int64_t count, int64_t lowest, int64_t extent) {
  return first_fault(count, [&](int64_t begin, int64_t end) {
    return kernels().all_within(indices, begin, end, lowest, extent);
  });
}

Faults check(const Structure& a) {
  return {a.format == PSM_COO ? first_outside(a.major, a.nnz, 0, a.rows)
                              : first_bad_offset(a.major, a.major_extent(), a.nnz),
          first_outside(a.minor, a.nnz, 0, a.minor_extent())};
}

EntryReader::EntryReader(const Structure& a, int64_t begin, int64_t end)
    : first(begin), a_(a), end_(end), line_(line_of(a, begin)) {}

bool EntryReader::next() {
  first += count;
  const int64_t origin = first, length = std::min<int64_t>(kBatch, end_ - first);
  count = static_cast<int>(length);
  if (count == 0 || a_.format == PSM_COO) return count > 0;

  const Indices offsets = a_.major;
  for (int64_t filled = 0, line = line_;; ++line) {
    const int64_t end = std::min(offsets[line + 1] - origin, length);
    do {
      std::fill_n(lines_ + filled, kRun, static_cast<int32_t>(line));
      filled += kRun;
    } while (filled < end);
    if (end == length) {
      line_ = line;
      return true;
    }
    filled = end;
  }
}

Buffer expand(const Structure& a) {
  Buffer lines = allocate<int32_t>(a.nnz);
  parallel_ranges(a.nnz, kGrainIndices, [&](int64_t begin, int64_t end) {
    for (EntryReader batch(a, begin, end); batch.next();) {
      memcpy(lines->as<int32_t>() + batch.first, batch.major().data, batch.count * sizeof(int32_t));
    }
  });
  return lines;
}

namespace {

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

// Moves each entry's column to its slot in CSR order, has describe(entry, item) fill in that
// slot's item of `items`, and returns the offsets. It is a stable counting sort, so its result
// does not depend on how many parts share it.
template <int ItemSize, class Describe>
Buffer sort_by_row(const Structure& a, int32_t* columns, char* items, Describe describe) {
  // Each part counts every row, so there are only as many as the entries repay.
  const int64_t parts =
      std::clamp<int64_t>(a.nnz / std::max(2 * a.rows, kGrainEntries), 1, thread_count());
  const Buffer storage = allocate<int64_t>(parts * a.rows);
  const auto counts_of = [&](int64_t part) { return storage->as<int64_t>() + part * a.rows; };
  parallel_for(parts, [&](int64_t part) {
    const LowWords rows(a.format == PSM_COO ? a.major : a.minor);
    int64_t* const counts = counts_of(part);
    std::fill_n(counts, a.rows, 0);
    for (int64_t e = share(a.nnz, parts, part), end = share(a.nnz, parts, part + 1); e < end; ++e)
      ++counts[rows[e]];
  });

  Buffer result = allocate<int64_t>(a.rows + 1);
  int64_t* const offsets = result->as<int64_t>();
  for (int64_t row = 0, rows = a.rows, slot = 0; row < rows; ++row) {
    offsets[row] = slot;
    for (int64_t part = 0; part < parts; ++part) slot += std::exchange(counts_of(part)[row], slot);
  }
  offsets[a.rows] = a.nnz;

  parallel_for(parts, [&](int64_t part) {
    // Copies, which the stores cannot change, stay in registers.
    const auto place = [=, next = counts_of(part)](const EntryReader& batch) {
      const LowWords rows = batch.rows(), given = batch.columns();
      for (int64_t i = 0, first = batch.first, count = batch.count; i < count; ++i) {
        const int64_t ahead = next[rows[std::min(i + kPlacesAhead, count - 1)]];
        __builtin_prefetch(columns + ahead, 1);
        __builtin_prefetch(items + ahead * ItemSize, 1);
        const int64_t slot = next[rows[i]]++;
        columns[slot] = given[i];
        describe(first + i, items + slot * ItemSize);
      }
    };
    for (EntryReader batch(a, share(a.nnz, parts, part), share(a.nnz, parts, part + 1));
         batch.next();)
      place(batch);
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
      coo, columns, result.entries->as<char>(),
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

void RowOrder::apply(SparseOperand& a, int item_size) {
  columns_ = allocate<int32_t>(a.structure.nnz);
  values_ = allocate(a.structure.nnz * item_size);
  dispatch_size(item_size, [&]<int Size>(std::integral_constant<int, Size>) {
    offsets_ =
        sort_by_row<Size>(a.structure, columns_->as<int32_t>(), values_->as<char>(),
                          [values = static_cast<const char*>(a.values)](int64_t entry, char* item) {
                            memcpy(item, values + entry * Size, Size);
                          });
  });
  a.structure.format = PSM_CSR;
  a.structure.major = {offsets_->data, true};
  a.structure.minor = {columns_->data, false};
  a.values = values_->data;
}

}  // namespace psm::cpu
