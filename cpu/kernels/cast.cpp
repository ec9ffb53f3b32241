// Changes the type of contiguous numbers, in flat loops that the compiler vectorises. 16-bit floats
// go by way of float32, so that only that pair needs the processor's own conversions.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// The float32 numbers on the way, which stay in the L1 cache. A later chunk is fetched meanwhile.
constexpr int64_t kChunk = 256;

// A complex number goes part by part: the compiler does not vectorise the copy of a struct.
template <class T>
PSM_INLINE T element(const char* from, int64_t i) {
  if constexpr (is_complex<T>) {
    return {element<Lane<T>>(from, 2 * i), element<Lane<T>>(from, 2 * i + 1)};
  } else if constexpr (std::is_same_v<T, Bool>) {
    return {element<uint8_t>(from, i)};
  } else {
    return read<T>(from + i * sizeof(T));
  }
}

template <class T>
PSM_INLINE void set_element(char* to, int64_t i, T x) {
  if constexpr (is_complex<T>) {
    set_element(to, 2 * i, x.real), set_element(to, 2 * i + 1, x.imag);
  } else if constexpr (std::is_same_v<T, Bool>) {
    set_element(to, i, x.byte);
  } else {
    write(to + i * sizeof(T), x);
  }
}

// With `kToOdd`, to float32 that is yet to be rounded to 16 bits.
template <class From, class To, bool kToOdd = false>
void cast_all(const char* __restrict from, char* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (kToOdd) {
      using Real = std::conditional_t<is_complex<From>, Lane<From>, From>;
      set_element(to, i, narrow_to_odd(cast<Real>(element<From>(from, i))));
    } else {
      set_element(to, i, cast<To>(element<From>(from, i)));
    }
  }
}

template <class T>
void widen_all(const char* from, char* to, int64_t count) {
  constexpr int N = kLanes<float>;
  const T* const numbers = reinterpret_cast<const T*>(from);
  int64_t i = 0;
  for (; i + N <= count; i += N) write(to + i * sizeof(float), load<N>(numbers + i));
  if (i == count) return;
  write_first(to + i * sizeof(float), load_first<N>(numbers + i, count - i),
              (count - i) * sizeof(float));
}

using Loop = void (*)(const char* from, char* to, int64_t count);

template <class T>
void round_all(const char* from, char* to, int64_t count) {
  round_floats<T>(from, to, count);
}

// One loop, or two with float32 between them.
struct Steps {
  Loop first, second;
};

template <class From, class To>
PSM_INLINE Steps steps_of() {
  if constexpr (is_16_bit_float<From>) {
    return {widen_all<From>, std::is_same_v<To, float> ? nullptr : steps_of<float, To>().first};
  } else if constexpr (!is_16_bit_float<To>) {
    // Integers take the same bits whatever their sign.
    return {cast_all<From, Accumulator<To>>, nullptr};
  } else if constexpr (std::is_same_v<From, float>) {
    return {round_all<To>, nullptr};
  } else {
    constexpr bool kIsExact = sizeof(From) <= 2 || std::is_same_v<From, Complex<float>>;
    return {cast_all<From, float, !kIsExact>, round_all<To>};
  }
}

}  // namespace

void cast_numbers(psm_dtype from_type, Rows from, psm_dtype to_type, Rows to, int64_t rows,
                  int64_t count) {
  const int from_size = kTypes[from_type].size, to_size = kTypes[to_type].size;
  if (from.stride == count * from_size && to.stride == count * to_size) count *= rows, rows = 1;
  const Steps steps = dispatch_type(from_type, [&]<class From>(From) {
    return dispatch_type(to_type, []<class To>(To) { return steps_of<From, To>(); });
  });
  for (int64_t row = 0; row < rows; ++row) {
    if (from_type == to_type) {
      memcpy(to[row], from[row], count * to_size);
    } else if (!steps.second) {
      steps.first(from[row], to[row], count);
    } else {
      alignas(kLineBytes) char floats[kChunk * sizeof(float)];
      for (int64_t i = 0; i < count; i += kChunk) {
        steps.first(from[row] + i * from_size, floats, lesser(kChunk, count - i));
        for (int j = 0; j < kChunk * from_size; j += kLineBytes)
          prefetch_line(from[row] + (i + 2 * kChunk) * from_size + j);
        steps.second(floats, to[row] + i * to_size, lesser(kChunk, count - i));
      }
    }
  }
}

void swap_numbers(psm_dtype dtype, const char* from, char* to, int64_t count) {
  const int parts = kTypes[dtype].kind == Kind::complex ? 2 : 1;
  const auto swap = [=]<class U>(U, auto reversed) {
    for (int64_t i = 0; i < count * parts; ++i)
      set_element(to, i, U(reversed(element<U>(from, i))));
  };
  switch (kTypes[dtype].size / parts) {
    case 2:
      return swap(uint16_t{}, [](uint16_t x) { return __builtin_bswap16(x); });
    case 4:
      return swap(uint32_t{}, [](uint32_t x) { return __builtin_bswap32(x); });
    case 8:
      return swap(uint64_t{}, [](uint64_t x) { return __builtin_bswap64(x); });
    default:
      memmove(to, from, count);
  }
}

void conjugate_numbers(psm_dtype dtype, const char* from, char* to, int64_t count) {
  const auto flip = [=]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) set_element(to, i, conjugate(element<T>(from, i)));
  };
  dtype == PSM_COMPLEX64 ? flip(Complex<float>{}) : flip(Complex<double>{});
}

}  // namespace psm::cpu::PSM_ISA
