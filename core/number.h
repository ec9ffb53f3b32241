// The element types that C++ lacks, and conversion between any two, for both devices.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define PSM_INLINE __host__ __device__ __forceinline__
// Before a template that calls what it is given, which may exist on one side alone.
#define PSM_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
// Always inlined, so that no copy built for a wider instruction set reaches the linker.
#define PSM_INLINE inline __attribute__((always_inline))
#define PSM_EITHER_SIDE
#endif

namespace psm {

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// NumPy's bool: any non-zero byte is true.
struct Bool {
  uint8_t byte;
};

template <class Real>
struct Complex {
  Real real, imag;

  PSM_INLINE friend Complex operator+(Complex x, Complex y) {
    return {x.real + y.real, x.imag + y.imag};
  }
  PSM_INLINE friend Complex operator*(Complex x, Complex y) {
    return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
  }
};

template <class T>
inline constexpr bool is_complex = false;
template <class Real>
inline constexpr bool is_complex<Complex<Real>> = true;
template <class T>
inline constexpr bool is_16_bit_float = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// What sums of T are kept in. Integers are unsigned there, so that they wrap.
template <class T>
using Accumulator =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                std::conditional<is_16_bit_float<T>, float, T>>::type;

template <class To, class From>
PSM_INLINE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

PSM_INLINE float widen(BFloat16 x) { return reinterpret<float>(uint32_t{x.bits} << 16); }

PSM_INLINE float widen(Half x) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(x.bits));
#else
  const uint32_t sign = uint32_t{x.bits & 0x8000u} << 16, magnitude = x.bits & 0x7fffu;
  uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
  if (magnitude < 0x400) bits = reinterpret<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f);
  return reinterpret<float>(sign | bits);
#endif
}

PSM_INLINE BFloat16 round_to_bfloat16(float x) {
#ifdef __CUDA_ARCH__
  return {__bfloat16_as_ushort(__float2bfloat16_rn(x))};
#else
  const uint32_t bits = reinterpret<uint32_t>(x);
  const uint32_t rounded = x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
  return {static_cast<uint16_t>(rounded >> 16)};
#endif
}

PSM_INLINE Half round_to_half(float x) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(x))};
#else
  const uint32_t sign = reinterpret<uint32_t>(x) >> 16 & 0x8000;
  const uint32_t magnitude = reinterpret<uint32_t>(x) & 0x7fffffff;
  uint32_t bits = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Beside 0.5, float32's last place is float16's smallest subnormal, so the adder rounds for us.
  if (magnitude < 113u << 23) {
    bits = reinterpret<uint32_t>(reinterpret<float>(magnitude) + 0.5f) - 0x3f000000;
  }
  if (magnitude >= 143u << 23) bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  return {static_cast<uint16_t>(sign | bits)};
#endif
}

// Clears the lowest `count` bits, and sets the next if any of them was set: rounds to odd.
template <class Bits>
PSM_INLINE Bits fold_low_bits(Bits bits, int count) {
  const Bits low = (Bits{1} << count) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

// A float32 that rounds to either 16-bit type as `from` itself would.
template <class From>
PSM_INLINE float narrow_to_odd(From from) {
  if constexpr (std::is_same_v<From, double>) {
    // 13 bits are two more than float16 has, and float32 holds them wherever bfloat16 is not zero.
    return static_cast<float>(reinterpret<double>(fold_low_bits(reinterpret<uint64_t>(from), 40)));
  } else if constexpr (std::is_integral_v<From> && sizeof(From) >= 4) {
    using Real = std::conditional_t<sizeof(From) == 4, float, double>;
    constexpr int kDigits = sizeof(From) == 4 ? 24 : 53;
    using Bits = Accumulator<From>;
    const auto folded = static_cast<From>(fold_low_bits<Bits>(from, 8 * sizeof from - kDigits));
    const Bits magnitude = std::is_signed_v<From> ? from ^ from >> (8 * sizeof from - 1) : from;
    return narrow_to_odd(static_cast<Real>(magnitude >> kDigits ? folded : from));
  } else {
    return static_cast<float>(from);
  }
}

// As NumPy's astype.
template <class To, class From>
PSM_INLINE To cast(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return cast<To>(int32_t{from.byte != 0});
  } else if constexpr (is_16_bit_float<From>) {
    return cast<To>(widen(from));
  } else if constexpr (is_complex<From> && is_complex<To>) {
    return {cast<decltype(To::real)>(from.real), cast<decltype(To::real)>(from.imag)};
  } else if constexpr (is_complex<From> && std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>((from.real != 0) | (from.imag != 0))};
  } else if constexpr (is_complex<From>) {
    return cast<To>(from.real);
  } else if constexpr (is_complex<To>) {
    return {cast<decltype(To::real)>(from), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {from != 0};
  } else if constexpr (std::is_same_v<To, Half>) {
    return round_to_half(narrow_to_odd(from));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return round_to_bfloat16(narrow_to_odd(from));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // Through 64 bits, so that both devices wrap alike; a GPU alone would saturate.
    return from >= From{0x1p63} ? static_cast<To>(static_cast<uint64_t>(from))
                                : static_cast<To>(static_cast<int64_t>(from));
  } else {
    return static_cast<To>(from);
  }
}

template <class T>
PSM_INLINE T conjugate(T x) {
  if constexpr (is_complex<T>) x.imag = -x.imag;
  return x;
}

// Of two floats, or of each pair in a CPU's vectors of them.
template <class V>
PSM_INLINE V larger_or_nan(V x, V y) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<V, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
  }
#endif
  V larger = y > x ? y : x;  // Keeps a NaN in x.
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__CUDACC__)
  // GCC would merge the two choices, which takes more instructions than a maximum does.
  if constexpr (sizeof(V) >= 16) asm("" : "+x"(larger));
#endif
  return y == y ? larger : y;
}

// Reverses the bytes of a number, or of each part of a complex one.
template <class T>
PSM_INLINE T swap_bytes(T x) {
  if constexpr (is_complex<T>) {
    return {swap_bytes(x.real), swap_bytes(x.imag)};
  } else {
    unsigned char from[sizeof x], to[sizeof x];
    memcpy(from, &x, sizeof x);
    for (unsigned i = 0; i < sizeof x; ++i) to[i] = from[sizeof x - 1 - i];
    return reinterpret<T>(to);
  }
}

}  // namespace psm
