// A wide result with a few terms to each element, which takes longer to write than to compute. A
// thread keeps a whole column of `b` in registers and goes down some rows of `a`, which its block
// shares. So each store of a warp covers neighbours, however the rows of `out` are aligned.
#include "cuda/matmul/work.cuh"

namespace psm::gpu {
namespace {

constexpr int kThreads = 256, kRows = 32;
// Of a column of `b`. Beyond this, tensor cores gain more than their stores lose.
constexpr int kMostVectors = 6;
// With fewer, the threads past the last column would be too large a share.
constexpr int64_t kLeastColumns = 3 * kThreads;

template <class T>
struct ShallowWork {
  const T *a, *b;
  bool conjugate_a, conjugate_b;
  int64_t term_strides[2];
  uint32_t down, across;
  Results<T> results;
  Walks walks;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    shallow_kernel(const __grid_constant__ ShallowWork<T> work) {
  using Acc = Accumulator<T>;
  constexpr int N = kVectorLength<Acc>;
  __shared__ Vector<Acc, N> a[kRows][kMostVectors];
  __shared__ int64_t row_offsets[kRows];
  const Walks& walks = work.walks;
  const int depth = walks.depth.size;
  const uint32_t band = blockIdx.x / work.across;
  const int64_t top = int64_t{band % work.down} * kRows;
  const int64_t column = int64_t{blockIdx.x % work.across} * kThreads + threadIdx.x;
  const int height = min(walks.rows.size - top, int64_t{kRows});
  const Position member = walks.find(walks.batch, band / work.down);
  const Position own = walks.find(walks.columns, min(column, walks.columns.size - 1));
  // Both operands are padded with zeros to whole vectors.
  const auto load = [&](const T* line, Operand x, bool conjugates, int vector) {
    Vector<T, N> given{};
#pragma unroll
    for (int i = 0, k = vector * N; i < N; ++i, ++k) {
      if (k < depth) given.at[i] = line[k * work.term_strides[x]];
    }
    Vector<Acc, N> terms;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      terms.at[i] = cast<Acc>(conjugates ? conjugate(given.at[i]) : given.at[i]);
    }
    return terms;
  };
  wait_for_earlier_kernels();

  Vector<Acc, N> b[kMostVectors];
#pragma unroll
  for (int v = 0; v < kMostVectors; ++v) {
    if (v * N < depth) b[v] = load(work.b + member.in[kB] + own.in[kB], kB, work.conjugate_b, v);
  }
  static_assert(kRows * kMostVectors <= kThreads, "a thread loads one vector of `a`");
  if (const int row = threadIdx.x / kMostVectors, v = threadIdx.x % kMostVectors; row < height) {
    const Position line = walks.find(walks.rows, top + row);
    a[row][v] = load(work.a + member.in[kA] + line.in[kA], kA, work.conjugate_a, v);
    if (v == 0) row_offsets[row] = member.in[kOut] + line.in[kOut];
  }
  __syncthreads();
  if (column >= walks.columns.size) return;

#pragma unroll 2
  for (int row = 0; row < height; ++row) {
    Acc sum{};
#pragma unroll
    for (int v = 0; v < kMostVectors; ++v) {
      if (v * N >= depth) break;
      const Vector<Acc, N> terms = a[row][v];
#pragma unroll
      for (int i = 0; i < N; ++i) sum = multiply_add(terms.at[i], b[v].at[i], sum);
    }
    work.results.store(row_offsets[row] + own.in[kOut], sum);
  }
}

}  // namespace

bool is_shallow(const Contraction& job) {
  // Tensor cores are so much faster in 16 bits that those count as 64.
  const int size = item_size(job.dtype) == 2 ? 8 : item_size(job.dtype);
  return job.depth.count == 1 && job.depth.size > 0 &&
         job.depth.size * size <= kMostVectors * kVectorBytes && job.rows.size > 1 &&
         job.columns.size >= kLeastColumns;
}

void multiply_shallow(StreamQueue& queue, const Contraction& job) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    const ShallowWork<T> work{static_cast<const T*>(job.data[kA]),
                              static_cast<const T*>(job.data[kB]),
                              job.conjugate[kA],
                              job.conjugate[kB],
                              {job.depth.inner().strides[kA], job.depth.inner().strides[kB]},
                              static_cast<uint32_t>(divide_up(job.rows.size, kRows)),
                              static_cast<uint32_t>(divide_up(job.columns.size, kThreads)),
                              {job, 1},
                              Walks(job)};
    const unsigned blocks = job.batch.size * work.down * work.across;
    launch(queue, shallow_kernel<T>, {blocks, kThreads}, work);
  });
}

}  // namespace psm::gpu
