// How a row's products are combined, across entries and then across threads.
#pragma once

#include <cmath>

#include "cuda/arithmetic.cuh"
#include "cuda/teams.cuh"

namespace psm::gpu {

template <class T>
struct Sum {
  using Value = T;
  using Acc = Accumulator<T>;

  explicit Sum(const Product& job) : is_mean(job.reduce == PSM_MEAN) {}
  __device__ static Acc identity() { return {}; }
  __device__ static Acc merge(Acc x, Acc y) { return x + y; }
  __device__ Acc add(Acc sum, Acc a, T b) const { return multiply_add(a, cast<Acc>(b), sum); }

  __device__ Acc finish(Acc sum, int64_t terms) const {
    if (!is_mean || terms == 0) return sum;
    if constexpr (is_complex<Acc>) {
      return {sum.real / terms, sum.imag / terms};
    } else if constexpr (std::is_floating_point_v<Acc>) {
      return sum / terms;
    } else {
      return sum;
    }
  }

  bool is_mean;
};

// The maximum of the keys that Ordering describes.
template <class T>
struct Extreme {
  using Value = T;
  using Acc = Accumulator<T>;
  static constexpr bool kIsInteger = std::is_integral_v<T>;

  explicit Extreme(const Product& job) : ordering(job.ordering) {}

  __device__ static Acc identity() {
    if constexpr (kIsInteger) {
      return Acc{1} << (8 * sizeof(Acc) - 1);
    } else {
      return -INFINITY;
    }
  }

  __device__ static Acc merge(Acc x, Acc y) {
    if constexpr (kIsInteger) {
      return static_cast<T>(y) > static_cast<T>(x) ? y : x;
    } else {
      return larger_or_nan(x, y);
    }
  }

  __device__ Acc add(Acc best, Acc a, T b) const {
    if constexpr (kIsInteger) {
      return merge(best, (a << ordering.shift) * b ^ static_cast<Acc>(ordering.flip));
    } else {
      return merge(best, (ordering.reversed ? -a : a) * cast<Acc>(b));
    }
  }

  __device__ Acc finish(Acc best, int64_t terms) const {
    if (terms == 0) return 0;
    if constexpr (kIsInteger) {
      return (best ^ static_cast<Acc>(ordering.flip)) >> ordering.shift;
    } else {
      return ordering.reversed ? -best : best;
    }
  }

  Ordering ordering;
};

// Calls visit(reducer).
template <class Visit>
void dispatch_reducer(const Product& job, Visit&& visit) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if constexpr (!is_complex<T>) {
      if (job.reduce == PSM_MAX || job.reduce == PSM_MIN) return visit(Extreme<T>(job));
    }
    visit(Sum<T>(job));
  });
}

template <class Reducer, int N>
using Accumulators = Vector<typename Reducer::Acc, N>;

template <class Reducer, int N, int W>
__device__ void clear(Accumulators<Reducer, N> (&runs)[W]) {
#pragma unroll
  for (int i = 0; i < N * W; ++i) runs[i / N].at[i % N] = Reducer::identity();
}

template <class Reducer, int N>
__device__ void merge_into(Accumulators<Reducer, N>& own, const Accumulators<Reducer, N>& other) {
#pragma unroll
  for (int i = 0; i < N; ++i) own.at[i] = Reducer::merge(own.at[i], other.at[i]);
}

template <class Reducer, int N>
__device__ void add_scaled(const Reducer& reducer, Accumulators<Reducer, N>& own,
                           typename Reducer::Value a, Vector<typename Reducer::Value, N> x) {
#pragma unroll
  for (int i = 0; i < N; ++i)
    own.at[i] = reducer.add(own.at[i], cast<typename Reducer::Acc>(a), x.at[i]);
}

template <class Acc, int N>
__device__ Vector<Acc, N> shuffle_xor(Vector<Acc, N> x, int mask) {
#pragma unroll
  for (Acc& element : x.at) element = shuffle_xor(element, mask);
  return x;
}

// Leaves a team's result in its first group: by shuffles within each warp, then through shared
// memory, in a fixed order. Every thread of the block calls it, once.
template <class Reducer, int N, int W>
__device__ void merge_team(const Seat& seat, Accumulators<Reducer, N> (&own)[W]) {
  if (seat.share == 1) return;
  const int size = seat.lanes * seat.share;
#pragma unroll 1
  for (int mask = seat.lanes; mask < min(size, kWarp); mask *= 2) {
#pragma unroll
    for (auto& run : own) merge_into<Reducer>(run, shuffle_xor(run, mask));
  }
  if (size <= kWarp) return;
  extern __shared__ uint4 shared[];
  auto* slots = reinterpret_cast<Accumulators<Reducer, N>*>(shared) +
                threadIdx.x / kWarp * W * seat.lanes + seat.lane;
#pragma unroll
  for (int w = 0; w < W; ++w) {
    if (threadIdx.x % kWarp < seat.lanes) slots[w * seat.lanes] = own[w];
  }
  __syncthreads();
  if (seat.group > 0) return;
#pragma unroll 2
  for (int warp = 1; warp < size / kWarp; ++warp) {
#pragma unroll
    for (int w = 0; w < W; ++w) merge_into<Reducer>(own[w], slots[(warp * W + w) * seat.lanes]);
  }
}

}  // namespace psm::gpu
