// A split depth: scratch for each part's sums, and the kernel that adds them in a fixed order.
// threadIdx.x runs over neighbouring results, and threadIdx.y over their parts.
#include <bit>

#include "cuda/matmul/work.cuh"

namespace psm::gpu {
namespace {

constexpr int kThreads = 256;
// Parts of one thread, whose loads are then all in flight at once.
constexpr int kThreadParts = 8;

// There may be too many parts for a float32 sum.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, Accumulator<T>,
                                 std::conditional_t<is_complex<T>, Complex<double>, double>>;

template <class T>
__global__ void merge_kernel(const Accumulator<T>* partials, int parts, Results<T> results,
                             const __grid_constant__ Walks walks) {
  __shared__ Total<T> totals[kThreads];
  const int64_t size = walks.batch.size, position = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t target = walks.find(walks.batch, position).in[kOut];
  Total<T> total{};
  wait_for_earlier_kernels();
  if (position < size) {
#pragma unroll 1
    for (int first = threadIdx.y; first < parts; first += kThreadParts * blockDim.y) {
      Accumulator<T> sums[kThreadParts];
#pragma unroll
      for (int i = 0, part = first; i < kThreadParts; ++i, part += blockDim.y) {
        sums[i] = part < parts ? partials[part * size + position] : Accumulator<T>{};
      }
#pragma unroll
      for (int i = 1; i < kThreadParts; ++i) sums[0] = sums[0] + sums[i];
      total = total + cast<Total<T>>(sums[0]);
    }
  }
  Total<T>* own = totals + threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) *own = total;
    __syncthreads();
    if (threadIdx.y < half) total = total + own[half * blockDim.x];
  }
  if (position < size && threadIdx.y == 0) results.store(target, cast<Accumulator<T>>(total));
}

}  // namespace

Split split_depth(const Contraction& job, int64_t parts, int64_t step) {
  constexpr int64_t kMostTerms = 1 << 30;  // Kernels count them in 32 bits.
  const int64_t size = std::max<int64_t>(job.depth.size, 1);
  const int64_t depth = divide_up(divide_up(size, std::max<int64_t>(parts, 1)), step) * step;
  return {divide_up(size, std::min(depth, kMostTerms)), std::min(depth, kMostTerms)};
}

Destination::Destination(StreamQueue& queue, const Contraction& job, int64_t parts)
    : queue_(queue), job_(job), parts_(parts) {
  if (parts == 1) return;
  Contraction& partial = partial_.emplace(job);
  int64_t size = 1;
  for (AxisGroup* group : {&partial.columns, &partial.rows, &partial.batch}) {
    size = group->pack(kOut, size);
  }
  scratch_ = dispatch_kernel_type(
      job.dtype, [&]<class T>(T) { return queue.allocate_for<Accumulator<T>>(parts * size); });
  partial.data[kOut] = scratch_->data;
  partial.alpha = kOne, partial.beta = kZero;
}

void Destination::finish() const {
  if (!scratch_) return;
  const Contraction job = as_dot_products(job_);
  const unsigned sharers =
      std::bit_ceil<unsigned>(std::min<int64_t>(divide_up(parts_, kThreadParts), kThreads));
  const unsigned width = kThreads / sharers, blocks = divide_up(job.batch.size, width);
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    launch(queue_, merge_kernel<T>, {blocks, {width, sharers}}, scratch_->as<Accumulator<T>>(),
           static_cast<int>(parts_), Results<T>(job, 1), Walks(job));
  });
}

}  // namespace psm::gpu
