// The arithmetic of index_add.
#pragma once

#include "cuda/arithmetic.cuh"
#include "cuda/index/schedules.cuh"

namespace psm::gpu {

// Integers wrap alike at any width, so they are summed in their own.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, Bool>, Bool, Accumulator<T>>;

template <class A>
__device__ A plus(A x, A y) {
  return x + y;
}
__device__ inline Bool plus(Bool x, Bool y) { return {static_cast<uint8_t>(x.byte | y.byte)}; }

// Unlike a Vector of one, it asks no more alignment of a complex number than NumPy gives it.
template <class T>
struct Single {
  T at[1];
};
template <class T, int N>
using Unit = std::conditional_t<N == 1, Single<T>, Vector<T, N>>;

template <class A, int N>
__device__ void add_to(Vector<A, N>& sums, const auto& terms) {
#pragma unroll
  for (int i = 0; i < N; ++i) sums.at[i] = plus(sums.at[i], cast<A>(terms.at[i]));
}

template <class T>
struct Scale {
  explicit Scale(const psm_scalar& scalar) : is_one(equals(scalar, 1)) {
    if constexpr (!std::is_same_v<T, Bool>) alpha = accumulator_value<T>(scalar);
  }
  __device__ T apply(T old, Total<T> sum) const {
    if constexpr (std::is_same_v<T, Bool>) {
      return {is_one ? old.byte || sum.byte : old.byte != 0};
    } else {
      return cast<T>(
          with_plain_nan(plus<Total<T>>(cast<Total<T>>(old), is_one ? sum : alpha * sum)));
    }
  }

  template <class Slots, int N>
  __device__ Slots updated(Slots slots, const Vector<Total<T>, N>& sums) const {
#pragma unroll
    for (int i = 0; i < N; ++i) slots.at[i] = apply(slots.at[i], sums.at[i]);
    return slots;
  }

  Total<T> alpha{};
  bool is_one;
};

// Calls visit(T{}) for the type whose kernels add this one.
template <class Visit>
void dispatch_summand(psm_dtype dtype, Visit&& visit) {
  dispatch_type(
      dtype, [&]<class T>(T) { visit(std::conditional_t<std::is_integral_v<T>, Total<T>, T>{}); });
}

}  // namespace psm::gpu
