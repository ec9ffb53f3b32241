// A dense enough matrix times a wide `b`: spreads the entries over zeros in scratch, and leaves the
// product to the tensor cores. Nothing is kept, so the matrix takes no more memory than before.
//
// The zeros would turn a NaN or an infinity in `b` into NaN where an absent entry ignores it. Such
// a value leaves no finite result in its column, so a look at a few rows finds the columns to redo.
#include "cuda/arithmetic.cuh"
#include "cuda/copy.h"
#include "cuda/launch.cuh"
#include "cuda/matmul/schedules.h"
#include "cuda/spmm/kernels.h"

namespace psm::gpu {
namespace {

// Times on an H100, in picoseconds. Only their ratios matter.
constexpr double kSparseTimePerByte = 0.035;  // Of `b`, as sums, that an entry multiplies.
constexpr double kSpreadTimePerByte = 0.35;
constexpr double kLaunchTime = 8e6;  // Of the three kernels more.
// The dense product must promise to be this much faster, since edges may slow it.
constexpr double kLeastGain = 1.2;
// The scratch may be this many times the bytes of the entries.
constexpr double kMostScratch = 3;

// Entries that one thread spreads, and rows of the result that one thread answers for.
constexpr int kThreadEntries = 8, kThreadRows = 16;

// Of one multiplication. Where tensor cores cannot take a float, it is about half as fast.
double dense_time(const Abilities& gpu, psm_dtype dtype) {
  if (item_size(dtype) == 2) return gpu.has_warpgroups ? 0.003 : 0.012;
  if (kind_of(dtype) == Kind::integer) return dtype == PSM_INT32 ? 0.055 : 0.14;
  return (kind_of(dtype) == Kind::complex ? 0.15 : 0.038) * (gpu.has_fast_doubles ? 1 : 1.5);
}

template <class T>
void spread(const StreamQueue& queue, const SparseOperand& a, T* to, int64_t stride) {
  const auto* offsets = static_cast<const int64_t*>(a.structure.major.data);
  const auto* columns = static_cast<const int32_t*>(a.structure.minor.data);
  const auto* values = static_cast<const T*>(a.values);
  const int64_t rows = a.structure.rows;
  const int64_t team = divide_up(a.structure.nnz, rows * kWarp * kThreadEntries) * kWarp;
  for_each(queue, rows * team, [=] __device__(int64_t thread) {
    const int64_t row = thread / team, end = offsets[row + 1];
    for (int64_t slot = offsets[row] + thread % team; slot < end; slot += team) {
      to[row * stride + columns[slot]] = values[slot];
    }
  });
}

template <class A>
__device__ bool is_finite(A x) {
  if constexpr (is_complex<A>) {
    return isfinite(x.real) && isfinite(x.imag);
  } else {
    return isfinite(x);
  }
}

template <class T>
void redo_columns(const StreamQueue& queue, const SparseOperand& a, const Product& job) {
  using Acc = Accumulator<T>;
  using Wide = std::conditional_t<is_complex<T>, Complex<double>, double>;  // For one long chain.
  const auto* offsets = static_cast<const int64_t*>(a.structure.major.data);
  const auto* columns = static_cast<const int32_t*>(a.structure.minor.data);
  const auto* values = static_cast<const T*>(a.values);
  const int64_t rows = a.structure.rows, n = job.n;
  const Dense b = job.b, out = job.out;
  const Scaling<T> scaling(job.alpha, job.beta);
  for_each(queue, divide_up(rows, kThreadRows) * n, [=] __device__(int64_t thread) {
    const int64_t top = thread / n * kThreadRows, column = thread % n;
    const T* terms = static_cast<const T*>(b.data) + column * b.column_stride;
    T* results = static_cast<T*>(out.data) + column * out.column_stride;
    if (is_finite(cast<Acc>(results[top * out.row_stride]))) return;
    for (int64_t row = top; row < min(top + kThreadRows, rows); ++row) {
      Wide sum{};
      for (int64_t slot = offsets[row]; slot < offsets[row + 1]; ++slot) {
        sum = multiply_add(cast<Wide>(values[slot]),
                           cast<Wide>(terms[columns[slot] * b.row_stride]), sum);
      }
      results[row * out.row_stride] = scaling(cast<Acc>(sum), T{});
    }
  });
}

}  // namespace

bool prefers_dense(const Device& device, const SparseOperand& a, const Product& job) {
  // Redoing a column needs the old `out`, and duplicates need a place each.
  if (job.reduce != PSM_SUM || !equals(job.beta, 0) || !plan_of(a).is_sorted) return false;
  const int size = item_size(job.dtype);
  const double nnz = a.structure.nnz, area = 1.0 * a.structure.rows * a.structure.columns;
  const double entry_bytes = nnz * (sizeof(int32_t) + size);
  if (area * size > kMostScratch * entry_bytes) return false;
  const double width = round_up(job.n * size, kLineBytes) / size;
  const double dense = area * width * dense_time(abilities(device), job.dtype) +
                       (entry_bytes + 2 * area * size) * kSpreadTimePerByte + kLaunchTime;
  return kLeastGain * dense < nnz * job.n * std::max(size, 4) * kSparseTimePerByte;
}

void multiply_as_dense(StreamQueue& queue, const SparseOperand& a, const Product& job) {
  const int64_t rows = a.structure.rows, depth = a.structure.columns, size = item_size(job.dtype);
  const int64_t stride = round_up(depth * size, kVectorBytes) / size;
  const Buffer matrix = queue.allocate_filled(rows * stride * size, 0);
  dispatch_item(size, [&]<class T>(T) { spread(queue, a, matrix->as<T>(), stride); });

  queue.matmul(dense_product({matrix->data, stride, 1}, rows, depth, job));
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) redo_columns<T>(queue, a, job);
  });
}

}  // namespace psm::gpu
