// Tiny matrices and dot products, straight from memory: the L1 cache provides the little reuse
// that there is. Neighbouring threads compute neighbouring results. With a short depth, a thread
// computes the same element of several members, which pays for finding it; with a long one, a team
// of lanes shares an element.
#include <bit>

#include "cuda/arithmetic.cuh"
#include "cuda/matmul/work.cuh"

namespace psm::gpu {
namespace {

constexpr int kThreads = 256;
// Results of one thread. With four terms of each in flight, they keep memory busy.
constexpr int kRun = 4;
// A thread with this many terms has so many bytes of each operand in flight.
constexpr int kLeastBatchedTerms = 16, kBatchBytes = 32;
// A lane of a team takes at least this many terms, which pays for the team's shuffles.
constexpr int kLeastLaneTerms = 8;
// So many float32 0.1s, added one after another, are off by 4e-6.
constexpr int kMostLaneTerms = 512;

// Up to this depth one thread adds all terms in order, as multiply_members() does.
constexpr int kMostMemberTerms = 32;

template <class T>
struct DirectWork {
  const T *a, *b;
  bool conjugate_a, conjugate_b;
  int team_bits;
  int64_t part_depth, parts;
  // The results of a thread are `spacing` positions apart, and so many elements in each operand.
  int64_t spacing;
  Position jump;
  Results<T> results;
  Walks walks;
};

// The second bound lets the compiler spend registers on a batch.
template <class T, int kCount, bool kBatches>
__global__ void __launch_bounds__(kThreads, kBatches ? 4 : 0)
    direct_kernel(const __grid_constant__ DirectWork<T> work) {
  using Acc = Accumulator<T>;
  const Walks& walks = work.walks;
  const int team = kCount > 1 ? 1 : 1 << work.team_bits, lane = threadIdx.x & (team - 1);
  const int64_t index = (int64_t{blockIdx.x} * kThreads + threadIdx.x) >> work.team_bits;
  // Threads past the end stay, for the shuffles, and repeat the last position.
  const int64_t part = work.parts > 1 ? min(index / work.spacing, work.parts - 1) : 0;
  const int64_t position = index - part * work.spacing;
  const Position first = walks.find(walks.batch, min(position, work.spacing - 1));
  const T *a[kCount], *b[kCount];
  bool exists[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    exists[i] = position < work.spacing && position + i * work.spacing < walks.batch.size;
    a[i] = work.a + first.in[kA] + (exists[i] ? i * work.jump.in[kA] : 0);
    b[i] = work.b + first.in[kB] + (exists[i] ? i * work.jump.in[kB] : 0);
  }

  Acc sums[kCount] = {};
  const auto add_term = [&](int i, T x, T y) {
    sums[i] = multiply_add(cast<Acc>(work.conjugate_a ? conjugate(x) : x),
                           cast<Acc>(work.conjugate_b ? conjugate(y) : y), sums[i]);
  };
  const auto add = [&](int64_t in_a, int64_t in_b) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) add_term(i, a[i][in_a], b[i][in_b]);
  };
  const int64_t begin = part * work.part_depth;
  const int terms = min(work.part_depth, walks.depth.size - begin);
  wait_for_earlier_kernels();
  if (walks.depth.count == 0) {
    const Position& strides = walks.depth.outer_strides;
    int k = lane;
    if constexpr (kBatches) {
      static_assert(kCount == 1);
      constexpr int kBatch = std::max<int>(kBatchBytes / sizeof(T), 4);
      const T *x = a[0] + (begin + k) * strides.in[kA], *y = b[0] + (begin + k) * strides.in[kB];
      const int64_t x_step = team * strides.in[kA], y_step = team * strides.in[kB];
#pragma unroll 1
      for (; k + (kBatch - 1) * team < terms; k += kBatch * team) {
        T xs[kBatch], ys[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i, x += x_step, y += y_step) xs[i] = *x, ys[i] = *y;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) add_term(0, xs[i], ys[i]);
      }
    }
#pragma unroll 4
    for (; k < terms; k += team) {
      add((begin + k) * strides.in[kA], (begin + k) * strides.in[kB]);
    }
  } else {
#pragma unroll 1
    for (int k = lane; k < terms; k += team) {
      const Position term = walks.find(walks.depth, begin + k);
      add(term.in[kA], term.in[kB]);
    }
  }

  for (int mask = team / 2; mask > 0; mask /= 2) sums[0] = sums[0] + shuffle_xor(sums[0], mask);
  const int64_t target = part * work.results.part_stride + first.in[kOut];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (exists[i] && lane == 0) work.results.store(target + i * work.jump.in[kOut], sums[i]);
  }
}

// Lanes share a result if there are few, or if the larger operand runs along the depth.
int team_size(const Contraction& job) {
  const Operand larger = job.rows.size >= job.columns.size ? kA : kB;
  const uint64_t step = job.depth.step(larger);
  const bool is_closest = step < job.side(larger).step(larger) && step < job.batch.step(larger);
  const bool are_few = job.batch.size * job.rows.size * job.columns.size <= kWarp;
  if (job.depth.size <= kMostMemberTerms || !(is_closest || are_few)) return 1;
  return std::bit_floor<unsigned>(std::min<int64_t>(job.depth.size / kLeastLaneTerms, kWarp));
}

}  // namespace

void multiply_directly(StreamQueue& queue, const Contraction& given) {
  const int64_t depth = given.depth.size,
                size = given.batch.size * given.rows.size * given.columns.size;
  if (depth <= kMostMemberTerms && suits_members(given)) return multiply_members(queue, given);
  const int team = team_size(given);
  const int64_t resident = resident_threads(queue.hardware);
  const int64_t to_fill = std::min(resident / (size * team), depth / (team * kLeastLaneTerms * 4));
  const Split split =
      split_depth(given, std::max(to_fill, divide_up(depth, team * kMostLaneTerms)), team);
  const Destination destination(queue, given, split.parts);
  const Contraction job = as_dot_products(destination.job());

  const Axis& outer = job.batch.axes[0];
  const bool batches = job.depth.count == 1 && split.depth >= team * kLeastBatchedTerms;
  const bool in_runs = !batches && team == 1 &&
                       (outer.length >= 4 * kRun || outer.length % kRun == 0) &&
                       size * split.parts >= resident;
  const int64_t skipped = divide_up(outer.length, in_runs ? kRun : 1);
  const int64_t spacing = size / outer.length * skipped;
  const unsigned blocks = divide_up(split.parts * spacing * team, kThreads);
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    const DirectWork<T> work{
        static_cast<const T*>(job.data[kA]),
        static_cast<const T*>(job.data[kB]),
        job.conjugate[kA],
        job.conjugate[kB],
        std::countr_zero<unsigned>(team),
        split.depth,
        split.parts,
        spacing,
        {skipped * outer.strides[kA], skipped * outer.strides[kB], skipped * outer.strides[kOut]},
        {job, split.parts},
        Walks(job)};
    const auto kernel = batches   ? direct_kernel<T, 1, true>
                        : in_runs ? direct_kernel<T, kRun, false>
                                  : direct_kernel<T, 1, false>;
    launch(queue, kernel, {blocks, kThreads}, work);
  });
  destination.finish();
}

}  // namespace psm::gpu
