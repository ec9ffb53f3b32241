// Where a kernel's results go: scaled into `out`, or as they are into a slot for partial results.
#pragma once

#include "cuda/convert.h"
#include "cuda/spmm/reducers.cuh"

namespace psm::gpu {

// A slot is n accumulators, rounded up to whole vectors of the product's type.
struct Partials {
  void* data = nullptr;
  int64_t stride = 0;
};

inline Buffer allocate_partials(StreamQueue& queue, const Product& job, int64_t slots,
                                Partials& result) {
  if (slots == 0) return nullptr;
  return dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    result.stride = divide_up<int64_t>(job.n, kVectorLength<T>) * kVectorLength<T>;
    Buffer memory = queue.allocate_for<Accumulator<T>>(slots * result.stride);
    result.data = memory->data;
    return memory;
  });
}

template <class Reducer>
struct Output {
  using T = typename Reducer::Value;
  using Acc = typename Reducer::Acc;

  Output(const Product& job, Partials partials)
      : reducer(job),
        out(job.out),
        n(job.n),
        partials(partials),
        alpha(accumulator_value<T>(job.alpha)),
        beta(accumulator_value<T>(job.beta)),
        scales(!equals(job.alpha, 1)),
        adds(!equals(job.beta, 0)),
        scales_old(!equals(job.beta, 1)),
        takes_vectors(has_vector_rows(job.out, job.n, sizeof(T))),
        streams(knob("STCS", 0)),
        is_plain(takes_vectors && !scales && !adds && job.reduce == PSM_SUM) {}

  // Element i of `result` belongs to column `first + i * step`.
  template <int N>
  __device__ void store(int32_t row, int64_t terms, int32_t first, int step,
                        const Vector<Acc, N>& result) const {
    if (first >= n) return;
    T* target = static_cast<T*>(out.data) + row * out.row_stride;
    if (N == kVectorLength<T> && step == 1 && takes_vectors) {
      auto* vector = reinterpret_cast<Vector<T, N>*>(target + first);
      Vector<T, N> values{};
      if (is_plain) {
#pragma unroll
        for (int i = 0; i < N; ++i) values.at[i] = cast<T>(result.at[i]);
      } else {
        if (adds) values = *vector;
#pragma unroll
        for (int i = 0; i < N; ++i) values.at[i] = finish(result.at[i], terms, values.at[i]);
      }
      if constexpr (sizeof values == 16)
        if (streams) return __stcs(reinterpret_cast<uint4*>(vector), reinterpret<uint4>(values));
      *vector = values;
      return;
    }
    target += first * out.column_stride;
#pragma unroll
    for (int i = 0; i < N; ++i, target += step * out.column_stride) {
      if (first + i * step < n) *target = finish(result.at[i], terms, adds ? *target : T{});
    }
  }

  // A piece's result, with `target` as in Piece.
  template <int N>
  __device__ void deliver(int32_t target, int64_t terms, int32_t first, int step,
                          const Vector<Acc, N>& result) const {
    if (target >= 0) return store(target, terms, first, step, result);
    Acc* slot = partial(~target, first);
    if (step == 1) {
      if (first < partials.stride) *reinterpret_cast<Vector<Acc, N>*>(slot) = result;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (first + i * step < partials.stride) slot[i * step] = result.at[i];
    }
  }

  __device__ Acc* partial(int32_t slot, int64_t column) const {
    return static_cast<Acc*>(partials.data) + slot * partials.stride + column;
  }

  __device__ T finish(Acc result, int64_t terms, T old) const {
    result = reducer.finish(result, terms);
    if (scales) result = alpha * result;
    if (adds) result = result + (scales_old ? beta * cast<Acc>(old) : cast<Acc>(old));
    return cast<T>(result);
  }

  Reducer reducer;
  Dense out;
  int32_t n;
  Partials partials;
  Acc alpha, beta;
  bool scales, adds, scales_old, takes_vectors, streams, is_plain;
};

}  // namespace psm::gpu
