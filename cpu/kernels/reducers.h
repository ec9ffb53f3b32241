// The arithmetic of a sparse product, and a strip of its result held in registers.
//
// A reducer turns a stored value into a Factor, and adds Factor times N lanes of `b` to a total.
#pragma once

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {

template <class T, int N>
struct Sum {
  using V = Vector<Lane<T>, N>;
  struct Pair {
    V real, signed_imag;  // (-imag, imag, ...): it multiplies b with its parts swapped.
  };
  using Factor = std::conditional_t<is_complex<T>, Pair, V>;

  PSM_INLINE explicit Sum(const Ordering&) {}
  PSM_INLINE V identity() const { return V{}; }
  PSM_INLINE V join(V x, V y) const { return x + y; }

  PSM_INLINE Factor factor(V value) const { return value; }
  PSM_INLINE Factor factor(V real, V imag) const {
    const V signs = shuffle<N, [](int i) { return i % 2 * N + i; }>(V{} - 1, V{} + 1);
    return {real, imag * signs};
  }

  // A different value for each element.
  PSM_INLINE Factor lanewise_factor(V values) const {
    if constexpr (is_complex<T>) {
      return factor(shuffle<N, [](int i) { return i & ~1; }>(values, values),
                    shuffle<N, [](int i) { return i | 1; }>(values, values));
    } else {
      return values;
    }
  }

  PSM_INLINE V add(V total, Factor factor, V b) const {
    if constexpr (is_complex<T>) {
      return total + factor.real * b + factor.signed_imag * swap_pairs<N>(b);
    } else {
      return total + factor * b;
    }
  }
};

// The largest key, as Ordering defines it.
template <class T, int N>
struct Largest {
  using L = Lane<T>;
  using V = Vector<L, N>;
  using Factor = V;

  PSM_INLINE explicit Largest(const Ordering& ordering)
      : scale(splat<N>(std::is_integral_v<T> ? L(uint64_t{1} << ordering.shift)
                                             : L(ordering.reversed ? -1 : 1))),
        flip(splat<N>(L(ordering.flip))) {}

  PSM_INLINE V identity() const {
    if constexpr (std::is_integral_v<T>) {
      return splat<N>(L{1} << (8 * sizeof(L) - 1));
    } else {
      return splat<N>(L(-__builtin_inf()));
    }
  }

  PSM_INLINE V join(V x, V y) const {
    if constexpr (std::is_integral_v<T>) {
      return reinterpret<Vector<T, N>>(y) > reinterpret<Vector<T, N>>(x) ? y : x;
    } else {
      return larger_or_nan(x, y);
    }
  }

  PSM_INLINE Factor factor(V value) const { return value * scale; }

  PSM_INLINE V add(V total, Factor factor, V b) const {
    if constexpr (std::is_integral_v<T>) {
      return join(total, (factor * b) ^ flip);
    } else {
      return join(total, factor * b);
    }
  }

  V scale, flip;
};

// Turns the sums of a mean, or the largest keys, into the reduction of each row.
template <class T>
PSM_INLINE void settle(const Product& job, int rows, Indices offsets, Lane<T>* totals) {
  using L = Lane<T>;
  const int64_t lanes = job.n * kParts<T>;
  if constexpr (std::is_integral_v<T>) {
    const Ordering ordering = job.ordering;
    for (int64_t i = 0; i < rows * lanes; ++i) {
      totals[i] = (totals[i] ^ L(ordering.flip)) >> ordering.shift;
    }
  } else if (job.reduce == PSM_MIN) {
    for (int64_t i = 0; i < rows * lanes; ++i) totals[i] = -totals[i];
  }
  for (int row = 0; row < rows; ++row, totals += lanes) {
    const int64_t length = offsets[row + 1] - offsets[row];
    if (length == 0) {
      memset(totals, 0, lanes * sizeof(L));
    } else if (std::is_floating_point_v<L> && job.reduce == PSM_MEAN) {
      for (int64_t i = 0; i < lanes; ++i) totals[i] /= static_cast<L>(length);
    }
  }
}

template <class T, int N, class Reducer>
PSM_INLINE auto factor_at(const Reducer& reducer, const Stored<T>* values, int64_t i) {
  if constexpr (is_complex<T>) {
    return reducer.factor(splat<N>(values[2 * i]), splat<N>(values[2 * i + 1]));
  } else {
    return reducer.factor(splat<N>(load<1>(values + i)));
  }
}

// The factors of four values in a row. Loads are what the kernels run out of first, so one load
// and four shuffles stand in for four broadcasts where they can.
template <class T, int N, class Reducer>
PSM_INLINE void four_factors(const Reducer& reducer, const Stored<T>* values,
                             typename Reducer::Factor (&factors)[4]) {
  if constexpr (sizeof(T) <= 4 && N >= 4) {
    Vector<Lane<T>, N> four;
    if constexpr (is_16_bit_float<T>) {
      const auto wide = load<4>(values);
      four = shuffle<N, [](int i) { return i % 4; }>(wide, wide);
    } else {
      four = repeat_four<N>(values);
    }
    factors[0] = reducer.factor(shuffle<N, [](int i) { return i / 4 * 4; }>(four, four));
    factors[1] = reducer.factor(shuffle<N, [](int i) { return i / 4 * 4 + 1; }>(four, four));
    factors[2] = reducer.factor(shuffle<N, [](int i) { return i / 4 * 4 + 2; }>(four, four));
    factors[3] = reducer.factor(shuffle<N, [](int i) { return i / 4 * 4 + 3; }>(four, four));
  } else {
    PSM_UNROLL
    for (int i = 0; i < 4; ++i) factors[i] = factor_at<T, N>(reducer, values, i);
  }
}

// C vectors of N lanes. The last starts at lane `last`, and may overlap the one before it: any
// width is then covered without masks, and without touching memory beyond it.
template <class Reducer, int N, int C>
struct Strip {
  typename Reducer::V vectors[C];

  PSM_INLINE static int64_t start(int c, int64_t last) {
    return c > 0 && c == C - 1 ? last : c * N;
  }

  PSM_INLINE void clear(const Reducer& reducer) {
    PSM_UNROLL
    for (int c = 0; c < C; ++c) vectors[c] = reducer.identity();
  }

  PSM_INLINE void add(const Reducer& reducer, typename Reducer::Factor factor, const Strip& b) {
    PSM_UNROLL
    for (int c = 0; c < C; ++c) vectors[c] = reducer.add(vectors[c], factor, b.vectors[c]);
  }

  PSM_INLINE void join(const Reducer& reducer, const Strip& other) {
    PSM_UNROLL
    for (int c = 0; c < C; ++c) vectors[c] = reducer.join(vectors[c], other.vectors[c]);
  }

  template <class L>
  PSM_INLINE static Strip at(const L* from, int64_t last = (C - 1) * N) {
    Strip strip;
    PSM_UNROLL
    for (int c = 0; c < C; ++c) strip.vectors[c] = load<N>(from + start(c, last));
    return strip;
  }

  template <class L>
  PSM_INLINE void store(L* to, int64_t last = (C - 1) * N) const {
    PSM_UNROLL
    for (int c = 0; c < C; ++c) write(to + start(c, last), vectors[c]);
  }

  PSM_INLINE void stream_to(void* to) const {
    PSM_UNROLL
    for (int c = 0; c < C; ++c) stream(static_cast<typename Reducer::V*>(to) + c, vectors[c]);
  }
};

// Calls visit<T, Reducer>() for the job's type and reducer.
template <class Visit>
PSM_INLINE void dispatch_reducer(const Product& job, Visit&& visit) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if constexpr (!is_complex<T>) {
      if (job.reduce >= PSM_MAX) return visit.template operator()<T, Largest>();
    }
    visit.template operator()<T, Sum>();
  });
}

