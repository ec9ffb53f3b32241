// Sums over a single column of `b`. It has no lanes to fill, so they span the entries instead.
#include "cpu/kernels/column.h"

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

template <class L>
struct Dot {
  // Lanes are gathered by single loads, which beat the gather instructions.
  static constexpr int kGathered = kLanes<L> < 4 ? kLanes<L> : 4;
  // Longer rows keep a second vector of totals; shorter ones overlap with the next row instead.
  static constexpr int64_t kMinTwoChains = 32;
  static constexpr int64_t kMaxEntries = 2 * kGathered * kMaxChain;

  const uint32_t* columns;
  const L *values, *b;

  PSM_INLINE auto products(int64_t e) const {
    return load<kGathered>(values + e) *
           gather<kGathered>([&](int i) { return b[word_at(columns + e, i)]; });
  }

  PSM_INLINE L chains(int64_t e, int64_t end) const {
    Vector<L, kGathered> sums{};
    if (PSM_SELDOM(end - e >= kMinTwoChains)) {
      Vector<L, kGathered> others{};
      for (; e + 2 * kGathered <= end; e = opaque(e + 2 * kGathered)) {
        sums += products(e);
        others += products(e + kGathered);
      }
      sums += others;
    }
    for (; e + kGathered <= end; e = opaque(e + kGathered)) sums += products(e);
    L total = sum_lanes<kGathered>(sums);
    for (; e < end; e = opaque(e + 1)) total += values[e] * b[columns[e]];
    return total;
  }

  [[gnu::noinline]] static L halves(Dot dot, int64_t begin, int64_t end) {
    if (end - begin <= kMaxEntries) return dot.chains(begin, end);
    return halves(dot, begin, (begin + end) / 2) + halves(dot, (begin + end) / 2, end);
  }
};

template <class L, class Offset>
[[gnu::noinline]] void dot_rows(const RowsTask& task) {
  const Dot<L> dot{task.columns, static_cast<const L*>(task.values),
                   reinterpret_cast<const L*>(task.b.data)};
  const Offset* const offsets = reinterpret_cast<const Offset*>(task.offsets.data);
  const int64_t origin = offsets[0];
  L* const to = reinterpret_cast<L*>(task.to.data);
  for (const uint8_t *next = task.order, *stop = next + task.rows; next < stop; ++next) {
    const int64_t row = *next, begin = offsets[row] - origin, end = offsets[row + 1] - origin;
    to[row] = PSM_SELDOM(end - begin > dot.kMaxEntries) ? Dot<L>::halves(dot, begin, end)
                                                        : dot.chains(begin, end);
  }
}

}  // namespace

bool multiply_column(psm_dtype dtype, const RowsTask& task) {
  return dispatch_kernel_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (task.b.stride == sizeof(T) && task.to.stride == sizeof(T) && task.twins == 1 &&
          !task.initial.data) {
        task.offsets.stride == sizeof(int64_t) ? dot_rows<Lane<T>, int64_t>(task)
                                               : dot_rows<Lane<T>, uint32_t>(task);
        return true;
      }
    }
    return false;
  });
}

}  // namespace psm::cpu::PSM_ISA
