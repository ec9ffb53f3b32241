#include "core/matrix.h"

#include "core/error.h"
#include "core/gpu.h"
#include "core/nonzeros.h"
#include "core/operands.h"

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

Array values_of(const Matrix& a) {
  return vector_view(a.values->entries, a.pattern->given.nnz, a.values->dtype, a.pattern->device);
}

// The row of each entry, as given.
Buffer rows_of(Queue& queue, const Pattern& pattern) {
  queue.reads(pattern.major);
  if (pattern.given.format == PSM_COO) return pattern.major;
  return queue.expand(pattern.major->as<int64_t>(), pattern.given.rows, pattern.given.nnz);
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

// A matrix on the queue's device. It may share the pattern of `a`, never its values.
Matrix copy_matrix(Queue& queue, const psm_sparse& a, psm_dtype dtype, bool reused) {
  if (!a.matrix) return from_arrays(queue, a, dtype, false, reused);
  const Matrix& source = *a.matrix;
  if (source.pattern->device != queue.device)
    return from_other_device(queue, source, dtype, reused);
  queue.reads(source.values->entries);
  return {source.pattern, own_values(queue, values_of(source), dtype, source.conjugated),
          source.transposed};
}

Layout planned(Queue& queue, const Pattern& pattern, const Structure& shape,
               const Compressed& rows) {
  const Structure csr{PSM_CSR,
                      shape.rows,
                      shape.columns,
                      shape.nnz,
                      {rows.offsets->data, true},
                      {rows.columns->data, false}};
  return {rows, csr, queue.plan(csr, pattern.reused)};
}

Layout build_layout(Queue& queue, const Pattern& pattern, bool transpose) {
  queue.reads(pattern.major);
  queue.reads(pattern.minor);
  const auto regrouped = [&](Compressed (Queue::*group)(const Structure&)) {
    const Buffer rows = rows_of(queue, pattern);
    Structure coo = pattern.given;
    coo.format = PSM_COO;
    coo.major = {rows->data, false};
    if (transpose) coo = transposed(coo);
    return planned(queue, pattern, coo, (queue.*group)(coo));
  };
  Layout layout =
      transpose || pattern.given.format == PSM_COO
          ? regrouped(&Queue::compress)
          : planned(queue, pattern, pattern.given, {pattern.major, pattern.minor, nullptr});
  if (layout.plan->wants_sorted_rows) {
    // It takes more memory, so it is kept only if it does gain.
    Layout sorted = regrouped(&Queue::sort);
    if (sorted.plan->uses_sorted_rows) layout = std::move(sorted);
  }
  queue.publish();
  return layout;
}

const Layout& layout_of(Queue& queue, const Pattern& pattern, bool transpose) {
  const Layout& layout = pattern.layouts[transpose].get([&] {
    if (!queue.capturing()) return build_layout(queue, pattern, transpose);
    const auto outside = gpu::open_private_queue(queue.device);
    Layout built = build_layout(*outside, pattern, transpose);
    outside->finish();
    return built;
  });
  const Compressed& compressed = layout.compressed;
  queue.reads(compressed.offsets);
  queue.reads(compressed.columns);
  if (compressed.entries) queue.reads(compressed.entries);
  return layout;
}

SparseOperand operand_of(const Layout& layout) {
  const Buffer& entries = layout.compressed.entries;
  return {layout.csr, nullptr, entries ? entries->as<int64_t>() : nullptr, layout.plan.get(),
          nullptr};
}

Coefficients arrange(Queue& queue, const Matrix& a, SparseOperand operand, bool conjugate,
                     psm_dtype dtype) {
  queue.reads(a.values->entries);
  const Array converted = usable(queue, values_of(a), dtype, conjugate);
  Buffer slots = converted.owner ? converted.owner : a.values->entries;
  if (operand.entries) {
    const int64_t nnz = operand.structure.nnz;
    slots = allocate_vector(queue, nnz, dtype).owner;
    queue.gather(converted.data, operand.entries, nnz, item_size(dtype), slots->data);
  }
  operand.values = slots->data;
  const Buffer packed = queue.pack(operand, dtype);
  queue.publish();
  return {slots, packed, {}};
}

HeldOperand prepared_operand(Queue& queue, const Matrix& a, bool transpose, bool conjugate,
                             psm_dtype dtype) {
  transpose ^= a.transposed;
  conjugate = conjugate != a.conjugated && kind_of(a.values->dtype) == Kind::complex;
  HeldOperand operand{operand_of(layout_of(queue, *a.pattern, transpose)), {}, a.pattern};
  const auto build = [&] { return arrange(queue, a, operand, conjugate, dtype); };
  const Lazy<Coefficients>& kept = a.values->coefficients[transpose][conjugate][dtype];
  const auto hold = [&](const Coefficients& coefficients) {
    queue.reads(coefficients.slots);
    if (coefficients.packed) queue.reads(coefficients.packed);
    operand.values = coefficients.slots->data;
    operand.packed = coefficients.packed.get();
    operand.held[0] = coefficients.slots;
    operand.held[1] = coefficients.packed;
  };
  // What a graph computes does not exist until it is replayed, so it cannot be kept.
  if (!kept.peek() && (a.values->is_replayed || queue.capturing())) {
    hold(build());
  } else {
    hold(kept.get(build));
    operand.late = &kept.peek()->late;
  }
  return operand;
}

// Whether the queue can use the arrays of `a` without making a matrix of them.
bool can_borrow(const Queue& queue, const psm_sparse& a, bool transpose) {
  return queue.device == PSM_CPU || (!a.matrix && a.format == (transpose ? PSM_CSC : PSM_CSR));
}

HeldOperand borrowed_pattern(Queue& queue, const psm_sparse& a, bool transpose) {
  const CheckedIndices indices(queue, a, true);
  return {{transpose ? transposed(indices.structure) : indices.structure, nullptr, nullptr,
           indices.plan.get(), nullptr},
          {indices.major.owner, indices.minor.owner},
          indices.plan};
}

// Whether `a` is a matrix that the queue can use as it is.
bool is_resident(const Queue& queue, const psm_sparse& a) {
  if (a.matrix) check_device(queue, a.matrix->pattern->device, "a");
  return a.matrix && a.matrix->pattern->device == queue.device;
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

HeldOperand product_operand(Queue& queue, const psm_sparse& a, bool transpose, bool conjugate,
                            psm_dtype dtype) {
  if (is_resident(queue, a)) return prepared_operand(queue, *a.matrix, transpose, conjugate, dtype);
  if (!can_borrow(queue, a, transpose)) {
    return prepared_operand(queue, copy_matrix(queue, a, dtype, false), transpose, conjugate,
                            dtype);
  }
  HeldOperand operand = borrowed_pattern(queue, a, transpose);
  accept_input(queue, *a.values, "values");
  Array values = usable_vector(queue, *a.values, dtype, conjugate);
  // A GPU loads four aligned values at once, which must not reach past a caller's array.
  const bool has_quads = reinterpret_cast<uintptr_t>(values.data) % (4 * item_size(dtype)) == 0 && values.shape[0] % 4 == 0;
  if (queue.device != PSM_CPU && !values.owner && !has_quads) values = copy_of(queue, values, dtype);
  operand.values = values.data;
  operand.held[2] = values.owner;
  return operand;
}

HeldOperand pattern_operand(Queue& queue, const psm_sparse& a, bool& transposed) {
  const bool resident = is_resident(queue, a);
  if (!resident && can_borrow(queue, a, a.format == PSM_CSC)) {
    transposed = a.format == PSM_CSC;
    return borrowed_pattern(queue, a, transposed);
  }
  const Matrix matrix =
      resident ? *a.matrix : copy_matrix(queue, a, checked_shape(&a).dtype, false);
  // The given order needs no sorting, and writes the result in place.
  transposed = matrix.transposed;
  return {operand_of(layout_of(queue, *matrix.pattern, false)), {}, matrix.pattern};
}

bool may_overlap(const psm_sparse& a, const psm_array& out) {
  return !a.matrix &&
         (may_overlap(*a.major, out) || may_overlap(*a.minor, out) || may_overlap(*a.values, out));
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