// Calls visit<N, C>() for the fewest vectors that cover `lanes` and are no wider.
template <class T, int MaxC, int N = kLanes<Lane<T>>, int C = 1, class Visit>
PSM_INLINE void dispatch_strip(int lanes, Visit&& visit) {
  if constexpr (C == 1 && N > kParts<T>) {
    if (lanes < N) return dispatch_strip<T, (N > 2 * kParts<T> ? 2 : 1), N / 2>(lanes, visit);
  }
  if constexpr (C < MaxC) {
    if (lanes > C * N) return dispatch_strip<T, MaxC, N, C + 1>(lanes, visit);
  }
  visit.template operator()<N, C>();
}

// Cuts n elements into even strips of at most MaxC vectors. Calls visit<N, C>(first, last) with
// each one's first lane, and the start of its last vector from there.
template <class T, int MaxC, class Visit>
PSM_INLINE void for_each_strip(int64_t n, Visit&& visit) {
  constexpr int N = kLanes<Lane<T>>;
  for (uint32_t first = 0, end = n * kParts<T>; first < end;) {
    uint32_t lanes = end - first;
    if (lanes > MaxC * N) {
      const uint32_t vectors = (lanes + N - 1) / N, strips = (vectors + MaxC - 1) / MaxC;
      lanes = (vectors + strips - 1) / strips * N;
    }
    dispatch_strip<T, MaxC>(
        lanes, [&]<int M, int C>() { visit.template operator()<M, C>(first, lanes - M); });
    first += lanes;
  }
}

}  // namespace psm::cpu::PSM_ISA
