// Reduces along the axis that is closest in memory.
//
// The `share` threads of threadIdx.x take one part of one row; threadIdx.y picks the row. They read
// it a pack each, side by side, then join their totals by shuffles and through shared memory.
// Where the strides allow packs to be loaded whole, a pack holds neighbouring terms, even if the
// address does not: the order of a sum must not depend on that. Otherwise neighbouring threads read
// neighbouring terms.
#include "cuda/arithmetic.cuh"
#include "cuda/reduce/schedules.h"
#include "cuda/strided.cuh"

namespace psm::gpu {
namespace {

struct RowLayout {
  int64_t rows;
  bool has_packs;
};

template <class Reducer>
__device__ auto join_threads(typename Reducer::Total total) {
  __shared__ typename Reducer::Total of_warp[kReduceThreads / kWarp];
#pragma unroll 1
  for (int mask = 1; mask < min(blockDim.x, kWarp); mask *= 2) {
    total = Reducer::join(total, shuffle_xor(total, mask));
  }
  if (blockDim.x <= kWarp) return total;
  const int warp = (threadIdx.y * blockDim.x + threadIdx.x) / kWarp;
  if (threadIdx.x % kWarp == 0) of_warp[warp] = total;
  __syncthreads();
  if (threadIdx.x > 0) return total;
#pragma unroll 1
  for (int i = 1; i < blockDim.x / kWarp; ++i) total = Reducer::join(total, of_warp[warp + i]);
  return total;
}

template <class Reducer, bool kLoadsPacks>
__global__ void __launch_bounds__(kReduceThreads)
    rows_kernel(const __grid_constant__ Reduction job, Reducer reducer, RowLayout layout) {
  using Term = typename Reducer::Term;
  using Pack = Vector<Term, kPackLength<Term>>;
  constexpr int N = kPackLength<Term>;
  const unsigned parts = job.parts, part = blockIdx.x % parts;
  const int64_t row = int64_t{blockIdx.x / parts} * blockDim.y + threadIdx.y;
  const int length = row < layout.rows ? job.terms_in(part) : 0, share = blockDim.x;
  const Offsets offsets = offsets_of(job.kept, job.kept.count, row);
  const char* from = job.from + offsets.from + part * job.part_terms * job.term_stride;
  const bool has_packs = kLoadsPacks || layout.has_packs;
  const int step = has_packs ? 1 : share;
  const Term neutral = reducer.neutral();
  wait_for_earlier_kernels();

  auto total = Reducer::identity();
  const auto add = [&](const Pack(&packs)[kReduceDepth]) {
    auto batch = reducer.read(packs[0].at[0]);
#pragma unroll
    for (int i = 1; i < kReduceDepth * N; ++i) {
      batch = Reducer::join(batch, reducer.read(packs[i / N].at[i % N]));
    }
    total = Reducer::join(total, batch);
  };
  int first = threadIdx.x * (has_packs ? N : 1);
#pragma unroll 1
  for (; kLoadsPacks && first + (kReduceDepth - 1) * N * share + N <= length;
       first += kReduceDepth * N * share) {
    Pack packs[kReduceDepth];
#pragma unroll
    for (int d = 0; d < kReduceDepth; ++d) {
      packs[d] = reinterpret_cast<const Pack*>(from + first * sizeof(Term))[d * share];
    }
    add(packs);
  }
#pragma unroll 1
  for (; first < length; first += kReduceDepth * N * share) {
    Pack packs[kReduceDepth];
#pragma unroll
    for (Pack& pack : packs) {
#pragma unroll
      for (Term& term : pack.at) term = neutral;
    }
#pragma unroll
    for (int d = 0; d < kReduceDepth; ++d) {
      const int start = first + d * N * share;
      const char* term = from + start * (kLoadsPacks ? sizeof(Term) : job.term_stride);
      if (kLoadsPacks && start + N <= length) {
        packs[d] = *reinterpret_cast<const Pack*>(term);
      } else if (start < length) {
#pragma unroll
        for (int i = 0; i < N; ++i, term += kLoadsPacks ? sizeof(Term) : step * job.term_stride) {
          if (start + i * step < length) packs[d].at[i] = *reinterpret_cast<const Term*>(term);
        }
      }
    }
    add(packs);
  }

  total = join_threads<Reducer>(total);
  if (threadIdx.x > 0 || length == 0) return;
  reducer.dispatch_result([&]<class Result>(Result) {
    *reinterpret_cast<Result*>(job.to + offsets.to + part * job.part_stride) =
        reducer.template finish<Result>(with_plain_nan(total));
  });
}

}  // namespace

void reduce_rows(const StreamQueue& queue, const Reduction& job, Sharing sharing) {
  dispatch_combination(job.how, [&]<class Reducer>(Reducer reducer) {
    using Term = typename Reducer::Term;
    constexpr int kPackBytes = kPackLength<Term> * sizeof(Term);
    const int64_t rows = job.kept.size;
    const uint64_t strides = rows > 1 ? stride_bits(job.kept, kFrom, job.kept.count) : 0;
    const RowLayout layout{rows, job.term_stride == sizeof(Term) && strides % kPackBytes == 0};
    const bool loads_packs = layout.has_packs && address_bits(job.from) % kPackBytes == 0;
    const unsigned share = sharing.share, teams = kReduceThreads / share;
    launch(queue, loads_packs ? rows_kernel<Reducer, true> : rows_kernel<Reducer, false>,
           {block_count(divide_up(rows, teams) * job.parts), {share, teams}}, job, reducer, layout);
  });
}

}  // namespace psm::gpu
