// The schedule for narrow sums over CSC and COO, in place: threads take parts of the entries, each
// part adds into totals of its own, and those are then added in order.
//
// A part costs a pass over all rows, so there are few unless the rows are long. Their number sets
// the order of each sum, and so follows the matrix alone.
#include <bit>
#include <cmath>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// The mean row length that repays a second part. With more, their passes over the rows are kept
// to a small share of the work that falls as the rows get longer.
constexpr int64_t kMinSharedLength = 3, kLengthPerSquaredPart = 8, kMaxParts = 64;
// Totals beyond an L2 cache are prefetched.
constexpr int64_t kMinPrefetchedBytes = 1 << 20;

// Float64 sums of the totals that long rows have set aside, so that no float32 chain is long.
class Carries {
 public:
  // With no lanes it does nothing.
  Carries(Rows totals, int64_t lanes) : totals_(totals), lanes_(lanes) {}

  void set_aside(uint32_t row) {
    if (lanes_ == 0) return;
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

// Sets contiguous `totals` to the sums of entries [begin, end).
void accumulate(const Sheet& sheet, int64_t begin, int64_t end, Rows totals) {
  const Structure& a = sheet.a.structure;
  const psm_dtype dtype = sheet.job.dtype;
  memset(totals.data, 0, a.rows * totals.stride);
  std::vector<uint8_t> counts(a.rows);
  const bool has_floats = kind_of(dtype) != Kind::integer && alignment_of(dtype) <= 4;
  Structure by_columns = a;
  if (a.format == PSM_COO) std::swap(by_columns.major, by_columns.minor);
  Carries carries(totals, has_floats ? totals.stride / sizeof(float) : 0);
  kernels().scatter(
      sheet.job,
      {.entries = {by_columns, begin, end, line_of(a, begin)},
       .values = sheet.a.values,
       .b = sheet.b,
       .totals = totals,
       .prefetch = a.rows * totals.stride > kMinPrefetchedBytes,
       .counts = counts.data(),
       .carry = [](void* self, uint32_t row) { static_cast<Carries*>(self)->set_aside(row); },
       .context = &carries});
  carries.bring_back();
}

// The square root balances the parts' passes over the rows against the threads left idle.
int64_t part_count(const Sheet& sheet) {
  const int64_t length = sheet.a.structure.nnz / sheet.a.structure.rows;
  if (length < kMinSharedLength) return 1;
  const auto repaid = std::clamp<int64_t>(std::sqrt(length / kLengthPerSquaredPart), 2, kMaxParts);
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(sheet.work() / kMinPieceWork, 1, repaid));
}

}  // namespace

void multiply_by_entries(const Sheet& sheet) {
  const Structure& a = sheet.a.structure;
  const Output output(sheet);
  const int64_t parts = part_count(sheet), stride = sheet.total_bytes();
  // The first part works in the result itself where it can.
  const bool direct = output.direct() && output.rows(0).stride == stride;
  const int64_t part_bytes = round_up(a.rows * stride, kLineBytes);
  const Buffer storage = allocate((parts - direct) * part_bytes);
  const auto totals_of = [&](int64_t part) {
    return direct && part == 0 ? output.rows(0)
                               : Rows{storage->as<char>() + (part - direct) * part_bytes, stride};
  };
  parallel_for(parts, [&](int64_t part) {
    accumulate(sheet, share(a.nnz, parts, part), share(a.nnz, parts, part + 1), totals_of(part));
  });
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
