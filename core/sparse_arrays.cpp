#include "core/sparse_arrays.h"

#include "core/error.h"
#include "core/matrix.h"
#include "core/operands.h"

namespace psm {
namespace {

const char* major_name(const psm_sparse& a) { return a.format == PSM_COO ? "rows" : "indptr"; }
const char* minor_name(const psm_sparse& a) { return a.format == PSM_COO ? "columns" : "indices"; }

int64_t checked_length(const psm_array* x, const char* name) {
  if (checked(x, name).ndim != 1) {
    fail(PSM_VALUE_ERROR, name, " must have one axis, but has shape ", shape_text(*x));
  }
  return x->shape[0];
}

[[noreturn]] void refuse_index(Queue& queue, const psm_array& x, int64_t position, const char* axis,
                               int64_t extent) {
  fail(PSM_INDEX_ERROR, "the ", axis, " index ", element_text(queue, x, position), " of entry ",
       position, " is out of range for a sparse matrix with ", extent, " ", axis, "s");
}

[[noreturn]] void refuse_offset(Queue& queue, const psm_array& x, int64_t position, int64_t nnz) {
  const std::string found = text("indptr[", position, "] is ", element_text(queue, x, position));
  if (position == 0 && x.shape[0] > 1) fail(PSM_VALUE_ERROR, found, ", but must be 0");
  fail(PSM_VALUE_ERROR, found,
       position ? text(" after ", element_text(queue, x, position - 1)) : "",
       ", but indptr must rise from 0 to the number of entries, ", nnz, ", and never fall");
}

}  // namespace

int64_t checked_index_length(const psm_array* x, const char* name) {
  const int64_t length = checked_length(x, name);
  // An empty list arrives as float64.
  if (length > 0 && kind_of(x->dtype) != Kind::integer) {
    fail(PSM_TYPE_ERROR, name, " must be integers, but is ", name_of(x->dtype));
  }
  return length;
}

Array usable_indices(Queue& queue, const psm_array& x, const char* name) {
  accept_input(queue, x, name);
  const bool narrow = x.dtype == PSM_INT32 || item_size(x.dtype) < 4;
  return usable_vector(queue, x, narrow ? PSM_INT32 : PSM_INT64);
}

std::string element_text(Queue& queue, const psm_array& x, int64_t position) {
  int64_t value;
  psm_array element = x;
  element.data = static_cast<char*>(x.data) + position * x.strides[0];
  element.shape[0] = 1;
  copy(queue, element, vector_view(&value, 1, PSM_INT64, PSM_CPU));
  return x.dtype == PSM_UINT64 ? text(static_cast<uint64_t>(value)) : text(value);
}

SparseShape checked_shape(const psm_sparse* a) {
  if (!a) fail(PSM_VALUE_ERROR, "a is NULL");
  if (a->matrix) return a->matrix->shape();
  if (a->rows < 0 || a->columns < 0 || a->rows > INT32_MAX || a->columns > INT32_MAX) {
    fail(PSM_VALUE_ERROR, "the sparse shape is (", a->rows, ", ", a->columns,
         "), but each axis must be from 0 to 2^31 - 1");
  }
  const int format = a->format;
  if (format < PSM_CSR || format > PSM_COO) fail(PSM_VALUE_ERROR, "unknown sparse format ", format);

  const int64_t majors = checked_index_length(a->major, major_name(*a));
  const int64_t nnz = checked_index_length(a->minor, minor_name(*a));
  const int64_t lines = a->format == PSM_CSC ? a->columns : a->rows;
  if (a->format == PSM_COO && majors != nnz) {
    fail(PSM_VALUE_ERROR, "there are ", majors, " row indices, but ", nnz, " column indices");
  }
  if (a->format != PSM_COO && majors != lines + 1) {
    fail(PSM_VALUE_ERROR, "indptr has ", majors, " elements, but ", lines,
         a->format == PSM_CSC ? " columns" : " rows", " need ", lines + 1);
  }
  if (checked_length(a->values, "values") != nnz) {
    fail(PSM_VALUE_ERROR, "there are ", a->values->shape[0], " values, but ", nnz, " indices");
  }
  return {a->rows, a->columns, nnz, a->values->dtype};
}

CheckedIndices::CheckedIndices(Queue& queue, const psm_sparse& a, bool is_borrowed)
    : major(usable_indices(queue, *a.major, major_name(a))),
      minor(usable_indices(queue, *a.minor, minor_name(a))),
      structure{a.format,
                a.rows,
                a.columns,
                minor.shape[0],
                {major.data, item_size(major.dtype) == 8},
                {minor.data, item_size(minor.dtype) == 8}} {
  const Faults faults = is_borrowed ? queue.admit(structure, plan) : queue.check(structure);
  if (faults.major >= 0) {
    if (a.format == PSM_COO) refuse_index(queue, *a.major, faults.major, "row", a.rows);
    refuse_offset(queue, *a.major, faults.major, structure.nnz);
  }
  if (faults.minor >= 0) {
    refuse_index(queue, *a.minor, faults.minor, a.format == PSM_CSC ? "row" : "column",
                 structure.minor_extent());
  }
}

Structure transposed(Structure structure) {
  std::swap(structure.rows, structure.columns);
  if (structure.format == PSM_COO) {
    std::swap(structure.major, structure.minor);
  } else {
    structure.format = structure.format == PSM_CSR ? PSM_CSC : PSM_CSR;
  }
  return structure;
}

}  // namespace psm
