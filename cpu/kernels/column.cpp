// Sums over a single column of `b`. It has no lanes to fill, so they span the entries instead.
#include "cpu/kernels/column.h"

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// The sums of R twins, which share what they gather.
template <class L, int R>
struct Dots {
  // Lanes are gathered by single loads, which beat the gather instructions.
  static constexpr int kGathered = kLanes<L> < 4 ? kLanes<L> : 4;
  // Longer rows keep a second vector of totals; shorter ones overlap with the next row instead.
  static constexpr int64_t kMinTwoChains = 32;
  static constexpr int64_t kMaxEntries = 2 * kGathered * kMaxChain;
  using V = Vector<L, kGathered>;

  struct Totals {
    L of[R];
  };

  const uint32_t* columns;
  const L *values, *b;
  int64_t length;  // From one twin's values to the next's.

  PSM_INLINE void add(int64_t e, V (&sums)[R]) const {
    const V part = gather<kGathered>([&](int i) { return b[word_at(columns + e, i)]; });
    PSM_UNROLL
    for (int r = 0; r < R; ++r) sums[r] += load<kGathered>(values + r * length + e) * part;
  }

  PSM_INLINE Totals chains(int64_t e, int64_t end) const {
    V sums[R] = {};
    if (PSM_SELDOM(end - e >= kMinTwoChains)) {
      V others[R] = {};
      for (; e + 2 * kGathered <= end; e = opaque(e + 2 * kGathered)) {
        add(e, sums);
        add(e + kGathered, others);
      }
      PSM_UNROLL
      for (int r = 0; r < R; ++r) sums[r] += others[r];
    }
    for (; e + kGathered <= end; e = opaque(e + kGathered)) add(e, sums);
    Totals totals;
    PSM_UNROLL
    for (int r = 0; r < R; ++r) totals.of[r] = sum_lanes<kGathered>(sums[r]);
    for (; e < end; e = opaque(e + 1)) {
      PSM_UNROLL
      for (int r = 0; r < R; ++r) totals.of[r] += values[r * length + e] * b[columns[e]];
    }
    return totals;
  }

  [[gnu::noinline]] static Totals halves(Dots dots, int64_t begin, int64_t end) {
    if (end - begin <= kMaxEntries) return dots.chains(begin, end);
    Totals totals = halves(dots, begin, (begin + end) / 2);
    const Totals others = halves(dots, (begin + end) / 2, end);
    for (int r = 0; r < R; ++r) totals.of[r] += others.of[r];
    return totals;
  }
};

template <class L, class Offset, int R>
[[gnu::noinline]] void dot_rows(const RowsTask& task) {
  const uint32_t* const columns = task.columns;
  const L *const values = static_cast<const L*>(task.values), *const b = reinterpret_cast<const L*>(
                                                                  task.b.data);
  const Offset* const offsets = reinterpret_cast<const Offset*>(task.offsets.data);
  const int64_t origin = offsets[0];
  L* const to = reinterpret_cast<L*>(task.to.data);
  const uint8_t *next = task.order, *const stop = next + task.rows;
  // Rows of one length, too short for a vector, get the same sums in straight code.
  const auto take_run = [&]<int Length>() PSM_ALWAYS_INLINE {
    if (R > 1 || Length >= Dots<L, R>::kGathered ||
        offsets[task.rows] - origin != Length * task.rows)
      return;
    for (int64_t row; next < stop && (row = *next, offsets[row + 1] - offsets[row] == Length);
         ++next) {
      const int64_t begin = offsets[row] - origin;
      L total = 0;
      PSM_UNROLL
      for (int e = 0; e < Length; ++e) total += values[begin + e] * b[columns[begin + e]];
      to[row] = total;
    }
  };
  take_run.template operator()<1>();
  take_run.template operator()<2>();
  take_run.template operator()<3>();
  for (; next < stop; ++next) {
    const int64_t row = *next, begin = offsets[row] - origin, end = offsets[row + 1] - origin;
    const Dots<L, R> dots{columns, values, b, R > 1 ? end - begin : 0};
    const auto totals = PSM_SELDOM(end - begin > dots.kMaxEntries) ? dots.halves(dots, begin, end)
                                                                   : dots.chains(begin, end);
    PSM_UNROLL
    for (int r = 0; r < R; ++r) to[row + r] = totals.of[r];
  }
}

template <class L>
void dot_rows(const RowsTask& task) {
  // Only prepared matrices have twins, and their offsets are 64-bit.
  if constexpr (std::is_floating_point_v<L>) {
    static_assert(kMaxTwins == 3);
    if (task.twins == 3) return dot_rows<L, int64_t, 3>(task);
    if (task.twins == 2) return dot_rows<L, int64_t, 2>(task);
  }
  task.offsets.stride == sizeof(int64_t) ? dot_rows<L, int64_t, 1>(task)
                                         : dot_rows<L, uint32_t, 1>(task);
}

}  // namespace

bool multiply_column(psm_dtype dtype, const RowsTask& task) {
  return dispatch_kernel_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (task.b.stride == sizeof(T) && task.to.stride == sizeof(T) && !task.initial.data) {
        dot_rows<Lane<T>>(task);
        return true;
      }
    }
    return false;
  });
}

}  // namespace psm::cpu::PSM_ISA
