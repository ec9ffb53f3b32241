// Dense products of one row, or of very few terms. In a *sweep*, a few factors from `a` stay in
// registers while their rows of `b` and a row of the result pass by, so all are read and written in
// order. A narrow result goes in *strips* instead: one vector of it stays, and the terms pass by.
#include "cpu/kernels/dense.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Enough to hide the time that an addition takes.
constexpr int kStripTerms = 4;

// kTerms neighbouring factors of `a`.
template <class W, int kTerms>
class Factors {
 public:
  using L = typename W::L;
  using V = typename W::V;
  static constexpr int N = W::N, P = W::P;

  PSM_INLINE Factors(const char* a, int first) {
    PSM_UNROLL
    for (int i = 0; i < P * kTerms; ++i) {
      factors_[i] = splat<N>(read<L>(a + (P * first + i) * sizeof(L)));
    }
  }

  // The sum of each times terms_in(its row of `b`).
  template <class Load>
  PSM_INLINE V times(const DenseTask& task, Rows b, const Load& terms_in) const {
    V sums[P] = {};
    PSM_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const V terms = terms_in(b[i]);
      PSM_UNROLL
      for (int j = 0; j < P; ++j) sums[j] += factors_[P * i + j] * terms;
    }
    if constexpr (P == 2) sums[0] = combine_parts<L, N>(task, sums[0], sums[1]);
    return sums[0];
  }

 private:
  V factors_[P * kTerms];
};

// Sets each vector of `to` to sum_of(a function that loads it from a row of `b`), or adds that.
template <class W, class SumOf>
PSM_INLINE void write_sums(const DenseTask& task, char* to, bool adds, const SumOf& sum_of) {
  using V = typename W::V;
  const int lanes = task.columns * W::P;
  int at = 0;
  for (; at + W::N <= lanes; at += W::N, to += sizeof(V)) {
    const V sum = sum_of([&](const char* row) PSM_ALWAYS_INLINE { return W::whole(row, at); });
    write(to, with_plain_nan(adds ? read<V>(to) + sum : sum));
  }
  if (at == lanes) return;
  const int rest = lanes - at, bytes = rest * sizeof(typename W::L);
  const V sum = sum_of([&](const char* row) PSM_ALWAYS_INLINE { return W::first(row, at, rest); });
  write_first(to, with_plain_nan(adds ? read_first<V>(to, bytes) + sum : sum), bytes);
}

// Takes the terms from `first` on, kTerms at a time, and leaves the rest to shorter sweeps.
template <class W, int kTerms = kSweptTerms>
PSM_INLINE void sweep_row(const DenseTask& task, const char* a, Rows b, char* to, int first = 0) {
  for (; first + kTerms <= task.depth; first += kTerms) {
    const Factors<W, kTerms> factors(a, first);
    write_sums<W>(task, to, task.adds || first > 0, [&](const auto& load) PSM_ALWAYS_INLINE {
      return factors.times(task, {b[first], b.stride}, load);
    });
  }
  if constexpr (kTerms > 1) sweep_row<W, kTerms / 2>(task, a, b, to, first);
}

// The sums of groups of terms do not wait for one another.
template <class W>
PSM_INLINE void row_by_strips(const DenseTask& task, const char* a, Rows b, char* to) {
  write_sums<W>(task, to, task.adds, [&](const auto& load) PSM_ALWAYS_INLINE {
    typename W::V sum{};
    int i = 0;
    for (; i + kStripTerms <= task.depth; i += kStripTerms) {
      sum += Factors<W, kStripTerms>(a, i).times(task, {b[i], b.stride}, load);
    }
    for (; i < task.depth; ++i) sum += Factors<W, 1>(a, i).times(task, {b[i], b.stride}, load);
    return sum;
  });
}

template <class W, bool kByStrips>
void multiply_each_row(const DenseTask task) {
  for (int member = 0; member < task.members; ++member) {
    for (int row = 0; row < task.rows; ++row) {
      const char* const a = task.a[member][row];
      if constexpr (kByStrips) {
        row_by_strips<W>(task, a, task.b[member], task.to[member][row]);
      } else {
        sweep_row<W>(task, a, task.b[member], task.to[member][row]);
      }
    }
  }
}

}  // namespace

void multiply_sweeps(psm_dtype type_of_b, const DenseTask& task) {
  dispatch_widening(type_of_b, [&]<class W>(W) { multiply_each_row<W, false>(task); });
}

void multiply_strips(psm_dtype type_of_b, const DenseTask& task) {
  dispatch_widening(type_of_b, [&]<class W>(W) { multiply_each_row<W, true>(task); });
}

}  // namespace psm::cpu::PSM_ISA
