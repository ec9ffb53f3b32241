// Products are fused with sums here and nowhere else (the compiler is told not to), so that every
// form of a kernel rounds alike.
#pragma once

#include "core/number.h"

namespace psm::gpu {

template <class A>
__device__ A multiply_add(A x, A y, A sum) {
  if constexpr (is_complex<A>) {
    return {fma(x.real, y.real, fma(-x.imag, y.imag, sum.real)),
            fma(x.real, y.imag, fma(x.imag, y.real, sum.imag))};
  } else if constexpr (std::is_floating_point_v<A>) {
    return fma(x, y, sum);
  } else {
    return x * y + sum;
  }
}

}  // namespace psm::gpu
