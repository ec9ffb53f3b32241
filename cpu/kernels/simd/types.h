// How each type of element is loaded into lanes, converted and rounded.
#pragma once

#include "cpu/kernels/simd/masks.h"

namespace psm::cpu::PSM_ISA {

// Kernels see a complex number as two lanes, and a 16-bit float as a lane of float32.
template <class T>
struct LaneOf {
  using type = Accumulator<T>;
};
template <class Real>
struct LaneOf<Complex<Real>> {
  using type = Real;
};
template <class T>
using Lane = typename LaneOf<T>::type;
// A lane as an operand holds it.
template <class T>
using Stored = std::conditional_t<is_16_bit_float<T>, T, Lane<T>>;
template <class T>
inline constexpr int kParts = is_complex<T> ? 2 : 1;

template <int N>
PSM_INLINE Vector<float, N> widen_halves(const Half* from) {
  using V = Vector<float, N>;
#if defined(__F16C__)
  if constexpr (N == 16) {
    return _mm512_maskz_cvtph_ps(0xffff, read<__m256i>(from));
  } else if constexpr (N == 8) {
    return _mm256_cvtph_ps(read<__m128i>(from));
  } else {
    int64_t bits = 0;
    memcpy(&bits, from, N * sizeof(Half));
    const __m128 v = _mm_cvtph_ps(_mm_cvtsi64_si128(bits));
    return read<V>(&v);
  }
#else
#if defined(__aarch64__)
  if constexpr (N == 4) return vcvt_f32_f16(read<float16x4_t>(from));
#endif
  float lanes[N];
  for (int i = 0; i < N; ++i) lanes[i] = widen(from[i]);
  return read<V>(lanes);
#endif
}

// N lanes of an operand.
template <int N, class S>
PSM_INLINE Vector<Lane<S>, N> load(const S* from) {
  if constexpr (std::is_same_v<S, Half>) {
    return widen_halves<N>(from);
  } else if constexpr (!std::is_same_v<S, BFloat16>) {
    return read<Vector<S, N>>(from);
  } else if constexpr (N == 1) {
    return widen(*from);
  } else {
    const auto bits = read<Vector<uint16_t, N>>(from);
#ifdef __AVX2__
    if constexpr (N == 16) {
      return reinterpret<__m512>(
          reinterpret<Vector<uint32_t, N>>(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(bits)))
          << 16);
    } else if constexpr (N == 8) {
      return __m256(_mm256_slli_epi32(_mm256_cvtepu16_epi32(__m128i(bits)), 16));
    }
#endif
    return reinterpret<Vector<float, N>>(
        shuffle<2 * N, [](int i) { return i % 2 * N + i / 2; }>(decltype(bits){}, bits));
  }
}

// The same from any address.
template <int N, class S>
PSM_INLINE auto load_unaligned(const char* from) {
  if constexpr (is_16_bit_float<S>) {
    S lanes[N];
    memcpy(lanes, from, sizeof lanes);
    return load<N>(lanes);
  } else {
    return read<Vector<S, N>>(from);
  }
}

// The first `count` of N lanes, followed by zeros.
template <int N, class S>
PSM_INLINE auto load_first(const S* from, int count) {
  const auto bytes = read_first<Vector<uint8_t, N * sizeof(S)>>(from, count * sizeof(S));
  if constexpr (is_16_bit_float<S>) {
    S lanes[N];
    write(lanes, bytes);
    return load<N>(lanes);
  } else {
    return reinterpret<Vector<S, N>>(bytes);
  }
}

#ifdef __AVX2__
// Widens lanes of type From to `Size` bytes each, which fill the vector.
template <class From, int Size, class V>
PSM_INLINE __m256i extend_integers(V v) {
  __m128i x;
  if constexpr (sizeof v == 16) x = __m128i(v);
  if constexpr (sizeof v == 8) x = _mm_cvtsi64_si128(reinterpret<int64_t>(v));
  if constexpr (sizeof v == 4) x = _mm_cvtsi32_si128(reinterpret<int32_t>(v));
  constexpr bool kSigned = std::is_signed_v<From>;
  if (sizeof(From) == 4) return kSigned ? _mm256_cvtepi32_epi64(x) : _mm256_cvtepu32_epi64(x);
  if (sizeof(From) == 2) {
    if (Size == 4) return kSigned ? _mm256_cvtepi16_epi32(x) : _mm256_cvtepu16_epi32(x);
    return kSigned ? _mm256_cvtepi16_epi64(x) : _mm256_cvtepu16_epi64(x);
  }
  if (Size == 2) return kSigned ? _mm256_cvtepi8_epi16(x) : _mm256_cvtepu8_epi16(x);
  if (Size == 4) return kSigned ? _mm256_cvtepi8_epi32(x) : _mm256_cvtepu8_epi32(x);
  return kSigned ? _mm256_cvtepi8_epi64(x) : _mm256_cvtepu8_epi64(x);
}
#endif

