// Axes that several arrays share, counted through as one.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/dtype.h"

namespace psm {

template <int kArrays>
struct SharedAxis {
  int64_t length;
  int64_t strides[kArrays];
};

// Outermost first. There is always at least one.
template <int kArrays>
struct AxisList {
  using Axis = SharedAxis<kArrays>;

  AxisList() { axes[0] = {1, {}}; }

  // Adds an innermost axis. It joins the one before if they are adjacent in every array.
  void append(const Axis& axis) {
    if (axis.length == 1) return;
    Axis& last = axes[count - 1];
    bool adjacent = true;
    for (int x = 0; x < kArrays; ++x) adjacent &= last.strides[x] == axis.length * axis.strides[x];
    if (size == 1 || adjacent) {
      last.length *= axis.length;
      std::copy_n(axis.strides, kArrays, last.strides);
    } else {
      axes[count++] = axis;
    }
    size *= axis.length;
  }

  // Orders the axes by falling stride in array `x`, keeps ties as they are, and merges again.
  void sort_by(int x) {
    if (count == 1) return;
    for (int i = 1; i < count; ++i) {
      for (int j = i; j > 0 && std::abs(axes[j - 1].strides[x]) < std::abs(axes[j].strides[x]); --j)
        std::swap(axes[j - 1], axes[j]);
    }
    const int given = std::exchange(count, 1);
    size = axes[0].length;
    for (int i = 1; i < given; ++i) append(axes[i]);
  }

  void swap_arrays(int x, int y) {
    for (int i = 0; i < count; ++i) std::swap(axes[i].strides[x], axes[i].strides[y]);
  }

  // Gives an array strides without gaps, from `stride` up, and returns the next.
  int64_t pack(int x, int64_t stride) {
    for (int i = count - 1; i >= 0; stride *= axes[i--].length) axes[i].strides[x] = stride;
    return stride;
  }

  // The list as one array has it, which may leave fewer axes.
  AxisList only(int x) const {
    AxisList list;
    for (const Axis& axis : *this) {
      Axis own{axis.length, {}};
      own.strides[x] = axis.strides[x];
      list.append(own);
    }
    return list;
  }

  PSM_INLINE Axis& operator[](int i) { return axes[i]; }
  PSM_INLINE const Axis& operator[](int i) const { return axes[i]; }
  PSM_INLINE const Axis& inner() const { return axes[count - 1]; }
  const Axis* begin() const { return axes; }
  const Axis* end() const { return axes + count; }
  // How far apart neighbours are in an array; a lone position has none.
  uint64_t step(int x) const { return size > 1 ? std::abs(inner().strides[x]) : UINT64_MAX; }

  int count = 1;
  int64_t size = 1;  // The number of positions.
  Axis axes[PSM_MAX_AXES];
};

// Of an array that is read and one that is written. Strides count bytes.
using Axes = AxisList<2>;
enum End { kFrom, kTo };

// Of the first `count` axes.
inline int64_t position_count(const Axes& axes, int count) {
  int64_t total = 1;
  for (int axis = 0; axis < count; ++axis) total *= axes[axis].length;
  return total;
}

// In bytes, in each array.
struct Offsets {
  int64_t from, to;
};

// Of a position on the first `count` axes, in row-major order. One axis takes no division.
PSM_INLINE Offsets offsets_of(const Axes& axes, int count, int64_t position) {
  Offsets offsets{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (int axis = count - 1; axis >= 0; --axis) {
    const int64_t outer = axis ? uint64_t(position) / uint64_t(axes[axis].length) : 0;
    const int64_t index = position - outer * axes[axis].length;
    offsets.from += index * axes[axis].strides[kFrom];
    offsets.to += index * axes[axis].strides[kTo];
    position = outer;
  }
  return offsets;
}

// Calls visit(offset in `from`, offset in `to`) for each position on the first `count` axes.
template <class Visit>
void for_each_position(const Axes& axes, int count, Visit&& visit) {
  const int64_t total = position_count(axes, count);
  for (int64_t position = 0; position < total; ++position) {
    const auto [from, to] = offsets_of(axes, count, position);
    visit(from, to);
  }
}

}  // namespace psm
