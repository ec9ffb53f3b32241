// Terms as 64-bit integers, or limbs, which atomics combine to the same bits in any order.
//
// An integer is one limb. A float is cut into a few, as a fixed-point number whose scale follows
// the largest term: most float32 terms lie within the highest limb, and the sums are exact.
#pragma once

#include <limits>

#include "cuda/index/sums.cuh"

namespace psm::gpu {

using Limb = unsigned long long;

// A word to be copied. Its limb has the entry's position on top, so the largest is the last.
enum class Copied : uint32_t {};
template <>
struct Scale<Copied> {};

// An element of type T is kParts numbers of type Part, each of kLimbs limbs.
template <class T>
struct Limbs {
  using Part = Total<T>;
  static constexpr bool kIsFloat = std::is_floating_point_v<Part>;
  static constexpr int kParts = 1, kLimbs = kIsFloat ? sizeof(Part) / sizeof(float) + 1 : 1;
};
template <class Real>
struct Limbs<Complex<Real>> : Limbs<Real> {
  static constexpr int kParts = 2;
};

template <class T>
using Parts = Vector<typename Limbs<T>::Part, Limbs<T>::kParts>;

template <class T>
__device__ Parts<T> parts_at(const char* address) {
  return reinterpret<Parts<T>>(cast<Total<T>>(*reinterpret_cast<const T*>(address)));
}

// The exponents of the terms that are not zero: as they are stored, but 1 for subnormals.
struct Exponents {
  template <class Real>
  static constexpr int kOfInfinity = 2 * std::numeric_limits<Real>::max_exponent - 1;

  template <class Real>
  __device__ void include(Real x) {
    using Bits = std::conditional_t<sizeof x == 4, uint32_t, uint64_t>;
    const int top = reinterpret<Bits>(x) >> (std::numeric_limits<Real>::digits - 1);
    const int exponent = max(top & kOfInfinity<Real>, 1);
    if (x != 0) join({exponent, kOfInfinity<Real> - exponent});
  }
  __device__ void join(Exponents other) {
    highest = max(highest, other.highest), depth = max(depth, other.depth);
  }

  // Whether limbs of so many bits hold every term exactly.
  template <class T>
  PSM_INLINE bool fit(int bits) const {
    using Part = typename Limbs<T>::Part;
    if constexpr (Limbs<T>::kIsFloat) {
      const int spread = highest - (kOfInfinity<Part> - depth);
      return highest < kOfInfinity<Part> &&
             spread + std::numeric_limits<Part>::digits <= Limbs<T>::kLimbs * bits;
    }
    return true;
  }

  // The highest limb counts units of two to this power.
  template <class Real>
  __device__ int unit(int bits) const {
    return highest + 2 - std::numeric_limits<Real>::max_exponent - bits;
  }

  // Calls visit(i, limb) for the limbs of `x` from the highest, until the rest are zero.
  template <class Part, class Visit>
  __device__ void cut(Part x, int bits, Visit&& visit) const {
    if constexpr (std::is_floating_point_v<Part>) {
      x = ldexp(x, -unit<Part>(bits));
#pragma unroll 1
      for (int i = 0; x != 0; ++i, x = (x - trunc(x)) * Part(int64_t{1} << bits)) {
        visit(i, static_cast<int64_t>(x));
      }
    } else {
      visit(0, cast<Limb>(x));
    }
  }

  template <class Part, int kLimbs>
  __device__ Part joined(const Limb (&limbs)[kLimbs], int bits) const {
    if constexpr (std::is_floating_point_v<Part>) {
      const double step = __hiloint2double((1023 - bits) << 20, 0);  // Two to the -bits.
      double sum = 0;
#pragma unroll
      for (int i = kLimbs - 1; i >= 0; --i) sum = sum * step + static_cast<int64_t>(limbs[i]);
      return ldexp(sum, unit<Part>(bits));
    } else {
      return cast<Part>(uint64_t{limbs[0]});
    }
  }

  int32_t highest, depth;  // The lowest is `depth` below infinity's, so both start at zero.
};

}  // namespace psm::gpu
