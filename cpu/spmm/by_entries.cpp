// The schedule for CSC and COO, in place: each thread owns a range of rows, reads the row index of
// every entry, and applies those that are its own.
//
// Reading an index costs far less than sorting the entries would. A row receives its entries in
// their stored order whoever owns it, so the ranges may follow the thread count.
#include <numeric>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// A float32 total is set aside after the batch in which its row gets this many more entries.
constexpr int64_t kCarryEntries = kMaxChain - EntryReader::kBatch;
static_assert(kCarryEntries >= EntryReader::kBatch, "a row carries at most once in a batch");
// Totals up to this size are kept apart from `out`, aligned, for about what an L2 cache holds.
constexpr int64_t kMaxPrivateBytes = 1 << 20;

// Float64 sums of the totals that long rows have set aside, so that no float32 chain is long.
class Carries {
 public:
  Carries(Rows totals, int64_t lanes) : totals_(totals), lanes_(lanes) {}

  void set_aside(uint32_t row) {
    const auto [place, fresh] = places_.try_emplace(row, sums_.size());
    if (fresh) sums_.resize(sums_.size() + lanes_);
    double* const sum = &sums_[place->second];
    float* const total = reinterpret_cast<float*>(totals_[row]);
    for (int64_t i = 0; i < lanes_; ++i) sum[i] += std::exchange(total[i], 0.0f);
  }

  void bring_back() const {
    for (const auto& [row, place] : places_) {
      float* const total = reinterpret_cast<float*>(totals_[row]);
      for (int64_t i = 0; i < lanes_; ++i)
        total[i] = static_cast<float>(sums_[place + i] + total[i]);
    }
  }

 private:
  const Rows totals_;
  const int64_t lanes_;
  std::unordered_map<uint32_t, size_t> places_;
  std::vector<double> sums_;
};

// Sets `totals` to those of rows [first, first + rows), and counts[i] to the length of row i.
void accumulate(const Sheet& sheet, int64_t first, int64_t rows, Rows totals, int64_t* counts) {
  const Product& job = sheet.job;
  const Structure& a = sheet.a.structure;
  if (totals.stride == sheet.total_bytes()) {
    kernels().clear(job, totals.data, rows * job.n);
  } else {
    for (int64_t row = 0; row < rows; ++row) kernels().clear(job, totals[row], job.n);
  }
  std::fill_n(counts, rows, 0);
  const bool carries =
      job.reduce < PSM_MAX && kind_of(job.dtype) != Kind::integer && alignment_of(job.dtype) <= 4;
  Carries carried(totals, sheet.total_bytes() / sizeof(float));
  const bool prefetch =
      rows * totals.stride > kMaxPrivateBytes || (a.format == PSM_COO && sheet.b.prefetch);

  uint32_t picked[EntryReader::kBatch + kLineBytes], targets[EntryReader::kBatch + kLineBytes];
  for (EntryReader batch(a, 0, a.nnz); batch.next();) {
    const int count = kernels().pick(batch.rows(), batch.count, first, rows, picked, targets);
    if (count == 0) continue;
    const void* values =
        static_cast<const char*>(sheet.a.values) + batch.first * item_size(job.dtype);
    kernels().scatter(job,
                      {count, picked, targets, batch.columns(), values, prefetch, sheet.b, totals});
    for (int i = 0; i < count; ++i) {
      if (++counts[targets[i]] % kCarryEntries == 0 && carries) carried.set_aside(targets[i]);
    }
  }
  carried.bring_back();
}

void multiply_range(const Sheet& sheet, int64_t first, int64_t rows) {
  const Output output(sheet);
  const int64_t bytes = sheet.total_bytes(), stride = aligned_stride(bytes);
  const Buffer counts = allocate<int64_t>(rows + 1);
  int64_t* const offsets = counts->as<int64_t>();
  if (output.direct() && rows * stride > kMaxPrivateBytes) {
    return accumulate(sheet, first, rows, output.rows(first), offsets);
  }

  const Buffer storage = allocate(rows * stride);
  const Rows totals{storage->as<char>(), stride};
  accumulate(sheet, first, rows, totals, offsets + 1);
  offsets[0] = 0;
  std::partial_sum(offsets, offsets + rows + 1, offsets);
  char* const scratch = thread_scratch(Output::kScratchBytes);
  for (int64_t row = 0; row < rows; row += output.block_rows()) {
    const int count = static_cast<int>(std::min<int64_t>(output.block_rows(), rows - row));
    kernels().copy({totals[row], stride, 1}, {scratch, bytes, 1}, count, bytes, 1);
    output.write(first + row, count, {offsets + row, true}, scratch);
  }
}

// Samples stand for rows or entries in proportion to their work.
std::vector<int64_t> cut_rows(const Structure& a, int64_t ranges) {
  const Indices rows = a.format == PSM_COO ? a.major : a.minor;
  return balanced_cuts(ranges, a.rows, a.nnz + kRowWork * a.rows, [&](int64_t position) {
    return position < a.nnz ? rows[position] : (position - a.nnz) / kRowWork;
  });
}

}  // namespace

void multiply_by_entries(const Sheet& sheet) {
  const Structure& a = sheet.a.structure;
  const int64_t ranges = std::min<int64_t>(sheet.work() / kMinPieceWork, sheet.threads);
  if (ranges <= 1) return parallel_for(1, [&](int64_t) { multiply_range(sheet, 0, a.rows); });
  const std::vector<int64_t> cuts = cut_rows(a, ranges);
  parallel_for(ranges, [&](int64_t i) {
    if (cuts[i] < cuts[i + 1]) multiply_range(sheet, cuts[i], cuts[i + 1] - cuts[i]);
  });
}

}  // namespace psm::cpu
