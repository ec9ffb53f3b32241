// Vectors of any power-of-two width, on the compiler's vector extensions. Only this file knows
// the instruction sets.
//
// Everything in kernels/ lives in the namespace PSM_ISA, and calls nothing outside it that is not
// always inlined. Otherwise the linker might keep a wide copy of a function for everyone.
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

template <class T>
PSM_INLINE T lesser(T x, T y) {
  return y < x ? y : x;
}

// Hides a loop counter from the optimiser, whose derived counters cost short loops more to set up
// than they save.
PSM_INLINE int64_t opaque(int64_t x) {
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

template <int N, class V>
PSM_INLINE auto sum_lanes(V v) {
  if constexpr (N == 2) {
    return v[0] + v[1];
  } else {
    return sum_lanes<N / 2>(shuffle<N / 2, [](int i) { return i; }>(v, v) +
                            shuffle<N / 2, [](int i) { return i + N / 2; }>(v, v));
  }
}

#ifdef __AVX2__
// A mask of the 32-bit words within the first `bytes`.
PSM_INLINE __m256i first_words(int bytes) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes),
                            _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}
#endif

// The first `bytes` of a V, followed by zeros. It reads no further.
template <class V>
PSM_INLINE V read_first(const void* from, int bytes) {
#ifdef __AVX512F__
  const uint64_t mask = _bzhi_u64(~uint64_t{0}, bytes);
  if constexpr (sizeof(V) == 64) {
    return reinterpret<V>(_mm512_maskz_loadu_epi8(mask, from));
  } else if constexpr (sizeof(V) == 32) {
    return reinterpret<V>(_mm256_maskz_loadu_epi8(static_cast<__mmask32>(mask), from));
  } else {
    const __m128i v = _mm_maskz_loadu_epi8(static_cast<__mmask16>(mask), from);
    return read<V>(&v);
  }
#else
#ifdef __AVX2__
  if (bytes % 4 == 0) {
    const __m256i words = _mm256_maskload_epi32(static_cast<const int*>(from), first_words(bytes));
    return read<V>(&words);
  }
#endif
  V v{};
  memcpy(&v, from, bytes);
  return v;
#endif
}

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

// The first `bytes` of v. It writes no further.
template <class V>
PSM_INLINE void write_first(void* to, V v, int bytes) {
#ifdef __AVX512F__
  // A store wider than the vector would straddle cache lines, even where it is masked.
  if constexpr (sizeof(V) == 16) {
    return _mm_mask_storeu_epi8(to, _bzhi_u32(~0u, bytes), reinterpret<__m128i>(v));
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_mask_storeu_epi8(to, _bzhi_u32(~0u, bytes), reinterpret<__m256i>(v));
  }
  __m512i wide = _mm512_setzero_si512();
  write(&wide, v);
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~uint64_t{0}, bytes), wide);
#else
#ifdef __AVX2__
  if (bytes % 4 == 0) {
    __m256i words = _mm256_setzero_si256();
    write(&words, v);
    return _mm256_maskstore_epi32(static_cast<int*>(to), first_words(bytes), words);
  }
#endif
  memcpy(to, &v, bytes);
#endif
}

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
#endif
    // And it would do a fourfold widening lane by lane.
    if constexpr (sizeof(From) == 1 && sizeof(To) > 2) {
      return __builtin_convertvector(__builtin_convertvector(v, Vector<int16_t, N>), Vector<To, N>);
    } else {
      return __builtin_convertvector(v, Vector<To, N>);
    }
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

// words[i], read with its neighbour: loads are scarcer than shifts.
PSM_INLINE uint64_t word_at(const uint32_t* words, int i) {
  return read<uint64_t>(words + i / 2 * 2) >> i % 2 * 32 & UINT32_MAX;
}

