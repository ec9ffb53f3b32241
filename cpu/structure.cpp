// Checks and regroups the indices of a sparse matrix.
#include "cpu/structure.h"

#include <atomic>

#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

constexpr int64_t kGrainIndices = kGrainBytes / sizeof(int32_t);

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

int64_t first_bad_offset(Indices offsets, int64_t lines, int64_t nnz) {
  if (offsets[0] != 0) return 0;
  const int64_t descent = first_descent(offsets, lines);
  return descent >= 0 ? descent + 1 : offsets[lines] != nnz ? lines : -1;
}

}  // namespace

int64_t first_descent(Indices indices, int64_t steps) {
  return first_fault(
      steps, [&](int64_t begin, int64_t end) { return kernels().ascend(indices, begin, end); });
}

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

bool has_unpredictable_lines(const Structure& a, int64_t mean_length) {
  constexpr int64_t kSamples = 256, kMinChanges = kSamples / 4;
  // Processors with narrow vectors learn fewer ends. They also take longer over each entry, so only
  // the end of a short line weighs on them.
  const int64_t min_lines = has_wide_vectors() ? 1 << 15 : 1 << 13;
  const int64_t longest = has_wide_vectors() ? a.nnz : 8;
  const int64_t lines = a.major_extent();
  if (lines < min_lines || a.nnz > lines * mean_length) return false;
  int64_t changes = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t line = sample_position(i, lines - 1), length = a.major[line + 1] - a.major[line];
    changes += length <= longest && length != a.major[line + 2] - a.major[line + 1];
  }
  return changes >= kMinChanges;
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

}  // namespace psm::cpu
