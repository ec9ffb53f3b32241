// The schedule for sums over CSC and COO, in place: each entry is added to its row of totals.
//
// Threads take *parts* of the entries. Each has totals of its own, and those are then added in
// order; so their number follows the matrix alone. A banded matrix is one part, and threads take
// *ranges* of its rows instead: each visits only the chunks of entries that reach into its range.
#include <bit>
#include <cmath>
#include <vector>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/carries.h"
#include "cpu/spmm/output.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// The mean row length that repays a second part. With more, their passes over the rows are kept
// to a small share of the work that falls as the rows get longer.
constexpr int64_t kMinSharedLength = 3, kLengthPerSquaredPart = 8, kMaxParts = 64;
// Totals beyond an L2 cache are prefetched, if a row fills a line.
constexpr int64_t kMinPrefetchedBytes = 1 << 20;
// With wider rows of totals, sorting the entries costs less than loading and storing a row for
// each. The rows of a band stay in cache, and may be as wide as one strip of the kernel. With a
// second strip, where a thread's run of entries ends would decide when totals are set aside.
constexpr int64_t kMaxRowBytes = 128;
// About this many entries have their rows bounded together.
constexpr int64_t kChunk = 256;
// Rows are cleared this many bytes ahead of need, so that the kernel has long runs between.
constexpr int64_t kClearedBytes = 128 << 10;

// The unpredicted ends of columns this short cost more than spelling out each entry's column does.
constexpr int64_t kMaxSpelledLength = 16;

// Finding the offsets of COO that is in row order costs more than shorter rows gain by them.
constexpr int64_t kMinGroupedLength = 3;
// With wider rows of totals, memory outweighs both of these costs.
constexpr int64_t kMaxCheapRowBytes = 32;

Indices rows_of(const Structure& a) { return a.format == PSM_COO ? a.major : a.minor; }

// Whether entries that are stored close together have close rows, but for a few strays. The band
// need not follow the diagonal, as that of a block of a larger matrix does not.
bool is_banded(const Structure& a) {
  constexpr int64_t kSamples = 64, kMaxStrays = 4;
  if (a.nnz < 16 * kMinPieceWork) return false;
  const int64_t span = a.nnz / kSamples;
  int64_t rows[kSamples], steps[kSamples];
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t entry = i * span + sample_position(i, span / 2);
    rows[i] = rows_of(a)[entry];
    steps[i] = std::abs(rows_of(a)[entry + sample_position(i * i + 1, span / 2)] - rows[i]);
  }
  std::sort(rows, rows + kSamples);
  const int64_t middle_half = rows[kSamples * 3 / 4] - rows[kSamples / 4];
  return std::count_if(steps, steps + kSamples,
                       [&](int64_t step) { return 3 * step >= middle_half; }) <= kMaxStrays;
}

// The square root balances the parts' passes over the rows against the threads left idle.
int64_t part_count(const Sheet& sheet) {
  const int64_t length = sheet.a.structure.nnz / sheet.a.structure.rows;
  if (length < kMinSharedLength) return 1;
  const auto repaid = std::clamp<int64_t>(std::sqrt(length / kLengthPerSquaredPart), 2, kMaxParts);
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(sheet.work() / kMinPieceWork, 1, repaid));
}

// Parts are of equal work. A column's end is seldom predicted, and costs about as much as a dozen
// entries.
int64_t first_entry(const Structure& a, int64_t parts, int64_t part) {
  constexpr int64_t kColumnWork = 12;
  if (a.format == PSM_COO) return share(a.nnz, parts, part);
  const int64_t work = share(a.nnz + kColumnWork * a.columns, parts, part);
  return a.major[first_where(a.columns,
                             [&](int64_t i) { return a.major[i] + kColumnWork * i >= work; })];
}

bool spells_columns(const Sheet& sheet) {
  return sheet.a.structure.format == PSM_CSC && sheet.total_bytes() <= kMaxCheapRowBytes &&
         has_unpredictable_lines(sheet.a.structure, kMaxSpelledLength);
}

// Sums into some rows of contiguous totals.
class Adder {
 public:
  Adder(const Sheet& sheet, Rows totals, Bounds rows, bool prefetch)
      : sheet_(sheet),
        by_columns_(sheet.a.structure),
        totals_(totals),
        rows_(rows),
        prefetch_(prefetch),
        spells_columns_(spells_columns(sheet)),
        cleared_(rows.low),
        counts_(rows.high - rows.low),
        carries_(totals) {
    if (by_columns_.format == PSM_COO) std::swap(by_columns_.major, by_columns_.minor);
  }

  // Entries [begin, end), which have no row from `reach` on.
  void add(int64_t begin, int64_t end, int64_t reach) {
    clear_until(reach);
    const Structure& a = by_columns_;
    if (!spells_columns_) return scatter({a, begin, end, line_of(a, begin)});
    for (EntryReader batch(a, begin, end); batch.next();) {
      // The entries keep their numbers, which decide when totals are set aside.
      const int64_t stop = batch.first + batch.count;
      const Indices columns = Indices{batch.major().data, false} + -batch.first;
      scatter({{PSM_COO, a.rows, a.columns, stop, columns, a.minor}, batch.first, stop, 0});
    }
  }

  void finish() {
    clear_until(rows_.high);
    carries_.bring_back();
  }

