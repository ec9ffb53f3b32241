// Shapes and strides of dense arrays. Nothing here reads their elements.
#pragma once

#include <cstddef>
#include <string>

#include "core/queue.h"

struct psm_buffer {
  psm::Buffer memory;
};

namespace psm {

// Most views have few axes, and small calls would notice the copying of the unused ones.
inline void copy_view(const psm_array& from, psm_array& to) {
  constexpr int kFew = 4;
  if (from.ndim > kFew) return void(to = from);
  memcpy(&to, &from, offsetof(psm_array, shape) + kFew * sizeof(int64_t));
  memcpy(to.strides, from.strides, kFew * sizeof(int64_t));
}

// A view that keeps its memory alive if the library allocated it.
struct Array : psm_array {
  Array() = default;
  Array(const psm_array& view, Buffer owner = {}) : owner(std::move(owner)) {
    copy_view(view, *this);
  }
  Array(const Array& other) : Array(other, other.owner) {}
  Array& operator=(const Array& other) {
    owner = other.owner;
    if (this != &other) copy_view(other, *this);
    return *this;
  }

  Buffer owner;
};

void check_dtype(psm_dtype dtype, const char* name);
void check_shape(const psm_array& x, const char* name);
// Refuses a missing or malformed view, or one whose size overflows.
const psm_array& checked(const psm_array* x, const char* name);
// The bytes of a row-major array of x's shape and type; a MemoryError if that overflows.
int64_t packed_bytes(const psm_array& x);

inline int64_t size_of(const psm_array& x) {
  uint64_t size = 1;  // Wraps harmlessly when a later axis is empty.
  for (int axis = 0; axis < x.ndim; ++axis) size *= x.shape[axis];
  return static_cast<int64_t>(size);
}

inline bool same_shape(const psm_array& x, const psm_array& y) {
  bool same = x.ndim == y.ndim;
  for (int axis = 0; same && axis < x.ndim; ++axis) same = x.shape[axis] == y.shape[axis];
  return same;
}

std::string shape_text(const int64_t* shape, int ndim);
inline std::string shape_text(const psm_array& x) { return shape_text(x.shape, x.ndim); }

// Sets row-major strides, with `outermost` moved ahead of the other axes.
void pack_strides(psm_array& x, int outermost = 0);
Array vector_view(const void* data, int64_t length, psm_dtype dtype, int device);
void insert_axis(psm_array& x, int axis);
void swap_last_axes(psm_array& x);

// Aligned, and in the machine's byte order.
bool is_native(const psm_array& x);
// Whether the elements tile one block of memory, starting at `data`, in any order of the axes.
bool is_block(const psm_array& x);
bool may_overlap(const psm_array& x, const psm_array& y);
bool overlaps_itself(const psm_array& x);

// Drops axes of length 1 and `skipped`, sorts the rest by falling stride in `to`, and merges those
// that are adjacent in both arrays. At least one axis remains.
Axes fold_axes(const psm_array& from, const psm_array& to, int skipped = -1);

}  // namespace psm
