// Reduces across the axis that is closest in memory, or along rows of a few terms.
//
// A thread keeps the totals of a pack of columns, and threadIdx.x spans neighbouring packs. In
// threadIdx.y, `share` threads take turns at the terms of the same columns, and then join their
// totals through shared memory; further ones go on to the next packs. A pack's columns are
// neighbours if it can be loaded whole. Otherwise neighbouring threads get neighbouring columns,
// which leaves the order of each sum as it is.
#include <bit>

#include "cuda/arithmetic.cuh"
#include "cuda/reduce/schedules.h"
#include "cuda/strided.cuh"

namespace psm::gpu {
namespace {

// Left to itself, the compiler saves registers for more blocks by issuing fewer loads at once.
constexpr int kResidentBlocks = 4;

struct ColumnLayout {
  int64_t packs, packs_across;
  unsigned tiles;
  int share_bits;
  bool stores_packs;
};

template <class Reducer, int N>
__device__ void join_threads(Vector<typename Reducer::Total, N>& totals, int turn, int share) {
  __shared__ Vector<typename Reducer::Total, N> shared[kReduceThreads];
  const int own = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll 1
  for (int half = share / 2; half > 0; half /= 2) {
    if (turn >= half && turn < 2 * half) shared[own] = totals;
    __syncthreads();
    if (turn >= half) continue;
    const auto other = shared[own + half * blockDim.x];
#pragma unroll
    for (int i = 0; i < N; ++i) totals.at[i] = Reducer::join(totals.at[i], other.at[i]);
  }
}

template <class Reducer, bool kLoadsPacks>
__global__ void __launch_bounds__(kReduceThreads, kLoadsPacks ? kResidentBlocks : 0)
    columns_kernel(const __grid_constant__ Reduction job, Reducer reducer, ColumnLayout layout) {
  using Term = typename Reducer::Term;
  using Pack = Vector<Term, kPackLength<Term>>;
  constexpr int N = kPackLength<Term>;
  const int share = 1 << layout.share_bits, turn = threadIdx.y & (share - 1);
  const int last = job.kept.count - 1;
  const unsigned part = blockIdx.x / layout.tiles, tile = blockIdx.x % layout.tiles;
  const int64_t team = (int64_t{tile} * blockDim.y + threadIdx.y) >> layout.share_bits;
  const int64_t pack = team * blockDim.x + threadIdx.x;
  const int64_t batch = last ? uint64_t(pack) / uint64_t(layout.packs_across) : 0;
  const int64_t first = (pack - batch * layout.packs_across) * (kLoadsPacks ? N : 1);
  const int64_t step = kLoadsPacks ? 1 : layout.packs_across;
  const int length = pack < layout.packs ? job.terms_in(part) : 0;
  int live = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) live += first + i * step < job.width();
  const Offsets offsets = offsets_of(job.kept, last, batch);
  const char* from = job.from + offsets.from + first * job.width_stride() +
                     (part * job.part_terms + turn) * job.term_stride;
  const int64_t stride = share * job.term_stride, column_stride = step * job.width_stride();
  const Term neutral = reducer.neutral();
  wait_for_earlier_kernels();

  Vector<typename Reducer::Total, N> totals;
#pragma unroll
  for (auto& total : totals.at) total = Reducer::identity();
#pragma unroll 1
  for (int term = turn; term < length; term += kReduceDepth * share) {
    Pack packs[kReduceDepth];
#pragma unroll
    for (Pack& pack : packs) {
#pragma unroll
      for (Term& term : pack.at) term = neutral;
    }
    if constexpr (kLoadsPacks) {
#pragma unroll
      for (int d = 0; d < kReduceDepth; ++d, from += stride) {
        if (term + d * share < length) packs[d] = *reinterpret_cast<const Pack*>(from);
      }
    } else {
#pragma unroll
      for (int d = 0; d < kReduceDepth; ++d, from += stride) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (term + d * share < length && i < live) {
            packs[d].at[i] = *reinterpret_cast<const Term*>(from + i * column_stride);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      auto batch = reducer.read(packs[0].at[i]);
#pragma unroll
      for (int d = 1; d < kReduceDepth; ++d) {
        batch = Reducer::join(batch, reducer.read(packs[d].at[i]));
      }
      totals.at[i] = Reducer::join(totals.at[i], batch);
    }
  }

  join_threads<Reducer>(totals, turn, share);
  if (turn > 0 || length == 0) return;
  char* to = job.to + offsets.to + first * job.kept[last].strides[kTo] + part * job.part_stride;
  reducer.dispatch_result([&]<class Result>(Result) {
    Vector<Result, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      results.at[i] = reducer.template finish<Result>(with_plain_nan(totals.at[i]));
    }
    if (kLoadsPacks && layout.stores_packs) {
      *reinterpret_cast<Vector<Result, N>*>(to) = results;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i, to += step * job.kept[last].strides[kTo]) {
      if (i < live) *reinterpret_cast<Result*>(to) = results.at[i];
    }
  });
}

// Whether the last axis of an array divides into aligned packs.
bool has_packs(const Reduction& job, const void* data, End end, int64_t other_stride, int length,
               psm_dtype dtype) {
  const int last = job.kept.count - 1, size = item_size(dtype);
  const uint64_t bits = address_bits(data) | stride_bits(job.kept, end, last) | other_stride;
  return job.width() % length == 0 && job.kept.inner().strides[end] == size &&
         bits % std::min(length * size, kVectorBytes) == 0;
}

}  // namespace

void reduce_columns(const StreamQueue& queue, const Reduction& job, Sharing sharing) {
  dispatch_combination(job.how, [&]<class Reducer>(Reducer reducer) {
    constexpr int N = kPackLength<typename Reducer::Term>;
    const unsigned lanes = sharing.lanes, share = sharing.share;
    const unsigned teams = kReduceThreads / (lanes * share);
    const int64_t across = divide_up(job.width(), N);
    const int64_t packs = position_count(job.kept, job.kept.count - 1) * across;
    const bool loads = has_packs(job, job.from, kFrom, job.term_stride, N, job.how.from);
    const ColumnLayout layout{packs, across, block_count(divide_up(packs, lanes * teams)),
                              std::countr_zero(share),
                              has_packs(job, job.to, kTo, job.part_stride, N, job.how.to)};
    launch(queue, loads ? columns_kernel<Reducer, true> : columns_kernel<Reducer, false>,
           {block_count(layout.tiles * job.parts), {lanes, share * teams}}, job, reducer, layout);
  });
}

}  // namespace psm::gpu
