// Dense products of one row, or of very few terms. A few factors from `a` stay in registers while
// their rows of `b` and a row of the result pass by, so all are read and written in order.
#include "cpu/kernels/dense.h"

namespace psm::cpu::PSM_ISA {
namespace {

// to = kTerms factors of `a` times as many rows of `b`, plus `to` if it `adds`.
template <class W, int kTerms>
PSM_INLINE void sweep(const DenseTask& task, const char* a, Rows b, char* to, bool adds) {
  using L = typename W::L;
  using V = typename W::V;
  constexpr int N = W::N, P = W::P;
  V factors[P * kTerms];
  PSM_UNROLL
  for (int i = 0; i < P * kTerms; ++i) factors[i] = splat<N>(read<L>(a + i * sizeof(L)));
  const auto sum_of = [&](const auto& terms_in) PSM_ALWAYS_INLINE {
    V sums[P] = {};
    PSM_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const V terms = terms_in(b[i]);
      PSM_UNROLL
      for (int j = 0; j < P; ++j) sums[j] += factors[P * i + j] * terms;
    }
    if constexpr (P == 2) sums[0] = combine_parts<L, N>(task, sums[0], sums[1]);
    return sums[0];
  };
  const int lanes = task.columns * P;
  int at = 0;
  for (; at + N <= lanes; at += N, to += sizeof(V)) {
    const V sum = sum_of([&](const char* row) PSM_ALWAYS_INLINE { return W::whole(row, at); });
    write(to, with_plain_nan(adds ? read<V>(to) + sum : sum));
  }
  if (at == lanes) return;
  const int rest = lanes - at, bytes = rest * sizeof(L);
  const V sum = sum_of([&](const char* row) PSM_ALWAYS_INLINE { return W::first(row, at, rest); });
  write_first(to, with_plain_nan(adds ? read_first<V>(to, bytes) + sum : sum), bytes);
}

// Takes the terms from `first` on, kTerms at a time, and leaves the rest to shorter sweeps.
template <class W, int kTerms = kSweptTerms>
PSM_INLINE void sweep_row(const DenseTask& task, const char* a, Rows b, char* to, int first = 0) {
  for (; first + kTerms <= task.depth; first += kTerms) {
    sweep<W, kTerms>(task, a + first * sizeof(typename W::T), {b[first], b.stride}, to,
                     task.adds || first > 0);
  }
  if constexpr (kTerms > 1) sweep_row<W, kTerms / 2>(task, a, b, to, first);
}

template <class W>
void sweep_rows(const DenseTask task) {
  for (int member = 0; member < task.members; ++member) {
    for (int row = 0; row < task.rows; ++row) {
      sweep_row<W>(task, task.a[member][row], task.b[member], task.to[member][row]);
    }
  }
}

}  // namespace

void multiply_sweeps(psm_dtype type_of_b, const DenseTask& task) {
  dispatch_widening(type_of_b, [&]<class W>(W) { sweep_rows<W>(task); });
}

}  // namespace psm::cpu::PSM_ISA
