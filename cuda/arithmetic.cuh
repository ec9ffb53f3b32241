// Products are fused with sums here and nowhere else (the compiler is told not to), so that every
// form of a kernel rounds alike.
#pragma once

#include "core/jobs.h"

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

// Float64 instructions pass on the NaN of their first operand, and which that is differs between
// forms of a kernel. Float32 ones always give the same.
template <class A>
__device__ A with_plain_nan(A x) {
  if constexpr (std::is_same_v<A, double>) {
    return x == x ? x : __longlong_as_double(0x7ff8000000000000);
  } else if constexpr (is_complex<A>) {
    return {with_plain_nan(x.real), with_plain_nan(x.imag)};
  } else {
    return x;
  }
}

// alpha * sum + beta * old, by the rules of Product.
template <class T>
struct Scaling {
  using Acc = Accumulator<T>;

  Scaling(const psm_scalar& alpha, const psm_scalar& beta)
      : alpha(accumulator_value<T>(alpha)),
        beta(accumulator_value<T>(beta)),
        scales(!equals(alpha, 1)),
        adds(!equals(beta, 0)),
        scales_old(!equals(beta, 1)) {}

  bool is_plain() const { return !scales && !adds; }

  __device__ T operator()(Acc sum, T old) const {
    if (scales) sum = alpha * sum;
    if (adds) sum = sum + (scales_old ? beta * cast<Acc>(old) : cast<Acc>(old));
    return cast<T>(with_plain_nan(sum));
  }

  Acc alpha, beta;
  bool scales, adds, scales_old;
};

}  // namespace psm::gpu
