// What both kinds of stripes share, such as the layout of their values.
#include "cpu/spmm/stripes.h"

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/tiling.h"

namespace psm::cpu {
namespace {

// A smaller matrix takes less time than the call around it.
constexpr int64_t kMinRows = kMaxTaskRows;

bool has_long_rows(const Structure& a) {
  const int64_t* const offsets = Csr(a).offsets;
  for (int64_t first = 0; first < a.rows; first += kMaxTaskRows) {
    const int64_t end = std::min(first + kMaxTaskRows, a.rows);
    if (offsets[end] - offsets[first] <= kLongRow) continue;
    for (int64_t row = first; row < end; ++row) {
      if (offsets[row + 1] - offsets[row] > kLongRow) return true;
    }
  }
  return false;
}

template <int Size>
void pack_stripe(std::span<const Step> steps, const int64_t* offsets, const uint8_t* rows,
                 const char* values, char* to) {
  static constexpr char kAbsent[Size] = {};
  const char* from[kStripeRows];
  for (int lane = 0; lane < kStripeRows; ++lane) from[lane] = values + offsets[rows[lane]] * Size;
  int64_t passed = 0;
  for (const Step& step : steps) {
    if (step.rows == (1 << kStripeRows) - 1) {
      for (int lane = 0; lane < kStripeRows; ++lane)
        memcpy(to + lane * Size, from[lane] + passed, Size);
    } else {
      for (int lane = 0; lane < kStripeRows; ++lane) {
        const bool present = step.rows >> lane & 1;
        const char* const sources[] = {kAbsent, from[lane] + passed};
        memcpy(to + lane * Size, sources[present], Size);
        from[lane] -= !present * Size;
      }
    }
    passed += Size;
    to += kStripeRows * Size;
  }
}

}  // namespace

int64_t Stripes::bytes() const {
  return windows.size() * sizeof(Window) + starts.size() * sizeof starts[0] +
         steps.size() * sizeof(Step) + (offsets ? offsets->bytes + order->bytes : 0);
}

bool may_have_stripes(const Structure& a) {
  return a.rows >= kMinRows && a.nnz > 0 && !has_long_rows(a);
}

Buffer pack_stripes(const Stripes& stripes, const SparseOperand& a, psm_dtype dtype) {
  const int64_t count = std::ssize(stripes.starts) - 1;
  Buffer packed = allocate(std::ssize(stripes.steps) * kStripeRows * item_size(dtype));
  dispatch_size(item_size(dtype), [&]<int Size>(std::integral_constant<int, Size>) {
    parallel_ranges(count, kGrainBytes / 8 * count / a.structure.nnz, [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        const int64_t window = i / kWindowStripes, first = stripes.starts[i];
        pack_stripe<Size>({stripes.steps.data() + first, size_t(stripes.starts[i + 1] - first)},
                          Csr(a.structure).offsets + window * kMaxTaskRows,
                          stripes.order_of(window) + i % kWindowStripes * kStripeRows,
                          static_cast<const char*>(a.values),
                          packed->as<char>() + first * kStripeRows * Size);
      }
    });
  });
  return packed;
}

}  // namespace psm::cpu
