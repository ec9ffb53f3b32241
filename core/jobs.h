// Plain descriptions of checked work, which core/ hands to a device.
#pragma once

#include "core/dtype.h"

namespace psm {

// Contiguous, aligned, native integers.
struct Indices {
  const void* data;
  bool wide;  // int64_t if set, else int32_t.

  PSM_INLINE int64_t operator[](int64_t i) const {
    return wide ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }
};

// Where a sparse matrix's entries are. `major` and `minor` are as in psm_sparse.
struct Structure {
  psm_format format;
  int64_t rows, columns, nnz;
  Indices major, minor;

  PSM_INLINE int64_t major_extent() const { return format == PSM_CSC ? columns : rows; }
  PSM_INLINE int64_t minor_extent() const { return format == PSM_CSC ? rows : columns; }
};

// The first position in each index array that breaks its rule, or -1. An index lies in
// [0, extent). An offset is at least the one before it; the first is 0 and the last is nnz.
struct Faults {
  int64_t major = -1, minor = -1;
};

// A native 2-D array, aligned to alignment_of(dtype). Strides count elements and may be negative,
// or zero in an input.
struct Dense {
  void* data;
  int64_t row_stride, column_stride;

  Dense from_column(int64_t column, psm_dtype dtype) const {
    return {static_cast<char*>(data) + column * column_stride * item_size(dtype), row_stride,
            column_stride};
  }
};

// Turns "max" and "min" into the maximum of a key, so that one kernel serves both.
// Floats: the key is the product, negated for "min"; NaN wins.
// Integers: the key is (product << shift) ^ flip, compared as signed. The shift wraps narrow types
// in their own width; the flip reverses the order for "min", and makes it unsigned where needed.
struct Ordering {
  bool reversed;
  int shift;
  uint64_t flip;
};

// out = alpha * reduce(a, b) + beta * out, for a kernel type, with rows and n above zero.
// `out` overlaps no input. A row without entries reduces to 0. Multiplying by an alpha or beta of
// 1 is skipped, since complex infinities would not survive it; a beta of 0 does not read `out`.
struct Product {
  psm_dtype dtype;
  int64_t n;
  Dense b, out;
  psm_reduce reduce;
  Ordering ordering;
  psm_scalar alpha, beta;
};

PSM_INLINE bool equals(const psm_scalar& scalar, int value) {
  return scalar.is_integer ? scalar.integer == value : scalar.real == value && scalar.imag == 0;
}

template <class T>
PSM_INLINE Accumulator<T> accumulator_value(const psm_scalar& scalar) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Accumulator<T>>(scalar.integer);
  } else {
    return cast<Accumulator<T>>(Complex<double>{scalar.real, scalar.imag});
  }
}

// out[entry] = sum(x[row] * y[column]), for a kernel type, with nnz above zero; n may be zero.
// `out` is contiguous and overlaps no input.
struct Sampling {
  psm_dtype dtype;
  int64_t n;
  Dense x, y;
  void* out;
};

// One side of a Conversion. It may have any alignment; strides count bytes.
struct Strided {
  char* data;
  psm_dtype dtype;
  bool byte_swapped;
  int64_t strides[PSM_MAX_AXES];
};

// to = cast(from), element by element. The two do not overlap. There is at least one axis and one
// element; axes are merged where possible, and sorted so that the last is `to`'s closest.
struct Conversion {
  int ndim;
  int64_t shape[PSM_MAX_AXES];
  Strided from, to;
  bool conjugate;
};

}  // namespace psm
