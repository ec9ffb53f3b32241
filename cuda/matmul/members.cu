// A batch of tiny matrices without gaps. A block copies a run of members to shared memory as plain
// vectors, so that all its reads are in flight at once. Each thread then keeps to one element of
// the result, and computes it for several members at a time.
#include "cuda/arithmetic.cuh"
#include "cuda/matmul/work.cuh"

namespace psm::gpu {
namespace {

// A block has more threads than the least only if a member has more results.
constexpr int kLeastThreads = 256, kMostThreads = 512;
constexpr int kRun = 4;  // Members that share the loop over the depth.
// Of both inputs. Eight blocks then fit on a multiprocessor, and some are always reading.
constexpr int kBlockBytes = 16 << 10;
// For members so large that a block would have too few for its runs.
constexpr int kMostBlockBytes = 40 << 10;

// Strides count elements.
template <class T>
struct Members {
  Members(const Contraction& job, Operand x)
      : data(static_cast<const T*>(job.data[x])),
        size(job.side(x).size * job.depth.size),
        side_stride(job.side(x).inner().strides[x]),
        term_stride(job.depth.inner().strides[x]),
        conjugates(job.conjugate[x]) {}

  __device__ void copy(int64_t first, int count, T* to) const {
    constexpr int N = kVectorLength<T>;
    const T* from = data + first * size;
    const bool is_aligned = reinterpret_cast<uintptr_t>(data) % kVectorBytes == 0;
    const int whole = is_aligned ? count * size / N * N : 0;
    for (int i = threadIdx.x * N; i < whole; i += blockDim.x * N) {
      start_copy(reinterpret_cast<uint4*>(to + i), from + i);
    }
    for (int i = whole + threadIdx.x; i < count * size; i += blockDim.x) {
      if constexpr (is_16_bit_float<T>) {  // Too small for an asynchronous copy.
        to[i] = from[i];
      } else {
        start_copy(to + i, from + i);
      }
    }
  }

  __device__ Accumulator<T> widened(T x) const {
    return cast<Accumulator<T>>(conjugates ? conjugate(x) : x);
  }

  const T* data;
  int size, side_stride, term_stride;
  bool conjugates;
};

template <class T>
struct MemberWork {
  Members<T> a, b;
  int64_t batch;
  int rows, depth, columns, block_members;
  int64_t member_stride, row_stride, column_stride;
  Results<T> results;
};

// Reading shared memory is what takes the time, so terms of `a` are read N at once.
template <int N, class T>
__device__ void add_terms(const MemberWork<T>& work, const T* (&left)[kRun],
                          const T* (&right)[kRun], Accumulator<T> (&sums)[kRun]) {
#pragma unroll 1
  for (int k = 0; k < work.depth; k += N) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const auto terms = *reinterpret_cast<const Vector<T, N>*>(left[i] + k * work.a.term_stride);
#pragma unroll
      for (int j = 0; j < N; ++j) {
        sums[i] = multiply_add(work.a.widened(terms.at[j]),
                               work.b.widened(right[i][(k + j) * work.b.term_stride]), sums[i]);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) member_kernel(const MemberWork<T> work) {
  extern __shared__ uint4 memory[];
  T* const a = reinterpret_cast<T*>(memory);
  T* const b = a + work.block_members * work.a.size;
  const int64_t first = int64_t{blockIdx.x} * work.block_members;
  const int count = min(int64_t{work.block_members}, work.batch - first);
  wait_for_earlier_kernels();
  work.a.copy(first, count, a);
  work.b.copy(first, count, b);
  end_stage();

  const unsigned size = work.rows * work.columns, team = threadIdx.x / size;
  const unsigned teams = min(blockDim.x / size, divide_up<unsigned>(work.block_members, kRun));
  const unsigned row = threadIdx.x % size / work.columns, column = threadIdx.x % work.columns;
  const int64_t target =
      first * work.member_stride + row * work.row_stride + column * work.column_stride;
  await_stage<0>();
  if (team >= teams) return;
  for (int member = team; member < count; member += kRun * teams) {
    const T *left[kRun], *right[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int own = min(member + i * teams, count - 1);
      left[i] = a + own * work.a.size + row * work.a.side_stride;
      right[i] = b + own * work.b.size + column * work.b.side_stride;
    }
    Accumulator<T> sums[kRun] = {};
    if (work.a.term_stride == 1 && work.depth % kVectorLength<T> == 0) {
      add_terms<kVectorLength<T>>(work, left, right, sums);
    } else {
      add_terms<1>(work, left, right, sums);
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int own = member + i * teams;
      if (own < count) work.results.store(target + own * work.member_stride, sums[i]);
    }
  }
}

// A multiple of every vector's length, so that each block starts on a vector.
int block_members(const Contraction& job) {
  const int64_t terms = (job.rows.size + job.columns.size) * job.depth.size;
  const int grain = kVectorBytes / item_size(job.dtype);
  const int64_t grain_bytes = terms * kVectorBytes;
  return (2 * grain_bytes > kBlockBytes ? kMostBlockBytes : kBlockBytes) / grain_bytes * grain;
}

bool is_one_block(const Contraction& job, Operand x) {
  const AxisGroup* groups[] = {&job.depth, &job.side(x), &job.batch};
  if (!job.runs_along_depth(x)) std::swap(groups[0], groups[1]);
  int64_t stride = 1;
  for (const AxisGroup* group : groups) {
    if (group->count > 1 || (group->size > 1 && group->inner().strides[x] != stride)) return false;
    stride *= group->size;
  }
  return true;
}

}  // namespace

bool suits_members(const Contraction& job) {
  return job.depth.size > 0 && job.rows.size * job.columns.size <= kMostThreads &&
         block_members(job) > 0 && is_one_block(job, kA) && is_one_block(job, kB);
}

void multiply_members(StreamQueue& queue, const Contraction& job) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    const MemberWork<T> work{{job, kA},
                             {job, kB},
                             job.batch.size,
                             static_cast<int>(job.rows.size),
                             static_cast<int>(job.depth.size),
                             static_cast<int>(job.columns.size),
                             block_members(job),
                             job.batch.inner().strides[kOut],
                             job.rows.inner().strides[kOut],
                             job.columns.inner().strides[kOut],
                             {job, 1}};
    const unsigned blocks = divide_up(work.batch, work.block_members);
    const int bytes = work.block_members * (work.a.size + work.b.size) * sizeof(T);
    const unsigned threads =
        std::max<int>(round_up(work.rows * work.columns, kWarp), kLeastThreads);
    launch(queue, member_kernel<T>, {blocks, threads, bytes}, work);
  });
}

}  // namespace psm::gpu
