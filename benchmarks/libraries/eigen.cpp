// Eigen's sparse product behind a C function. SCALAR is set by the compiler's command line.
#include <Eigen/Sparse>
#include <complex>
#include <cstdint>

struct Product {
  int64_t rows, columns, nnz, n, transposed, row_major, b_stride, c_stride, threads;
  const int32_t* indptr;
  const int32_t* indices;
  const SCALAR* values;
  const SCALAR* b;
  SCALAR* c;
};

namespace {

template <typename Dense, typename Sparse>
void multiply_as(const Sparse& a, const Product& p) {
  using Stride = Eigen::OuterStride<>;
  const Eigen::Map<const Dense, 0, Stride> b(p.b, a.cols(), p.n, Stride(p.b_stride));
  Eigen::Map<Dense, 0, Stride> c(p.c, a.rows(), p.n, Stride(p.c_stride));
  c.noalias() = a * b;
}

template <typename Sparse>
void multiply_by_layout(const Sparse& a, const Product& p) {
  using Eigen::Dynamic;
  if (p.n == 1) {
    multiply_as<Eigen::Matrix<SCALAR, Dynamic, 1>>(a, p);
  } else if (p.row_major) {
    multiply_as<Eigen::Matrix<SCALAR, Dynamic, Dynamic, Eigen::RowMajor>>(a, p);
  } else {
    multiply_as<Eigen::Matrix<SCALAR, Dynamic, Dynamic, Eigen::ColMajor>>(a, p);
  }
}

}  // namespace

extern "C" int version() {
  return EIGEN_WORLD_VERSION * 10000 + EIGEN_MAJOR_VERSION * 100 + EIGEN_MINOR_VERSION;
}

extern "C" void multiply(const Product* p) {
  Eigen::setNbThreads(static_cast<int>(p->threads));
  const Eigen::Map<const Eigen::SparseMatrix<SCALAR, Eigen::RowMajor>> a(
      p->rows, p->columns, p->nnz, p->indptr, p->indices, p->values);
  if (p->transposed) {
    multiply_by_layout(a.transpose(), *p);
  } else {
    multiply_by_layout(a, *p);
  }
}
