// Weaving two or three rows into one, lane by lane, and taking them apart again.
#pragma once

#include "cpu/kernels/simd/vectors.h"

namespace psm::cpu::PSM_ISA {

// Lane i of the result is lane i of v[source(i)].
template <int N, auto source, class V>
PSM_INLINE V choose(const V (&v)[3]) {
  const V two = shuffle<N, [](int i) { return (source(i) == 1) * N + i; }>(v[0], v[1]);
  return shuffle<N, [](int i) { return (source(i) == 2) * N + i; }>(two, v[2]);
}

// Three woven vectors hold a different row each in any one lane, since 3 does not divide N. So only
// one shuffle a row moves lanes. This is the vector that has `row` in `lane`.
template <int N>
PSM_INLINE constexpr int holder_of(int row, int lane) {
  return (row - lane % 3 + 3) * N % 3;
}

// Row `I` of those that are woven in `woven`.
template <int N, int I, class V, int Count>
PSM_INLINE V unweave(const V (&woven)[Count]) {
  if constexpr (Count == 2) {
    return shuffle<N, [](int i) { return 2 * i + I; }>(woven[0], woven[1]);
  } else {
    const V own = choose<N, [](int i) { return holder_of<N>(I, i); }>(woven);
    return shuffle<N, [](int i) { return (3 * i + I) % N; }>(own, own);
  }
}

// Moves each lane of one of three rows to the lane that it has once woven.
template <int N, int Row, class V>
PSM_INLINE V in_woven_lanes(V v) {
  return shuffle<N, [](int i) { return (holder_of<N>(Row, i) * N + i) / 3; }>(v, v);
}

// Vector `I` of the woven `rows`.
template <int N, int I, class V, int Count>
PSM_INLINE V weave(const V (&rows)[Count]) {
  if constexpr (Count == 2) {
    return shuffle<N, [](int i) { return i % 2 * N + (I * N + i) / 2; }>(rows[0], rows[1]);
  } else {
    const V moved[] = {in_woven_lanes<N, 0>(rows[0]), in_woven_lanes<N, 1>(rows[1]),
                       in_woven_lanes<N, 2>(rows[2])};
    return choose<N, [](int i) { return (I * N + i) % 3; }>(moved);
  }
}

}  // namespace psm::cpu::PSM_ISA