 private:
  void scatter(const EntryRange& entries) {
    kernels().scatter(
        sheet_.job,
        {.entries = entries,
         .rows = rows_,
         .values = sheet_.a.values,
         .b = sheet_.b.rows(),
         .totals = totals_,
         .prefetch = prefetch_,
         .counts = counts_.data(),
         .carry = [](void* self, uint32_t row) { static_cast<Carries*>(self)->set_aside(row); },
         .context = &carries_});
  }

  // As late as possible, so that the rows are still in cache for their entries.
  void clear_until(int64_t row) {
    row = std::clamp(row, cleared_, rows_.high);
    memset(totals_[cleared_], 0, (row - cleared_) * totals_.stride);
    cleared_ = row;
  }

  const Sheet& sheet_;
  Structure by_columns_;  // Its minor indices are the rows, for COO too.
  const Rows totals_;
  const Bounds rows_;
  const bool prefetch_, spells_columns_;
  int64_t cleared_;
  std::vector<uint8_t> counts_;
  Carries carries_;
};

void add_by_ranges(const Sheet& sheet, Rows totals) {
  const Structure& a = sheet.a.structure;

  // A chunk must not split what the kernel takes in one turn: a column, or else four entries.
  const bool by_entry = a.format == PSM_COO || spells_columns(sheet);
  const int64_t lines = by_entry ? a.nnz : a.columns;
  const int64_t width = divide_up(kChunk * lines, a.nnz), chunks = divide_up(lines, width);
  const auto start_of = [&](int64_t chunk) {
    const int64_t line = std::min(chunk * width, lines);
    return by_entry ? line : a.major[line];
  };
  std::vector<Bounds> bounds(chunks);
  parallel_ranges(chunks, kGrainBytes / sizeof(int32_t) * chunks / a.nnz,
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i)
                      bounds[i] = kernels().bounds(rows_of(a), start_of(i), start_of(i + 1));
                  });

  const int64_t ranges = std::min<int64_t>(sheet.work() / (4 * kMinPieceWork), sheet.threads);
  const auto cuts = balanced_cuts(ranges, a.rows, a.nnz, [&](int64_t e) { return rows_of(a)[e]; });
  parallel_for(ranges, [&](int64_t range) {
    const Bounds rows{cuts[range], cuts[range + 1]};
    const auto reaches = [&](int64_t i) {
      return bounds[i].high > rows.low && bounds[i].low < rows.high;
    };
    Adder adder(sheet, totals, rows, false);
    for (int64_t first = 0, end; first < chunks; first = end) {
      end = first + 1;
      if (!reaches(first)) continue;
      const int64_t reach = bounds[first].high + kClearedBytes / totals.stride;
      while (end < chunks && reaches(end) && bounds[end].high <= reach) ++end;
      adder.add(start_of(first), start_of(end), reach);
    }
    adder.finish();
  });
}

}  // namespace

bool suits_entries(const Structure& a, const Product& job) {
  const int64_t bytes = job.n * total_size(job.dtype);
  return job.reduce == PSM_SUM &&
         (bytes <= kMaxRowBytes ||
          (bytes <= kMaxScatterVectors * kernels().vector_bytes && is_banded(a)));
}

bool prefers_entries(const Structure& a, const Product& job) {
  return a.format == PSM_COO && job.reduce == PSM_SUM && a.nnz < kMinGroupedLength * a.rows &&
         job.n * total_size(job.dtype) <= kMaxCheapRowBytes;
}

void multiply_by_entries(const Sheet& sheet) {
  const Structure& a = sheet.a.structure;
  const Output output(sheet);
  const bool banded = is_banded(a);
  const int64_t parts = banded ? 1 : part_count(sheet), stride = sheet.total_bytes();
  // The first part works in the result itself where it can.
  const bool direct = output.direct() && output.rows(0).stride == stride;
  const int64_t part_bytes = round_up(a.rows * stride, kLineBytes);
  const Buffer storage = allocate((parts - direct) * part_bytes);
  const auto totals_of = [&](int64_t part) {
    return direct && part == 0 ? output.rows(0)
                               : Rows{storage->as<char>() + (part - direct) * part_bytes, stride};
  };
  if (banded) {
    add_by_ranges(sheet, totals_of(0));
  } else {
    const bool prefetch = part_bytes > kMinPrefetchedBytes && stride >= kLineBytes;
    parallel_for(parts, [&](int64_t part) {
      Adder adder(sheet, totals_of(part), {0, a.rows}, prefetch);
      adder.add(first_entry(a, parts, part), first_entry(a, parts, part + 1), a.rows);
      adder.finish();
    });
  }
  if (direct && parts == 1) return;

  parallel_ranges(a.rows, kGrainBytes / (parts * stride), [&](int64_t first, int64_t end) {
    char* const scratch = direct ? nullptr : thread_scratch(Output::kScratchBytes);
    for (; first < end; first += output.block_rows()) {
      const int count = static_cast<int>(std::min<int64_t>(output.block_rows(), end - first));
      char* const block = direct ? totals_of(0)[first] : scratch;
      if (!direct) memcpy(block, totals_of(0)[first], count * stride);
      for (int64_t part = 1; part < parts; ++part) {
        kernels().join(sheet.job, block, totals_of(part)[first], count * sheet.job.n);
      }
      if (!direct) output.write(first, count, {}, block);
    }
  });
}

}  // namespace psm::cpu
