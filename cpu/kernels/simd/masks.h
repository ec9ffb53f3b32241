// Reading, writing and testing some of a vector's lanes.
#pragma once

#include "cpu/kernels/simd/vectors.h"

namespace psm::cpu::PSM_ISA {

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
#elif defined(__AVX2__)
  using Words = Vector<int32_t, sizeof(V) == 32 ? 8 : 4>;
  const Words numbers = lane_numbers<int32_t, sizeof(Words) / 4>();
  const int whole = bytes >> 2;
  Words words;
  if constexpr (sizeof(V) == 32) {
    words = Words(_mm256_maskload_epi32(static_cast<const int*>(from), __m256i(numbers < whole)));
  } else {
    words = Words(_mm_maskload_epi32(static_cast<const int*>(from), __m128i(numbers < whole)));
  }
  if (const int rest = bytes & 3) {
    const uint8_t* const tail = static_cast<const uint8_t*>(from) + 4 * whole;
    const int last = tail[0] | tail[rest / 2] << rest / 2 * 8 | tail[rest - 1] << (rest - 1) * 8;
    words |= (numbers == whole) & last;
  }
  return read<V>(&words);
#else
  V v{};
  memcpy(&v, from, bytes);
  return v;
#endif
}

// The first `bytes` of v, which are whole lanes. It writes no further.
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
  // AVX2's masked store is microcode on AMD's processors, and far slower than a store for each
  // half.
  if constexpr (std::is_arithmetic_v<V>) {
    if (bytes > 0) write(to, v);
  } else {
    using Part = Vector<std::remove_cvref_t<decltype(v[0])>, sizeof v / sizeof v[0] / 2>;
    constexpr int kHalf = sizeof(Part);
    Part half = read<Part>(&v);
    if (bytes >= kHalf) {
      write(to, half);
      if (bytes == kHalf) return;
      half = read<Part>(reinterpret_cast<const char*>(&v) + kHalf);
      to = static_cast<char*>(to) + kHalf, bytes -= kHalf;
    }
    write_first(to, half, bytes);
  }
#endif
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
#elif defined(__AVX2__)
  static_assert(sizeof(L) == 8);
  // For each mask, the words that close up its lanes.
  static constexpr auto kClosed = [] {
    struct {
      alignas(kLineBytes) int32_t of[16][8];
    } table{};
    for (int mask = 0; mask < 16; ++mask) {
      for (int word = 0, count = 0; word < 8; ++word) {
        if (mask >> word / 2 & 1) table.of[mask][count++] = word;
      }
    }
    return table;
  }();
  const int mask = _mm256_movemask_pd(__m256d((offset < limit) & ~offset));
  const __m256i sources = read<__m256i>(kClosed.of[mask]);
  write(keys, _mm256_permutevar8x32_epi32(__m256i(key), sources));
  write(others, _mm256_permutevar8x32_epi32(__m256i(other), sources));
  return __builtin_popcount(mask);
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

template <class V>
PSM_INLINE bool has_set_bit(V v) {
  static_assert(sizeof v == kVectorBytes);
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(v), __m512i(v)) != 0;
#elif defined(__AVX2__)
  return !_mm256_testz_si256(__m256i(v), __m256i(v));
#else
  const auto words = Vector<uint64_t, 2>(v);
  return (words[0] | words[1]) != 0;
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
#elif defined(__AVX2__)
  if constexpr (Size == 8) {
    PSM_UNROLL
    for (int i = 0; i < 64; i += 4) {
      const auto zeros = read<Vector<int64_t, 4> >(words + Size * i) == 0;
      bits |= uint64_t(_mm256_movemask_pd(__m256d(zeros))) << i;
    }
    return ~bits;
  }
#endif
  _Pragma("GCC unroll 8") for (int i = 63; i >= 0; --i) {
    uint64_t halves[2] = {};
    memcpy(halves, words + i * Size, Size);
    bits = 2 * bits + ((halves[0] | halves[1]) != 0);
  }
  return bits;
}

}  // namespace psm::cpu::PSM_ISA
