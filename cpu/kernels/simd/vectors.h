// Vectors of any power-of-two width, on the compiler's vector extensions.
#pragma once

#include <utility>

#include "cpu/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define PSM_UNROLL _Pragma("GCC unroll 16")
// For a lambda, which the compiler might otherwise leave as a call in an inner loop.
#define PSM_ALWAYS_INLINE __attribute__((always_inline))

// Moves a branch's body out of line, so that a loop that skips it takes no jump.
#define PSM_SELDOM(condition) __builtin_expect(condition, 0)

namespace psm::cpu::PSM_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

template <class L>
inline constexpr int kLanes = kVectorBytes / sizeof(L);

// Of a vector's N lanes, those that one instruction can shuffle with another vector's. AVX2 does
// that only within halves.
template <int N, int Bytes>
inline constexpr int kShuffledLanes = kVectorBytes == 32 && Bytes == 32 ? N / 2 : N;

template <class L, int N>
struct VectorOf {
  typedef L type __attribute__((vector_size(N * sizeof(L))));
};
template <class L>
struct VectorOf<L, 1> {
  using type = L;
};
template <class L, int N>
using Vector = typename VectorOf<L, N>::type;

template <class T>
PSM_INLINE T lesser(T x, T y) {
  return y < x ? y : x;
}

// Hides a counter or a pointer from the optimiser, whose derived ones cost short loops more than
// they save.
template <class T>
PSM_INLINE T opaque(T x) {
  asm("" : "+r"(x));
  return x;
}

// Memory of any alignment, as a V.
template <class V>
PSM_INLINE V read(const void* from) {
  V v;
  memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
PSM_INLINE void write(void* to, V v) {
  memcpy(to, &v, sizeof v);
}

// Writes an aligned vector without first fetching its cache line. Other threads see it only after
// finish_streaming().
template <class V>
PSM_INLINE void stream(void* to, V v) {
#if defined(__AVX512F__)
  if constexpr (sizeof v == 64) return _mm512_stream_si512(static_cast<__m512i*>(to), __m512i(v));
#elif defined(__AVX2__)
  if constexpr (sizeof v == 32) return _mm256_stream_si256(static_cast<__m256i*>(to), __m256i(v));
#endif
  write(to, v);
}

PSM_INLINE void finish_streaming() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

template <int N, class L>
PSM_INLINE Vector<L, N> splat(L x) {
  return x - Vector<L, N>{};  // Unlike adding 0, this keeps -0, and so compiles to nothing.
}

// With every NaN as the same one. An instruction passes on the NaN of its first operand, and which
// that is differs between copies of a loop, of which the thread count may choose.
template <class V>
PSM_INLINE V with_plain_nan(V v) {
  if constexpr (std::is_floating_point_v<V>) {
    return v == v ? v : V(__builtin_nan(""));
  } else if constexpr (std::is_integral_v<V>) {
    return v;
  } else if constexpr (std::is_floating_point_v<std::remove_cvref_t<decltype(v[0])>>) {
    return v == v ? v : std::remove_cvref_t<decltype(v[0])>(__builtin_nan("")) - V{};
  } else {
    return v;
  }
}

// Lane i of the result is lane source(i) of x followed by y.
template <auto source, class V, int... I>
PSM_INLINE auto shuffle(V x, V y, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(x, y, source(I)...);
}
template <int N, auto source, class V>
PSM_INLINE auto shuffle(V x, V y) {
  return shuffle<source>(x, y, std::make_integer_sequence<int, N>{});
}

template <int N, class V>
PSM_INLINE V swap_pairs(V v) {
  return shuffle<N, [](int i) { return i ^ 1; }>(v, v);
}

// even, odd, even, ...
template <int N, class L>
PSM_INLINE Vector<L, N> alternate(L even, L odd) {
  return shuffle<N, [](int i) { return i % 2 * N; }>(splat<N>(even), splat<N>(odd));
}

template <int N, class V>
PSM_INLINE auto sum_lanes(V v) {
  if constexpr (N == 2) {
    return v[0] + v[1];
  } else {
    return sum_lanes<N / 2>(shuffle<N / 2, [](int i) { return i; }>(v, v) +
                            shuffle<N / 2, [](int i) { return i + N / 2; }>(v, v));
  }
}

// Lane i of the result is v[sources[i]], counted round. The sources are as wide as the lanes.
template <class V, class Sources>
PSM_INLINE V permute(V v, Sources sources) {
#ifdef __clang__
  V result;
  for (unsigned i = 0; i < sizeof v / sizeof v[0]; ++i)
    result[i] = v[sources[i] & (sizeof v / sizeof v[0] - 1)];
  return result;
#else
  return __builtin_shuffle(v, sources);
#endif
}

// 0, 1, 2 and so on.
template <class L, int N>
PSM_INLINE Vector<L, N> lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return Vector<L, N>{static_cast<L>(I)...};
  }(std::make_integer_sequence<int, N>{});
}

// Four 32-bit lanes, repeated to fill N.
template <int N, class L>
PSM_INLINE Vector<L, N> repeat_four(const L* from) {
  using V = Vector<L, N>;
#ifdef __AVX2__
  if constexpr (N == 16) {
    return reinterpret<V>(_mm512_maskz_broadcast_f32x4(0xffff, read<__m128>(from)));
  } else if constexpr (N == 8) {
    return reinterpret<V>(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
  }
#endif
  return read<V>(from);
}

// words[i], read with its neighbour: loads are scarcer than shifts.
PSM_INLINE uint64_t word_at(const uint32_t* words, int i) {
  return read<uint64_t>(words + i / 2 * 2) >> i % 2 * 32 & UINT32_MAX;
}

// The lanes at(0), at(1), ...
template <int N, class At>
PSM_INLINE auto gather(const At& at) {
  Vector<decltype(at(0)), N> v;
  PSM_UNROLL
  for (int i = 0; i < N; ++i) v[i] = at(i);
  return v;
}

}  // namespace psm::cpu::PSM_ISA