// Converts each of N lanes.
template <class To, int N, class V>
PSM_INLINE Vector<To, N> convert_lanes(V v) {
  if constexpr (N == 1) {
    return static_cast<To>(v);
  } else {
    using From = std::remove_cvref_t<decltype(v[0])>;
#ifdef __AVX512F__
    // GCC would do these in halves.
    if constexpr (sizeof(To) * N == 64 && sizeof(To) > sizeof(From)) {
      using R = Vector<To, N>;
      using std::is_same_v;
      if constexpr (is_same_v<From, float>) return R(_mm512_maskz_cvtps_pd(0xff, __m256(v)));
      if constexpr (is_same_v<From, int32_t>)
        return R(_mm512_maskz_cvtepi32_epi64(0xff, __m256i(v)));
      if constexpr (is_same_v<From, uint32_t>)
        return R(_mm512_maskz_cvtepu32_epi64(0xff, __m256i(v)));
      if constexpr (is_same_v<From, int16_t>)
        return R(_mm512_maskz_cvtepi16_epi32(0xffff, __m256i(v)));
      if constexpr (is_same_v<From, uint16_t>)
        return R(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(v)));
      if constexpr (is_same_v<From, int8_t>)
        return R(_mm512_maskz_cvtepi8_epi32(0xffff, __m128i(v)));
      if constexpr (is_same_v<From, uint8_t>)
        return R(_mm512_maskz_cvtepu8_epi32(0xffff, __m128i(v)));
    }
#elif defined(__AVX2__)
    if constexpr (sizeof(To) * N == 32 && sizeof(To) > sizeof(From)) {
      using R = Vector<To, N>;
      if constexpr (std::is_same_v<From, float>) {
        return R(_mm256_cvtps_pd(__m128(v)));
      } else if constexpr (std::is_integral_v<To>) {
        return R(extend_integers<From, sizeof(To)>(v));
      }
    }
#endif
    // And it would do a fourfold widening lane by lane.
    if constexpr (sizeof(From) == 1 && sizeof(To) > 2) {
      return __builtin_convertvector(__builtin_convertvector(v, Vector<int16_t, N>), Vector<To, N>);
    } else {
      return __builtin_convertvector(v, Vector<To, N>);
    }
  }
}

// The bits of N floats, rounded to the 16-bit type T.
template <class T, int N>
PSM_INLINE Vector<uint16_t, N> round_lanes(Vector<float, N> v) {
  using Bits = Vector<uint16_t, N>;
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = reinterpret<Vector<uint32_t, N>>(v);
    const Vector<uint32_t, N> rounded = v != v ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
    return convert_lanes<uint16_t, N>(rounded >> 16);
  } else {
#ifdef __F16C__
    if constexpr (N == 16) {
      return Bits(_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT));
    } else if constexpr (N == 8) {
      return Bits(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
    } else {
      static_assert(N == 1 || N == 4);
      const __m128i halves =
          _mm_cvtps_ph(__m128(v - Vector<float, 4>{}), _MM_FROUND_TO_NEAREST_INT);
      return read<Bits>(&halves);
    }
#else
    float lanes[N];
    Half halves[N];
    write(lanes, v);
    _Pragma("GCC unroll 1") for (int j = 0; j < N; ++j) halves[j] = cast<Half>(lanes[j]);
    return read<Bits>(halves);
#endif
  }
}

// Rounds `count` floats to 16 bits; `to` may be `from`.
template <class T>
PSM_INLINE void round_floats(const void* from, void* to, int64_t count) {
  constexpr int N = kLanes<float>;
  const float* const floats = static_cast<const float*>(from);
  int64_t i = 0;
  for (; i + N <= count; i += N)
    write(static_cast<T*>(to) + i, round_lanes<T, N>(load<N>(floats + i)));
  if (i == count) return;
  write_first(static_cast<T*>(to) + i, round_lanes<T, N>(load_first<N>(floats + i, count - i)),
              (count - i) * sizeof(T));
}

// Each lane of x and y holds two bfloat16 numbers. Only where has_fast_pairs().
template <class V>
PSM_INLINE V add_pair_products(V sum, V x, V y) {
#ifdef __AVX512BF16__
  if constexpr (sizeof(V) == 64) sum = _mm512_dpbf16_ps(sum, __m512bh(x), __m512bh(y));
  if constexpr (sizeof(V) == 32) sum = _mm256_dpbf16_ps(sum, __m256bh(x), __m256bh(y));
  if constexpr (sizeof(V) == 16) sum = _mm_dpbf16_ps(sum, __m128bh(x), __m128bh(y));
#endif
  return sum;
}

}  // namespace psm::cpu::PSM_ISA
