// The front of the reductions: turns any set of axes into passes over one axis each.
//
// Below the checks, the result is a view `to` with the shape of `x` and the stride 0 on each axis
// that is reduced. Every pass but the last leaves totals, which the next reads as its terms.
#include <algorithm>

#include "core/alignment.h"
#include "core/error.h"
#include "core/operands.h"
#include "core/operations.h"
#include "core/strided_jobs.h"

namespace psm {
namespace {

// What must be converted goes a slab at a time, small enough to be read back from the cache.
constexpr int64_t kSlabBytesCpu = 1 << 20, kSlabBytesGpu = 16 << 20;

bool is_reduced(const psm_reduce_options& options, int axis) { return options.axes >> axis & 1; }

Combination early(const Combination& how) {
  return {how.reduce, how.from, how.total, how.total, 1};
}

Combination late(const Combination& how) {
  return {how.reduce, how.total, how.total, how.to, how.divisor};
}

psm_array slice(psm_array x, int axis, int64_t first, int64_t length) {
  x.data = static_cast<char*>(x.data) + first * x.strides[axis];
  x.shape[axis] = length;
  return x;
}

// Makes x's strides positive and falling, and merges the axes that can be.
void fold(psm_array& x, psm_array& to) {
  for (int axis = 0; axis < x.ndim; ++axis) {
    if (x.strides[axis] >= 0) continue;
    for (psm_array* view : {&x, &to}) {
      view->data = static_cast<char*>(view->data) + (x.shape[axis] - 1) * view->strides[axis];
      view->strides[axis] = -view->strides[axis];
    }
  }
  const Axes axes = fold_axes(to, x);
  x.ndim = to.ndim = axes.count;
  for (int axis = 0; axis < axes.count; ++axis) {
    x.shape[axis] = to.shape[axis] = axes[axis].length;
    x.strides[axis] = axes[axis].strides[kTo];
    to.strides[axis] = axes[axis].strides[kFrom];
  }
}

// Room for `count` totals along `axis` at each position of `shape`. They lie side by side if the
// terms did, and a row apart otherwise, so that both passes have the same kind of work.
Array allocate_totals(Queue& queue, const Combination& how, psm_array shape, int axis,
                      int64_t count) {
  shape.shape[axis] = count;
  return allocate_like(queue, shape, how.total);
}

psm_array spread(psm_array to, int axis, int64_t length) {
  to.shape[axis] = length;
  to.strides[axis] = 0;
  return to;
}

void reduce_axes(Queue& queue, const Combination& how, psm_array x, psm_array to);

// Reads the rows of x's second last axis `abreast` at a time, then joins the results.
void reduce_abreast(Queue& queue, const Combination& how, const psm_array& x, const psm_array& to,
                    int64_t abreast) {
  const int axis = x.ndim - 2;
  const int64_t rows = x.shape[axis] / abreast, rest = x.shape[axis] % abreast;
  const Array totals = allocate_totals(queue, how, x, axis, abreast + (rest > 0));
  psm_array wide = slice(x, axis, 0, rows), wide_totals = spread(totals, axis, rows);
  wide.strides[axis] *= abreast;
  wide_totals.shape[axis + 1] = wide.shape[axis + 1] *= abreast;
  reduce_axes(queue, early(how), wide, wide_totals);
  if (rest > 0) {
    reduce_axes(queue, early(how), slice(x, axis, rows * abreast, rest),
                spread(slice(totals, axis, abreast, 1), axis, rest));
  }
  reduce_axes(queue, late(how), totals, spread(to, axis, totals.shape[axis]));
}

// With an `axis` of -1, each result has one term.
Reduction job_of(const Combination& how, const psm_array& x, const psm_array& to, int axis) {
  const int64_t terms = axis < 0 ? 1 : x.shape[axis];
  Reduction job{how,
                static_cast<const char*>(x.data),
                static_cast<char*>(to.data),
                fold_axes(to, x, axis),
                terms,
                axis < 0 ? 0 : x.strides[axis],
                terms,
                1,
                0};
  job.kept.swap_arrays(kFrom, kTo);
  return job;
}

void reduce_axis(Queue& queue, const Combination& how, const psm_array& x, const psm_array& to,
                 int axis) {
  Reduction job = job_of(how, x, to, axis);
  Cut cut = queue.cut(job);
  const int size = item_size(how.from);
  if (cut.abreast > 1 && axis == x.ndim - 2 && x.strides[axis + 1] == size &&
      x.strides[axis] == x.shape[axis + 1] * size && job.terms >= 2 * cut.abreast) {
    return reduce_abreast(queue, how, x, to, cut.abreast);
  }
  if (how.total == PSM_INT64 && size < 4) {
    cut.part_terms = std::min(cut.part_terms, kMaxNarrowTerms);
  }
  if (job.terms <= cut.part_terms) return queue.reduce(job);

  const int64_t parts = (job.terms - 1) / cut.part_terms + 1;
  const Array totals = allocate_totals(queue, how, x, axis, parts);
  job = job_of(early(how), x, spread(totals, axis, job.terms), axis);
  job.part_terms = cut.part_terms;
  job.parts = parts;
  job.part_stride = totals.strides[axis];
  queue.reduce(job);
  reduce_axes(queue, late(how), totals, spread(to, axis, parts));
}

// The longest axis goes first, as it leaves the fewest totals.
void reduce_axes(Queue& queue, const Combination& how, psm_array x, psm_array to) {
  fold(x, to);
  int longest = -1, count = 0;
  for (int axis = 0; axis < x.ndim; ++axis) {
    if (to.strides[axis] != 0) continue;
    if (count++ == 0 || x.shape[axis] >= x.shape[longest]) longest = axis;
  }
  if (count <= 1) return reduce_axis(queue, how, x, to, longest);
  const Array totals = allocate_totals(queue, how, x, longest, 1);
  reduce_axes(queue, early(how), x, spread(totals, longest, x.shape[longest]));
  reduce_axes(queue, late(how), totals, spread(to, longest, 1));
}

// Halves `x` until it is a slab, and converts that to how.from.
void reduce_slabs(Queue& queue, const Combination& how, const psm_array& x, const psm_array& to) {
  const int64_t most = queue.device == PSM_CPU ? kSlabBytesCpu : kSlabBytesGpu;
  if (size_of(x) <= most / item_size(how.from)) {
    return reduce_axes(queue, how, copy_of(queue, x, how.from), to);
  }
  const int axis = static_cast<int>(std::max_element(x.shape, x.shape + x.ndim) - x.shape);
  const int64_t cuts[] = {0, x.shape[axis] / 2, x.shape[axis]};
  const auto half = [&](const psm_array& whole, int i) {
    return slice(whole, axis, cuts[i], cuts[i + 1] - cuts[i]);
  };
  if (to.strides[axis] != 0) {
    for (int i : {0, 1}) reduce_slabs(queue, how, half(x, i), half(to, i));
    return;
  }
  psm_array results = to;
  for (int i = 0; i < x.ndim; ++i) results.shape[i] = to.strides[i] ? x.shape[i] : 1;
  const Array totals = allocate_totals(queue, how, results, axis, 2);
  for (int i : {0, 1}) {
    psm_array own = slice(totals, axis, i, 1);
    const psm_array part = half(x, i);
    for (int j = 0; j < x.ndim; ++j) own = to.strides[j] ? own : spread(own, j, part.shape[j]);
    reduce_slabs(queue, early(how), part, own);
  }
  results.shape[axis] = 2;
  reduce_axes(queue, late(how), totals, results);
}

// `out` is usable, has the type how.to, and does not overlap `given`.
void reduce_into(Queue& queue, const Combination& how, const psm_array& given,
                 const psm_reduce_options& options, const psm_array& out) {
  Array x(given);
  psm_array to = given;
  to.data = out.data;
  to.dtype = how.to;
  for (int axis = 0, kept = 0; axis < x.ndim; ++axis) {
    to.strides[axis] = is_reduced(options, axis) ? 0 : out.strides[kept];
    kept += options.keepdims || !is_reduced(options, axis);
  }
  fold(x, to);
  if (queue.device != PSM_CPU) x = usable(queue, x, x.dtype);
  if (how.from != x.dtype || x.byte_swapped) return reduce_slabs(queue, how, x, to);
  reduce_axes(queue, how, x, to);
}

// Sets `out` to the reduction of no terms.
void write_identity(Queue& queue, psm_reduce reduce, const psm_array& out) {
  Complex<double> value = result_of_no_terms(reduce, out.dtype);
  psm_array from = vector_view(&value, 1, PSM_COMPLEX128, PSM_CPU);
  const Array element = copy_of(queue, from, out.dtype);
  from = element;
  from.ndim = out.ndim;
  std::copy_n(out.shape, out.ndim, from.shape);
  std::fill_n(from.strides, out.ndim, 0);
  copy(queue, from, out);
}

void reduce_checked(Queue& queue, const psm_array& x, const psm_reduce_options& options,
                    const psm_array& out, int64_t terms) {
  const Combination how = combination_of(options.reduce, x.dtype, out.dtype, terms);
  const bool in_place = is_usable_once_aligned(queue, out, how.to) && !may_overlap(x, out);
  const Array result = in_place ? aligned_room(queue, out) : allocate_like(queue, out, how.to);
  reduce_into(queue, how, x, options, result);
  if (result.owner) copy(queue, result, out);
}

}  // namespace

void reduce_shape(const psm_array* x, const psm_reduce_options& options, psm_array& result) {
  checked(x, "x");
  const int code = options.reduce;
  if (code < PSM_SUM || code > PSM_PROD) fail(PSM_VALUE_ERROR, "unknown reduction ", code);
  if (uint64_t{options.axes} >> x->ndim) {
    fail(PSM_VALUE_ERROR, "the mask of axes is ", options.axes, ", but x has shape ",
         shape_text(*x));
  }
  result.ndim = 0;
  for (int axis = 0; axis < x->ndim; ++axis) {
    const bool reduced = is_reduced(options, axis);
    if (reduced && x->shape[axis] == 0 && is_extreme(options.reduce)) {
      fail(PSM_VALUE_ERROR, "axis ", axis, " is empty, so there is no result (x has shape ",
           shape_text(*x), ")");
    }
    if (!reduced || options.keepdims) result.shape[result.ndim++] = reduced ? 1 : x->shape[axis];
  }
}

void reduce(Queue& queue, const psm_array* x, const psm_reduce_options& options,
            const psm_array* out) {
  psm_array expected;
  reduce_shape(x, options, expected);
  const psm_dtype result_type = checked(out, "out").dtype;
  for (const psm_dtype dtype : {x->dtype, result_type}) {
    if (is_extreme(options.reduce) && kind_of(dtype) == Kind::complex) {
      fail(PSM_TYPE_ERROR, "x is ", name_of(dtype), ", and complex numbers have no order");
    }
  }
  accept_input(queue, *x, "x");
  accept_output(queue, *out, expected, "out");
  if (size_of(*out) == 0) return;
  const int64_t terms = size_of(*x) / size_of(*out);
  if (terms == 0) return write_identity(queue, options.reduce, *out);
  if (options.reduce != PSM_MEAN || kind_of(result_type) >= Kind::real) {
    return reduce_checked(queue, *x, options, *out, terms);
  }
  // As in NumPy, a mean asked for in integers is their wrapped sum, divided and cut off.
  const Array sums = allocate_like(queue, *out, result_type);
  const Array means = allocate_like(queue, *out, PSM_FLOAT64);
  reduce_checked(queue, *x, {PSM_SUM, options.axes, options.keepdims}, sums, terms);
  reduce_checked(queue, sums, {PSM_MEAN, 0, false}, means, terms);
  copy(queue, means, *out);
}

}  // namespace psm
