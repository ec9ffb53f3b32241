#include "core/matrix.h"

#include "core/error.h"
#include "core/gpu.h"
#include "core/nonzeros.h"
#include "core/operands.h"
#include "core/sparse_operands.h"

namespace psm {
namespace {

// A matrix with this many more rows than entries is prepared by its first product, whose result is
// as long anyway. Until then its memory follows its entries.
constexpr int64_t kMaxEagerRowsPerEntry = 16;
constexpr int64_t kMaxEagerRows = 1 << 20;

Array major_of(const Pattern& pattern) {
  const Structure& given = pattern.given;
  return given.format == PSM_COO
             ? vector_view(pattern.major, given.nnz, PSM_INT32, pattern.device)
             : vector_view(pattern.major, given.rows + 1, PSM_INT64, pattern.device);
}

Array minor_of(const Pattern& pattern) {
  return vector_view(pattern.minor, pattern.given.nnz, PSM_INT32, pattern.device);
}

std::shared_ptr<const Values> own_values(Queue& queue, const psm_array& values, psm_dtype dtype,
                                         bool conjugate) {
  auto result = std::make_shared<Values>();
  result->dtype = dtype;
  result->is_replayed = queue.capturing();
  result->entries = copy_of(queue, values, dtype, conjugate).owner;
  return result;
}

// A copy that was made for the check need not be made again.
Buffer own_indices(Queue& queue, const Array& checked, psm_dtype dtype) {
  if (checked.owner && checked.dtype == dtype) return checked.owner;
  return copy_of(queue, checked, dtype).owner;
}

Matrix from_arrays(Queue& queue, const psm_sparse& a, psm_dtype dtype, bool conjugate,
                   bool reused) {
  accept_input(queue, *a.values, "values");
  const CheckedIndices indices(queue, a);
  const bool compressed = a.format != PSM_COO, by_column = a.format == PSM_CSC;
  auto pattern = std::make_shared<Pattern>();
  pattern->device = queue.device;
  pattern->reused = reused;
  pattern->major = own_indices(queue, indices.major, compressed ? PSM_INT64 : PSM_INT32);
  pattern->minor = own_indices(queue, indices.minor, PSM_INT32);
  pattern->given = by_column ? transposed(indices.structure) : indices.structure;
  pattern->given.major = {pattern->major->data, compressed};
  pattern->given.minor = {pattern->minor->data, false};
  return {pattern, own_values(queue, *a.values, dtype, conjugate), by_column};
}

// Copies through the host, which every device reaches.
Matrix from_other_device(Queue& queue, const Matrix& a, psm_dtype dtype, bool reused) {
  const Pattern& pattern = *a.pattern;
  Array arrays[] = {major_of(pattern), minor_of(pattern), values_of(a)};
  if (pattern.device != PSM_CPU) {
    const Call source({pattern.device, nullptr});
    for (Array& array : arrays) {
      Array host = allocate_like(host_queue(), array, array.dtype);
      source.queue().reads(array.owner);
      copy(source.queue(), array, host);
      array = host;
    }
  }
  const Structure& given = pattern.given;
  const psm_sparse parts{nullptr, given.format, given.rows, given.columns,
                         arrays,  arrays + 1,   arrays + 2};
  Matrix result = from_arrays(queue, parts, dtype, a.conjugated, reused);
  result.transposed = a.transposed;
  return result;
}

void check_resident(const Queue& queue, const Matrix& a) {
  if (a.pattern->device != queue.device) {
    fail(PSM_VALUE_ERROR, "the matrix is on ", device_text(a.pattern->device),
         ", but the work is to run on ", device_text(queue.device));
  }
}

Matrix prepared(Queue& queue, Matrix a) {
  const SparseShape shape = a.shape();
  if (shape.rows <= kMaxEagerRows + kMaxEagerRowsPerEntry * shape.nnz) {
    prepared_operand(queue, a, false, false, kernel_type(shape.dtype, shape.nnz));
  }
  return a;
}

}  // namespace

Array values_of(const Matrix& a) {
  return vector_view(a.values->entries, a.pattern->given.nnz, a.values->dtype, a.pattern->device);
}

Buffer rows_of(Queue& queue, const Pattern& pattern) {
  queue.reads(pattern.major);
  if (pattern.given.format == PSM_COO) return pattern.major;
  return queue.expand(pattern.major->as<int64_t>(), pattern.given.rows, pattern.given.nnz);
}

Matrix copy_matrix(Queue& queue, const psm_sparse& a, psm_dtype dtype, bool reused) {
  if (!a.matrix) return from_arrays(queue, a, dtype, false, reused);
  const Matrix& source = *a.matrix;
  if (source.pattern->device != queue.device)
    return from_other_device(queue, source, dtype, reused);
  queue.reads(source.values->entries);
  return {source.pattern, own_values(queue, values_of(source), dtype, source.conjugated),
          source.transposed};
}

Matrix new_matrix(Queue& queue, const psm_sparse* a, psm_dtype dtype) {
  checked_shape(a);
  check_dtype(dtype, "dtype");
  return prepared(queue, copy_matrix(queue, *a, dtype, true));
}

Matrix matrix_from_dense(Queue& queue, const psm_array& a, psm_dtype dtype) {
  check_dtype(dtype, "dtype");
  const auto [rows, columns, values] = find_nonzeros(queue, a);
  const auto resident = [&](const Array& x) {
    return x.device == queue.device ? x.owner : copy_of(queue, x, PSM_INT32).owner;
  };
  auto pattern = std::make_shared<Pattern>();
  pattern->device = queue.device;
  pattern->reused = true;
  pattern->major = resident(rows);
  pattern->minor = resident(columns);
  pattern->given = {PSM_COO,
                    a.shape[0],
                    a.shape[1],
                    values.shape[0],
                    {pattern->major->data, false},
                    {pattern->minor->data, false}};
  return prepared(queue, {pattern, own_values(queue, values, dtype, false)});
}

Matrix with_values(Queue& queue, const Matrix& a, const psm_array& values) {
  const int64_t nnz = a.pattern->given.nnz;
  if (values.ndim != 1 || values.shape[0] != nnz) {
    fail(PSM_VALUE_ERROR, "values has shape ", shape_text(values), ", but the matrix has ", nnz,
         " entries");
  }
  check_resident(queue, a);
  accept_input(queue, values, "values");
  return {a.pattern, own_values(queue, values, values.dtype, false), a.transposed};
}

void write_entries(Queue& queue, const Matrix& a, const psm_array* rows, const psm_array* columns,
                   const psm_array* values) {
  check_resident(queue, a);
  const Pattern& pattern = *a.pattern;
  const Array minor = minor_of(pattern);
  if (rows) accept_output(queue, checked(rows, "rows"), minor, "rows");
  if (columns) accept_output(queue, checked(columns, "columns"), minor, "columns");
  if (values) accept_output(queue, checked(values, "values"), minor, "values");
  const auto write = [&](const Array& from, const psm_array& to, bool conjugate) {
    queue.reads(from.owner);
    copy(queue, from, to, conjugate);
  };
  if (a.transposed) std::swap(rows, columns);
  if (rows) {
    write(vector_view(rows_of(queue, pattern), pattern.given.nnz, PSM_INT32, queue.device), *rows,
          false);
  }
  if (columns) write(minor, *columns, false);
  if (values) write(values_of(a), *values, a.conjugated);
}

}  // namespace psm

psm::SparseShape psm_matrix::shape() const {
  const psm::Structure& given = pattern->given;
  return {transposed ? given.columns : given.rows, transposed ? given.rows : given.columns,
          given.nnz, values->dtype};
}

int64_t psm_matrix::bytes() const {
  int64_t total = pattern->major->bytes + pattern->minor->bytes + values->entries->bytes;
  const auto add = [&](const psm::Buffer& buffer, const psm::Buffer& counted = nullptr) {
    if (buffer && buffer != counted) total += buffer->bytes;
  };
  for (const int transpose : {0, 1}) {
    if (const psm::Layout* layout = pattern->layouts[transpose].peek()) {
      add(layout->compressed.offsets, pattern->major);
      add(layout->compressed.columns, pattern->minor);
      add(layout->compressed.entries);
      total += layout->plan->bytes();
    }
    for (const auto& by_type : values->coefficients[transpose]) {
      for (const auto& lazy : by_type) {
        if (const psm::Coefficients* coefficients = lazy.peek()) {
          add(coefficients->slots, values->entries);
          add(coefficients->packed);
          for (const auto* late :
               {coefficients->late.tiled.peek(), coefficients->late.striped.peek()})
            if (late) add(*late);
        }
      }
    }
  }
  return total;
}
