// The arithmetic of a warp on a 16 x 8 fragment of the result, for each type.
//
// Tensor cores lay out every type alike if 16-bit floats go in pairs and an integer counts as its
// bytes; call that a word. Lane 4g + t holds the sums of rows g and g + 8 in columns 2t and 2t + 1.
// For one step of eight words along the depth, it supplies words t and t + 4 of those rows of a,
// and of column g of b.
#pragma once

#include "cuda/arithmetic.cuh"

namespace psm::gpu {

template <class T>
using Word = std::conditional_t<is_16_bit_float<T>, uint32_t, Accumulator<T>>;

template <class A>
using Fragment = A[4];

#define PSM_MMA(shape_and_types, sum_kind, word_kind)                                              \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+" sum_kind(sums[0]), "+" sum_kind(sums[1]), "+" sum_kind(sums[2]), "+" sum_kind(sums[3]) \
      : word_kind(a[0]), word_kind(a[1]), word_kind(a[2]), word_kind(a[3]), word_kind(b0),         \
        word_kind(b1))

__device__ inline void add_doubles(Fragment<double>& sums, const Fragment<double>& a, double b0,
                                   double b1) {
#if __CUDA_ARCH__ >= 900
  PSM_MMA("m16n8k8.row.col.f64.f64.f64.f64", "d", "d");
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(i < 2 ? b0 : b1));
  }
#endif
}

__device__ inline void add_bytes(Fragment<uint32_t>& sums, const Fragment<uint32_t>& a, uint32_t b0,
                                 uint32_t b1) {
  PSM_MMA("m16n8k32.row.col.s32.u8.u8.s32", "r", "r");
}

// Each unit has add(), and result(i) for the lane's sum i. One whose sums must be tidied every so
// often has settle(), and the most terms that it can take between two of those.

// float32 is widened. That is exact, and faster than its own instructions where doubles are fast.
template <class T>
struct RealUnit {
  __device__ void add(const Fragment<T>& a, T b0, T b1) {
    add_doubles(sums, {a[0], a[1], a[2], a[3]}, b0, b1);
  }
  __device__ T result(int i) const { return sums[i]; }

  Fragment<double> sums;
};

template <class T>
struct ComplexUnit {
  __device__ void add(const Fragment<T>& a, T b0, T b1) {
    const Fragment<double> a_real{a[0].real, a[1].real, a[2].real, a[3].real};
    const Fragment<double> a_imag{a[0].imag, a[1].imag, a[2].imag, a[3].imag};
    add_doubles(real, a_real, b0.real, b1.real);
    add_doubles(imag, a_real, b0.imag, b1.imag);
    add_doubles(real, a_imag, negated(b0.imag), negated(b1.imag));
    add_doubles(imag, a_imag, b0.real, b1.real);
  }
  __device__ T result(int i) const { return cast<T>(Complex<double>{real[i], imag[i]}); }

  // As an integer operation, which leaves the float64 pipe to the products.
  __device__ static double negated(double x) {
    return __hiloint2double(__double2hiint(x) ^ INT32_MIN, __double2loint(x));
  }

  Fragment<double> real, imag;
};

template <class T>
struct HalfUnit {
  __device__ void add(const Fragment<uint32_t>& a, uint32_t b0, uint32_t b1) {
    if constexpr (std::is_same_v<T, Half>) {
      PSM_MMA("m16n8k16.row.col.f32.f16.f16.f32", "f", "r");
    } else {
      PSM_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "f", "r");
    }
  }
  __device__ float result(int i) const { return sums[i]; }

  Fragment<float> sums;
};

// Long multiplication in base 256. Digit d of a product sums byte i of a times byte d - i of b,
// which is a dot product of bytes once those of b are reversed and shifted.
template <class T>
struct IntegerUnit {
  using U = Accumulator<T>;
  static constexpr int kDigits = sizeof(T);
  // A term adds up to 4 * 255^2 to a low digit, whose 32 bits all count in a 64-bit result.
  static constexpr int kMostTerms = 16384;

  __device__ void add(const Fragment<U>& a, U b0, U b1) {
#pragma unroll
    for (int i = 0; i < kDigits; i += 4) {
      const auto half = [&](int at) { return static_cast<uint32_t>(a[at] >> 8 * i); };
#pragma unroll
      for (int d = 0; i + d < kDigits; ++d) {
        add_bytes(digits[i + d], {half(0), half(1), half(2), half(3)}, falling(b0, d),
                  falling(b1, d));
      }
    }
  }
  __device__ U result(int i) const {
    U sum = 0;
#pragma unroll
    for (int d = 0; d < kDigits; ++d) sum += U{digits[d][i]} << 8 * d;
    return sum;
  }
  __device__ void settle()
    requires(kDigits > 4)
  {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const U sum = result(i);
#pragma unroll
      for (int d = 0; d < kDigits; ++d) digits[d][i] = sum >> 8 * d & 255;
    }
  }

  // Bytes d, d - 1, d - 2 and d - 3 of x, with zeros for those below the first.
  __device__ static uint32_t falling(U x, int d) {
    if (d < 4) return __byte_perm(x, 0, 0x4440123 >> 4 * (3 - d));
    return __byte_perm(x, uint64_t{x} >> 32, 0x1234567 >> 4 * (7 - d));
  }

  Fragment<uint32_t> digits[kDigits];
};

// Without tensor cores: a lane reads every word of its own rows and columns.
template <class T>
struct PlainUnit {
  using Acc = Accumulator<T>;
  // So many float32 0.1s, added one after another, are off by 4e-6.
  static constexpr int kMostTerms = 512;

  __device__ void add(int i, Word<T> a, Word<T> b) {
    if constexpr (is_16_bit_float<T>) {
      for (int shift = 0; shift < 32; shift += 16) {
        sums[i] = fma(widen(T{uint16_t(a >> shift)}), widen(T{uint16_t(b >> shift)}), sums[i]);
      }
    } else {
      sums[i] = multiply_add(a, b, sums[i]);
    }
  }
  __device__ Acc result(int i) const { return settled[i] + sums[i]; }
  __device__ void settle()
    requires(std::is_same_v<T, float> || std::is_same_v<T, Complex<float>>)
  {
#pragma unroll
    for (int i = 0; i < 4; ++i) settled[i] = result(i), sums[i] = {};
  }

  Fragment<Acc> sums, settled;
};

template <class T>
using TensorUnit = std::conditional_t<
    std::is_integral_v<T>, IntegerUnit<T>,
    std::conditional_t<is_16_bit_float<T>, HalfUnit<T>,
                       std::conditional_t<is_complex<T>, ComplexUnit<T>, RealUnit<T>>>>;

}  // namespace psm::gpu
