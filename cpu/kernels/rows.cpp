// CSR rows times `b`, both read in place.
//
// The lanes span a strip of the result's columns, which stays in registers while the row's
// entries each pull in one row of `b`. Narrow strips keep several totals, for alternate entries,
// to hide the latency of an addition.
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Vectors in a strip: enough totals to fill two FMA pipes of depth four, and half of the fewest
// registers. The other reducers spend more instructions on each, so fewer do.
constexpr int kMaxSumVectors = 8, kMaxOtherVectors = 4;
// Entries ahead for which `b` is prefetched: about one trip to memory.
constexpr int kPrefetchDistance = 16;

template <class T, class Reducer, int N, int C>
[[gnu::noinline]] void multiply_strip(const Reducer reducer, const RowsTask& task, int64_t first,
                                      int64_t last) {
  using S = Stored<T>;
  using Totals = Strip<Reducer, N, C>;
  constexpr int kStride = C <= 2 ? 4 : 1;
  constexpr int kBytes = C * N * sizeof(S);

  const LowWords offsets = task.offsets, columns = task.columns;
  const S* const values = static_cast<const S*>(task.values);
  const Rows b{task.b.data + first * sizeof(S), task.b.stride};
  const uint32_t origin = offsets[0];
  const int64_t prefetch_end = task.lookahead - kPrefetchDistance - kStride;
  const auto b_row = [&](int64_t e) { return reinterpret_cast<const S*>(b[columns[e]]); };
  const auto look_ahead = [&](int64_t e, int count) {
    if (kBytes < kLineBytes || e >= prefetch_end) return;
    PSM_UNROLL
    for (int i = 0; i < count; ++i) prefetch<kBytes>(b_row(e + kPrefetchDistance + i));
  };

  // The total of entries [e, end).
  const auto chain = [&](int64_t e, int64_t end) __attribute__((always_inline)) {
    Totals totals[kStride];
    totals[0].clear(reducer);
    if constexpr (kStride == 4) {
      if (e + 4 <= end) {
        PSM_UNROLL
        for (int i = 1; i < 4; ++i) totals[i].clear(reducer);
        do {
          typename Reducer::Factor factors[4];
          four_factors<T, N>(reducer, values + e * kParts<T>, factors);
          look_ahead(e, 4);
          PSM_UNROLL
          for (int i = 0; i < 4; ++i) totals[i].add(reducer, factors[i], b_row(e + i), last);
          e += 4;
        } while (e + 4 <= end);
        totals[0].join(reducer, totals[1]);
        totals[2].join(reducer, totals[3]);
        totals[0].join(reducer, totals[2]);
      }
    }
    for (; e < end; ++e) {
      look_ahead(e, 1);
      totals[0].add(reducer, factor_at<T, N>(reducer, values, e), b_row(e), last);
    }
    return totals[0];
  };

  const Rows initial = task.initial, to = task.to;
  for (const uint8_t *next = task.order, *stop = next + task.rows; next < stop; ++next) {
    const int64_t row = *next, end = offsets[row + 1] - origin;
    Lane<T>* const target = reinterpret_cast<Lane<T>*>(to[row]) + first;
    const Lane<T>* before =
        initial.data ? reinterpret_cast<Lane<T>*>(initial[row]) + first : nullptr;
    for (int64_t e = offsets[row] - origin;; e += kMaxChain, before = target) {
      Totals totals = chain(e, lesser(end, e + kMaxChain));
      if (before) totals.join(reducer, Totals::at(before, last));
      totals.store(target, last);
      if (__builtin_expect(end <= e + kMaxChain, 1)) break;
    }
  }
}

}  // namespace

void multiply_rows(const Product& job, const RowsTask& task) {
  dispatch_reducer(job, [&]<class T, template <class, int> class Reducer>() {
    constexpr bool kSums = std::is_same_v<Reducer<T, 2>, Sum<T, 2>>;
    for_each_strip<T, kSums ? kMaxSumVectors : kMaxOtherVectors>(
        job.n, [&]<int N, int C>(int64_t first, int64_t last) {
          multiply_strip<T, Reducer<T, N>, N, C>(Reducer<T, N>(job.ordering), task, first, last);
        });
  });
}

}  // namespace psm::cpu::PSM_ISA
