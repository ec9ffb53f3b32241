#include "core/array.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/error.h"

namespace psm {
namespace {

// Far beyond any address space, and small enough that sums of a few such sizes cannot overflow.
constexpr int64_t kMaxBytes = int64_t{1} << 56;

struct Span {
  intptr_t begin, end;
};

Span span_of(const psm_array& x) {
  const auto start = reinterpret_cast<intptr_t>(x.data);
  Span span{start, start + item_size(x.dtype)};
  for (int axis = 0; axis < x.ndim; ++axis) {
    if (x.shape[axis] == 0) return {0, 0};
    const int64_t reach = (x.shape[axis] - 1) * x.strides[axis];
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

bool product_fits(int64_t x, int64_t y, int64_t& product) {
  return !__builtin_mul_overflow(x, y, &product) && product <= kMaxBytes && product >= -kMaxBytes;
}

// One pass that accepts nearly every view. The others need the full checks.
bool is_ordinary(const psm_array& x) {
  if (!x.data || reinterpret<unsigned>(x.dtype) >= kTypeCount) return false;
  if (static_cast<unsigned>(x.ndim) > PSM_MAX_AXES) return false;
  int64_t bytes = item_size(x.dtype), reach;
  for (int axis = 0; axis < x.ndim; ++axis) {
    const int64_t length = x.shape[axis];
    if (length < 0 || !product_fits(bytes, length, bytes)) return false;
    if (!product_fits(length, x.strides[axis], reach)) return false;
  }
  return true;
}

// Rows follow one another, perhaps with gaps.
bool is_row_major(const psm_array& x) {
  int64_t reach = item_size(x.dtype);
  for (int axis = x.ndim - 1; axis >= 0; --axis) {
    if (x.shape[axis] == 1) continue;
    if (x.strides[axis] < reach) return false;
    reach = x.strides[axis] * x.shape[axis];
  }
  return true;
}

}  // namespace

void check_dtype(psm_dtype dtype, const char* name) {
  const int code = dtype;
  if (code < 0 || code >= kTypeCount) fail(PSM_TYPE_ERROR, name, " has the unknown type ", code);
}

void check_shape(const psm_array& x, const char* name) {
  check_dtype(x.dtype, name);
  if (x.ndim < 0 || x.ndim > PSM_MAX_AXES) {
    fail(PSM_VALUE_ERROR, name, " has ", x.ndim, " axes, but the limit is ", PSM_MAX_AXES);
  }
  if (std::any_of(x.shape, x.shape + x.ndim, [](int64_t length) { return length < 0; })) {
    fail(PSM_VALUE_ERROR, name, " has the negative shape ", shape_text(x));
  }
}

const psm_array& checked(const psm_array* x, const char* name) {
  if (x && is_ordinary(*x)) return *x;
  if (!x) fail(PSM_VALUE_ERROR, name, " is NULL");
  check_shape(*x, name);
  if (packed_bytes(*x) == 0) return *x;
  for (int axis = 0; axis < x->ndim; ++axis) {
    int64_t reach;
    if (x->shape[axis] > 1 && !product_fits(x->shape[axis], x->strides[axis], reach)) {
      fail(PSM_VALUE_ERROR, name, " has shape ", shape_text(*x), " and strides ",
           shape_text(x->strides, x->ndim), ", which reach beyond any memory");
    }
  }
  if (!x->data) fail(PSM_VALUE_ERROR, name, " has no data");
  return *x;
}

int64_t packed_bytes(const psm_array& x) {
  if (std::find(x.shape, x.shape + x.ndim, 0) != x.shape + x.ndim) return 0;
  int64_t bytes = item_size(x.dtype);
  for (int axis = 0; axis < x.ndim; ++axis) {
    if (!product_fits(bytes, x.shape[axis], bytes)) {
      fail(PSM_MEMORY_ERROR, "an array of shape ", shape_text(x), " is too large for any memory");
    }
  }
  return bytes;
}

std::string shape_text(const int64_t* shape, int ndim) {
  std::string result = "(";
  for (int axis = 0; axis < ndim; ++axis) result += text(axis ? ", " : "", shape[axis]);
  return result + (ndim == 1 ? ",)" : ")");
}

void pack_strides(psm_array& x, int outermost) {
  uint64_t stride = item_size(x.dtype);
  for (int axis = x.ndim - 1; axis >= 0; --axis) {
    if (axis == outermost) continue;
    x.strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(x.shape[axis], 1);
  }
  x.strides[outermost] = static_cast<int64_t>(stride);
}

Array vector_view(const void* data, int64_t length, psm_dtype dtype, int device) {
  return psm_array{const_cast<void*>(data), nullptr, dtype, false, device, 1, {length},
                   {item_size(dtype)}};
}

void insert_axis(psm_array& x, int axis) {
  for (int moved = x.ndim++; moved > axis; --moved) {
    x.shape[moved] = x.shape[moved - 1];
    x.strides[moved] = x.strides[moved - 1];
  }
  x.shape[axis] = 1;
  x.strides[axis] = item_size(x.dtype);
}

void swap_last_axes(psm_array& x) {
  std::swap(x.shape[x.ndim - 1], x.shape[x.ndim - 2]);
  std::swap(x.strides[x.ndim - 1], x.strides[x.ndim - 2]);
}

bool is_native(const psm_array& x) {
  int64_t strides = 0;
  for (int axis = 0; axis < x.ndim; ++axis) strides |= x.shape[axis] > 1 ? x.strides[axis] : 0;
  return !x.byte_swapped && (strides & (item_size(x.dtype) - 1)) == 0 &&
         (reinterpret_cast<uintptr_t>(x.data) & (alignment_of(x.dtype) - 1)) == 0;
}

bool is_block(const psm_array& x) {
  const Axes axes = fold_axes(x, x);
  return axes.count == 1 && axes[0].strides[kTo] == item_size(x.dtype);
}

bool may_overlap(const psm_array& x, const psm_array& y) {
  const Span first = span_of(x), second = span_of(y);
  return first.begin < second.end && second.begin < first.end;
}

bool overlaps_itself(const psm_array& x) {
  if (size_of(x) <= 1 || is_row_major(x)) return false;
  const Axes axes = fold_axes(x, x);
  const int size = item_size(x.dtype);
  int64_t reach = size;
  bool nested = true;
  for (int axis = axes.count - 1; axis >= 0; --axis) {
    nested &= std::abs(axes[axis].strides[kTo]) >= reach;
    reach += std::abs(axes[axis].strides[kTo]) * (axes[axis].length - 1);
  }
  if (nested) return false;
  if (packed_bytes(x) > reach) return true;

  // Interleaved axes, as only stride tricks make them: compare every address.
  std::vector<int64_t> offsets;
  offsets.reserve(size_of(x));
  for_each_position(axes, axes.count, [&](int64_t, int64_t to) { offsets.push_back(to); });
  std::sort(offsets.begin(), offsets.end());
  const auto touch = [&](int64_t first, int64_t second) { return second - first < size; };
  return std::adjacent_find(offsets.begin(), offsets.end(), touch) != offsets.end();
}

Axes fold_axes(const psm_array& from, const psm_array& to, int skipped) {
  Axes axes;
  axes[0] = {1, {item_size(from.dtype), item_size(to.dtype)}};
  for (int axis = 0; axis < to.ndim; ++axis) {
    if (axis != skipped) axes.append({to.shape[axis], {from.strides[axis], to.strides[axis]}});
  }
  axes.sort_by(kTo);
  return axes;
}

}  // namespace psm
