// Which columns a lane computes, and where its results go: scaled into `out`, or as they are into
// a slot for partial results.
#pragma once

#include "cuda/copy.h"
#include "cuda/spmm/kernels.h"
#include "cuda/spmm/reducers.cuh"

namespace psm::gpu {

// W runs of N columns, `width` apart. A run is a vector or, where `b` is read by the element, every
// `step`th column, so that neighbouring lanes still read neighbours.
template <int N, int W>
struct Span {
  static_assert(W <= 2);

  __device__ Span(const Seat& seat, int32_t n, bool as_vectors)
      : n(n),
        width(seat.lanes * N),
        step(as_vectors ? 1 : seat.lanes),
        first(blockIdx.y * width * W + seat.lane * (as_vectors ? N : 1)),
        is_swapped(W > 1 && seat.swaps_runs()) {}

  __device__ bool is_live() const { return first < n; }

  // A run past the end reads the start instead, and is not stored.
  __device__ int32_t read_from(int run) const {
    const int32_t column = first + (run ^ is_swapped) * width;
    return column < n ? column : 0;
  }

  template <class Run>
  __device__ void straighten(Run (&runs)[W]) const {
    const Run front = runs[0];
    if (is_swapped) runs[0] = runs[W - 1], runs[W - 1] = front;
  }

  int32_t n, width, step, first;
  bool is_swapped;
};

template <class Reducer>
struct Output {
  using T = typename Reducer::Value;
  using Acc = typename Reducer::Acc;

  Output(const Device& device, const Product& job, int64_t rows, Partials partials)
      : reducer(job),
        out(job.out),
        n(job.n),
        partials(partials),
        scaling(job.alpha, job.beta),
        counts_terms(job.reduce != PSM_SUM),
        is_plain(!counts_terms && scaling.is_plain()),
        takes_vectors(has_vector_rows(job.out, job.n, sizeof(T))),
        // A result this large will not stay in L2 for the next kernel, and should not push `b` out.
        streams(rows * job.n * item_size(job.dtype) > device.l2_bytes / 4) {}

  // Element i of `result` belongs to column `first + i * step`.
  template <int N>
  __device__ void store(int32_t row, int64_t terms, int32_t first, int step,
                        const Vector<Acc, N>& result) const {
    if (first >= n) return;
    T* target = static_cast<T*>(out.data) + row * out.row_stride + first * out.column_stride;
    const int64_t spacing = step * out.column_stride;
    Vector<T, N> values;
    if (is_plain) {
#pragma unroll
      for (int i = 0; i < N; ++i) values.at[i] = cast<T>(with_plain_nan(result.at[i]));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values.at[i] = finish(result.at[i], terms,
                              scaling.adds && first + i * step < n ? target[i * spacing] : T{});
      }
    }
    if constexpr (sizeof values == kVectorBytes) {
      if (step == 1 && takes_vectors) {
        if (streams) return __stcs(reinterpret_cast<uint4*>(target), reinterpret<uint4>(values));
        *reinterpret_cast<Vector<T, N>*>(target) = values;
        return;
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (first + i * step < n) target[i * spacing] = values.at[i];
    }
  }

  // A piece's result, with `target` as in Piece. A slot is written to its end, since it is read by
  // vectors.
  template <int N>
  __device__ void deliver(int32_t target, int64_t terms, int32_t first, int step,
                          const Vector<Acc, N>& result) const {
    if (target >= 0) return store(target, terms, first, step, result);
    Acc* slot = partial(~target, first);
    if (step == 1) {
      Vector<Acc, kVectorLength<T>> whole{};
#pragma unroll
      for (int i = 0; i < N; ++i) whole.at[i] = result.at[i];
      if (first < n) *reinterpret_cast<decltype(whole)*>(slot) = whole;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (first + i * step < partials.stride) slot[i * step] = result.at[i];
    }
  }

  __device__ Acc* partial(int32_t slot, int32_t column) const {
    return static_cast<Acc*>(partials.data) + slot * partials.stride + column;
  }

  __device__ T finish(Acc result, int64_t terms, T old) const {
    return scaling(reducer.finish(result, terms), old);
  }

  Reducer reducer;
  Dense out;
  int32_t n;
  Partials partials;
  Scaling<T> scaling;
  bool counts_terms, is_plain, takes_vectors, streams;
};

}  // namespace psm::gpu