// Writes the lanes of `key` and `other` where key - low < limit, closed up, and returns how many.
template <class V, class L>
PSM_INLINE int write_where_below(V key, L limit, V other, L* keys, L* others, L low = 0) {
  const V offset = key - low;
#ifdef __AVX512F__
  if constexpr (sizeof(L) == 4) {
    const __mmask16 mask = _mm512_cmplt_epu32_mask(__m512i(offset), _mm512_set1_epi32(limit));
    write(keys, _mm512_mask_compress_epi32(__m512i(key), mask, __m512i(key)));
    write(others, _mm512_mask_compress_epi32(__m512i(other), mask, __m512i(other)));
    return __builtin_popcount(mask);
  } else {
    const __mmask8 mask = _mm512_cmplt_epu64_mask(__m512i(offset), _mm512_set1_epi64(limit));
    write(keys, _mm512_mask_compress_epi64(__m512i(key), mask, __m512i(key)));
    write(others, _mm512_mask_compress_epi64(__m512i(other), mask, __m512i(other)));
    return __builtin_popcount(mask);
  }
#else
  int count = 0;
  PSM_UNROLL
  for (int i = 0; i < kLanes<L>; ++i) {
    keys[count] = key[i];
    others[count] = other[i];
    count += std::make_unsigned_t<L>(offset[i]) < std::make_unsigned_t<L>(limit);
  }
  return count;
#endif
}

// Replaces the lanes at `place` whose bits are set with change(lanes), and touches no others.
inline constexpr bool kHasChangeLanes = kVectorBytes == 64;
template <class V, class Change>
PSM_INLINE void change_lanes(char* place, uint64_t lanes, const Change& change) {
#ifdef __AVX512F__
  constexpr uint64_t kBytes = (uint64_t{1} << sizeof(V{}[0])) - 1;
  const uint64_t mask = _pdep_u64(lanes, ~uint64_t{0} / kBytes) * kBytes;
  if constexpr (sizeof(V) == 64) {
    _mm512_mask_storeu_epi8(place, mask, __m512i(change(V(_mm512_maskz_loadu_epi8(mask, place)))));
  } else {
    _mm256_mask_storeu_epi8(place, mask, __m256i(change(V(_mm256_maskz_loadu_epi8(mask, place)))));
  }
#endif
}

// Bit i tells whether word i of 64 has a bit set.
template <int Size>
PSM_INLINE uint64_t nonzero_words(const char* words) {
  uint64_t bits = 0;
#ifdef __AVX512F__
  if constexpr (Size <= 8) {
    PSM_UNROLL
    for (int i = 0; i < Size; ++i) {
      const __m512i v = read<__m512i>(words + 64 * i);
      const uint64_t mask = Size == 8   ? _mm512_test_epi64_mask(v, v)
                            : Size == 4 ? _mm512_test_epi32_mask(v, v)
                            : Size == 2 ? _mm512_test_epi16_mask(v, v)
                                        : _mm512_test_epi8_mask(v, v);
      bits |= mask << 64 / Size * i;
    }
    return bits;
  }
#endif
  _Pragma("GCC unroll 8") for (int i = 63; i >= 0; --i) {
    uint64_t halves[2] = {};
    memcpy(halves, words + i * Size, Size);
    bits = 2 * bits + ((halves[0] | halves[1]) != 0);
  }
  return bits;
}

// The lanes at(0), at(1), ...
template <int N, class At>
PSM_INLINE auto gather(const At& at) {
  Vector<decltype(at(0)), N> v;
  PSM_UNROLL
  for (int i = 0; i < N; ++i) v[i] = at(i);
  return v;
}

// How many entries ahead kernels prefetch rows: about one trip to memory.
inline constexpr int kPrefetchDistance = 16;

// Every cache line of `Bytes` bytes at any alignment.
template <int Bytes>
PSM_INLINE void prefetch(const void* start) {
  PSM_UNROLL
  for (int i = 0; i < Bytes; i += kLineBytes) prefetch_line(static_cast<const char*>(start) + i);
  prefetch_line(static_cast<const char*>(start) + Bytes - 1);
}

}  // namespace psm::cpu::PSM_ISA
