// CSR rows times `b`, both read in place.
//
// The lanes span a strip of the result's columns, which stays in registers while the row's
// entries each pull in one row of `b`. Twins, which have the same columns, each keep a strip and
// share those loads. Narrow strips come in several sets, for alternate entries, to hide the
// latency of an addition.
#include "cpu/kernels/column.h"
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Vectors in a strip. Eight fill two FMA pipes of depth four; maxima spend more instructions on
// each, so fewer do. Twins leave a quarter of the registers for their factors.
constexpr int kMaxSumVectors = 8, kMaxOtherVectors = 4;
constexpr int kMaxTwinVectors = kRegisters * 3 / 4 / kMaxTwins;

// The totals of R twins, over one chain of their entries.
template <class T, class Reducer, int N, int C, int R>
struct Chain {
  using S = Stored<T>;
  using Factor = typename Reducer::Factor;
  static constexpr int kSets = C > 2 || 4 * C* R > kRegisters ? 1 : R == 1 ? 4 : 2;

  Reducer reducer;
  const uint32_t* columns;
  Rows b;
  int64_t last, prefetch_end;
  const S* values[R] = {};
  Strip<Reducer, N, C> totals[kSets][R] = {};

  PSM_INLINE void look_ahead(int64_t e, int count) const {
    constexpr int kBytes = C * N * sizeof(S);
    // Twins belong to meshes, whose reads the hardware foresees.
    if (R > 1 || kBytes < kLineBytes || e >= prefetch_end) return;
    PSM_UNROLL
    for (int i = 0; i < count; ++i) prefetch<kBytes>(b[columns[e + kPrefetchDistance + i]]);
  }

  PSM_INLINE void add(int set, const Factor (&factors)[R], uint64_t column) {
    const S* const row = reinterpret_cast<const S*>(b[column]);
    PSM_UNROLL
    for (int c = 0; c < C; ++c) {
      const auto part = load<N>(row + totals[0][0].start(c, last));
      PSM_UNROLL
      for (int r = 0; r < R; ++r) {
        totals[set][r].vectors[c] = reducer.add(totals[set][r].vectors[c], factors[r], part);
      }
    }
  }

  PSM_INLINE void add_one(int64_t e) {
    Factor factors[R];
    PSM_UNROLL
    for (int r = 0; r < R; ++r) factors[r] = factor_at<T, N>(reducer, values[r], e);
    look_ahead(e, 1);
    add(0, factors, columns[e]);
  }

  PSM_INLINE void add_four(int64_t e) {
    Factor by_row[R][4];
    PSM_UNROLL
    for (int r = 0; r < R; ++r) four_factors<T, N>(reducer, values[r] + e * kParts<T>, by_row[r]);
    look_ahead(e, 4);
    PSM_UNROLL
    for (int i = 0; i < 4; ++i) {
      Factor factors[R];
      PSM_UNROLL
      for (int r = 0; r < R; ++r) factors[r] = by_row[r][i];
      add(i % kSets, factors, word_at(columns + e, i));
    }
  }

  // Leaves the totals of entries [e, end) in the first set.
  PSM_INLINE void run(int64_t e, int64_t end) {
    PSM_UNROLL
    for (int r = 0; r < R; ++r) totals[0][r].clear(reducer);
    if (kSets > 1 && e + 4 <= end) {
      PSM_UNROLL
      for (int i = R; i < kSets * R; ++i) totals[i / R][i % R].clear(reducer);
      do {
        add_four(e);
        e = opaque(e + 4);
      } while (e + 4 <= end);
      PSM_UNROLL
      for (int i = kSets * R - 1; i >= R; --i)
        totals[i / R / 2][i % R].join(reducer, totals[i / R][i % R]);
    }
    for (; e < end; e = opaque(e + 1)) add_one(e);
  }
};

// Adds up at most one chain of each row, after the `done` entries that earlier rounds took. Lists
// the rows that have more in `unfinished`, which may be task.order, and returns how many.
template <class T, class Reducer, int N, int C, int R>
[[gnu::noinline]] int multiply_round(const Ordering& ordering, const RowsTask& task, int64_t last,
                                     uint32_t done, uint8_t* unfinished) {
  Chain<T, Reducer, N, C, R> chain{Reducer(ordering), task.columns, task.b, last,
                                   task.lookahead - kPrefetchDistance - 4};
  const auto* const values = static_cast<const Stored<T>*>(task.values);
  const uint32_t origin = task.offsets[0];
  int count = 0;
  // The task is read afresh for each row, which leaves the registers to the inner loops.
  for (const uint8_t *next = task.order, *stop = next + task.rows; next < stop; ++next) {
    const int64_t row = *next, begin = task.offsets[row] - (origin - done);
    int64_t end = task.offsets[row + 1] - origin;
    PSM_UNROLL
    for (int r = 0; r < R; ++r) chain.values[r] = values + r * (end - begin + done) * kParts<T>;
    if (PSM_SELDOM(end - begin > kMaxChain)) {
      end = begin + kMaxChain;
      unfinished[count++] = row;
    }
    chain.run(begin, end);
    PSM_UNROLL
    for (int r = 0; r < R; ++r) {
      auto& totals = chain.totals[0][r];
      if (task.initial.data) {
        totals.join(chain.reducer,
                    totals.at(reinterpret_cast<Lane<T>*>(task.initial[row + r]), last));
      }
      if (N == kLanes<Lane<T>> && PSM_SELDOM(task.streams)) {
        totals.stream_to(task.to[row + r]);
      } else {
        totals.store(reinterpret_cast<Lane<T>*>(task.to[row + r]), last);
      }
    }
  }
  if (task.streams) finish_streaming();
  return count;
}

template <class T, template <class, int> class Reducer, int MaxC, int R>
void multiply_strips(const Product& job, const RowsTask& task) {
  for_each_strip<T, MaxC>(job.n, [&]<int N, int C>(int64_t first, int64_t last) {
    RowsTask strip = task;
    strip.b.data += first * sizeof(Stored<T>);
    strip.to.data += first * sizeof(Lane<T>);
    if (strip.initial.data) strip.initial.data += first * sizeof(Lane<T>);
    uint8_t unfinished[kMaxTaskRows];
    for (uint32_t done = 0; strip.rows > 0; done += kMaxChain) {
      strip.rows =
          multiply_round<T, Reducer<T, N>, N, C, R>(job.ordering, strip, last, done, unfinished);
      strip.order = unfinished;
      strip.initial = strip.to;
    }
  });
}

}  // namespace

void multiply_rows(const Product& job, const RowsTask& task) {
  if (job.n == 1 && job.reduce < PSM_MAX && multiply_column(job.dtype, task)) return;
  dispatch_reducer(job, [&]<class T, template <class, int> class Reducer>() {
    constexpr bool kSums = std::is_same_v<Reducer<T, 2>, Sum<T, 2>>;
    if constexpr (kSums && std::is_floating_point_v<T>) {  // As has_twin_kernels promises.
      static_assert(kMaxTwins == 3);
      if (task.twins == 3) return multiply_strips<T, Reducer, kMaxTwinVectors, 3>(job, task);
      if (task.twins == 2) return multiply_strips<T, Reducer, kMaxTwinVectors, 2>(job, task);
    }
    multiply_strips<T, Reducer, kSums ? kMaxSumVectors : kMaxOtherVectors, 1>(job, task);
  });
}

}  // namespace psm::cpu::PSM_ISA
