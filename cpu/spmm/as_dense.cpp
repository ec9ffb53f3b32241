// The schedule for nearly full matrices: their values are kept among zeros, for the dense engine.
//
// A zero would turn a NaN or an infinity in `b` into NaN where an absent entry ignores it. Such a
// value leaves no finite result in its column, so one row of the product shows whether there is
// any.
#include <atomic>
#include <cmath>

#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/plan.h"

namespace psm::cpu {
namespace {

// From here on, multiplying the zeros costs less than reading indices.
constexpr double kMinDensity = 0.7;
// Fewer rows do not repay packing `b`. Longer ones would be summed in too long a chain.
constexpr int64_t kMinRows = 64, kMaxColumns = 1 << 15;

void multiply_first_rows(const SparseOperand& a, const Product& job, int64_t rows) {
  const int64_t depth = a.structure.columns;
  matmul(dense_product({a.packed->data, depth, 1}, rows, depth, job));
}

bool has_finite_first_row(const Product& job) {
  return dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    bool finite = true;
    for (int64_t i = 0; i < job.n; ++i) {
      const auto x =
          cast<Complex<double>>(static_cast<T*>(job.out.data)[i * job.out.column_stride]);
      finite &= std::isfinite(x.real) && std::isfinite(x.imag);
    }
    return finite;
  });
}

template <class Body>
void for_each_row(const Structure& a, const Body& body) {
  parallel_ranges(a.rows, kGrainBytes / 4 / a.columns, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) body(row, a.major[row], a.major[row + 1]);
  });
}

}  // namespace

bool is_nearly_full(const Structure& a) {
  if (a.rows < kMinRows || a.columns == 0 || a.columns > kMaxColumns ||
      a.nnz < kMinDensity * a.rows * a.columns) {
    return false;
  }
  // Duplicates would need a place each; rising columns have none.
  const int32_t* columns = Csr(a).columns;
  std::atomic<bool> rises = true;
  for_each_row(a, [&](int64_t, int64_t begin, int64_t end) {
    if (std::adjacent_find(columns + begin, columns + end, std::greater_equal()) != columns + end) {
      rises = false;
    }
  });
  return rises;
}

Buffer spread_values(const SparseOperand& a, psm_dtype dtype) {
  const int64_t row_bytes = a.structure.columns * item_size(dtype);
  const Buffer matrix = allocate(a.structure.rows * row_bytes);
  const int32_t* columns = Csr(a.structure).columns;
  const char* values = static_cast<const char*>(a.values);
  dispatch_size(item_size(dtype), [&](auto size) {
    for_each_row(a.structure, [&](int64_t row, int64_t begin, int64_t end) {
      char* const to = matrix->as<char>() + row * row_bytes;
      memset(to, 0, row_bytes);
      for (int64_t e = begin; e < end; ++e) memcpy(to + columns[e] * size, values + e * size, size);
    });
  });
  return matrix;
}

bool multiply_as_dense(const SparseOperand& a, const Product& job) {
  if (equals(job.beta, 0)) {
    multiply_first_rows(a, job, a.structure.rows);
    return has_finite_first_row(job);
  }
  // The old `out` must survive, so the row is tried first.
  const Buffer row = allocate(job.n * item_size(job.dtype));
  Product trial = job;
  trial.out = {row->data, job.n, 1};
  trial.beta = kZero;
  multiply_first_rows(a, trial, 1);
  if (!has_finite_first_row(trial)) return false;
  multiply_first_rows(a, job, a.structure.rows);
  return true;
}

}  // namespace psm::cpu
