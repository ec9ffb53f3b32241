// Joining the neighbouring lanes of several vectors at once.
#pragma once

#include "cpu/kernels/simd/vectors.h"

namespace psm::cpu::PSM_ISA {

// The left element of each pair, or the right if `Side` is P.
template <int N, int P, int Span, int Side>
inline constexpr auto side_of_pairs = [](int i) {
  const int lane = 2 * (i % Span) - i % P + Side;
  return i / Span * Span + lane % Span + lane / Span * N;
};

// Joins each pair of neighbouring elements, of P lanes each. Within every `Span` lanes, those from
// `x` come first.
template <int N, int P, int Span, class V, class Join>
PSM_INLINE V join_pairs(V x, V y, const Join& join) {
  return join(shuffle<N, side_of_pairs<N, P, Span, 0>>(x, y),
              shuffle<N, side_of_pairs<N, P, Span, P>>(x, y));
}

template <int N, int P, int Span, int Count, class VectorOf, class Join>
PSM_INLINE auto join_within(int first, const VectorOf& vector_of, const Join& join) {
  if constexpr (Count == 1) {
    return vector_of(first);
  } else {
    const auto x = join_within<N, P, Span, Count / 2>(first, vector_of, join);
    const auto y = join_within<N, P, Span, Count / 2>(first + Count / 2, vector_of, join);
    return join_pairs<N, P, Span>(x, y, join);
  }
}

// Reads vector_of(0) to vector_of(Run - 1), in that order, as one list of elements. Element i of
// the result joins its run i of `Run` elements, pairwise.
template <int N, int P, int Run, class VectorOf, class Join>
PSM_INLINE auto join_runs(const VectorOf& vector_of, const Join& join) {
  constexpr int H = kShuffledLanes<N, sizeof(vector_of(0))>;
  if constexpr (H == N || Run == 1) {
    return join_within<N, P, N, Run>(0, vector_of, join);
  } else if constexpr (Run * P == N) {
    const auto x = join_within<N, P, H, Run / 2>(0, vector_of, join);
    const auto y = join_within<N, P, H, Run / 2>(Run / 2, vector_of, join);
    return join_pairs<N, H, N>(x, y, join);
  } else {
    // Each vector has left G lanes in each half.
    constexpr int G = H / Run;
    const auto v = join_within<N, P, H, Run>(0, vector_of, join);
    return shuffle<N, [](int i) { return i / G % 2 * H + i / (2 * G) * G + i % G; }>(v, v);
  }
}

}  // namespace psm::cpu::PSM_ISA
