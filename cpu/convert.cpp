// Copies between types and layouts.
//
// The array is cut into 2-D blocks that fit the L1 cache, over the target's closest axis and one
// more: the source's closest, if that differs. A block whose elements change is made contiguous
// first, so each pair of types needs only one flat loop.
#include <cstdlib>

#include "cpu/host.h"
#include "cpu/kernels.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Of the wider type. A block is in the L1 cache as source, as target and in between.
constexpr int64_t kBlockBytes = 16 << 10;
// Rows of a transposing block: with 4-byte items it is square, and reads whole cache lines.
constexpr int64_t kTransposedRows = 64;
// A block of fewer elements does not repay working out its place.
constexpr int64_t kMinBlockItems = 64;

bool keeps_bits(const Conversion& job) {
  return job.from.dtype == job.to.dtype && job.from.byte_swapped == job.to.byte_swapped &&
         !job.conjugate;
}

void convert_block(const Conversion& job, Grid from, Grid to, int64_t rows, int64_t columns) {
  const int from_size = item_size(job.from.dtype), to_size = item_size(job.to.dtype);
  if (keeps_bits(job)) return kernels().copy(from, to, rows, columns, to_size);

  alignas(kLineBytes) char before[kBlockBytes], after[kBlockBytes];
  const auto is_flat = [&](Grid x, int size) {
    return x.column_stride == size && (rows == 1 || x.row_stride == columns * size);
  };
  const int64_t count = rows * columns;
  const char* source = from.data;
  if (!is_flat(from, from_size)) {
    kernels().copy(from, {before, columns * from_size, from_size}, rows, columns, from_size);
    source = before;
  }
  if (job.from.byte_swapped) {
    kernels().swap_numbers(job.from.dtype, source, before, count);
    source = before;
  }
  if (job.conjugate) {
    kernels().conjugate_numbers(job.from.dtype, source, before, count);
    source = before;
  }
  char* const target = is_flat(to, to_size) ? to.data : after;
  kernels().cast_numbers(job.from.dtype, {const_cast<char*>(source), 0}, job.to.dtype, {target, 0},
                         1, count);
  if (job.to.byte_swapped) kernels().swap_numbers(job.to.dtype, target, target, count);
  if (target == after) {
    kernels().copy({after, columns * to_size, to_size}, to, rows, columns, to_size);
  }
}

// The axis, other than the last, that blocks span; -1 if there is none.
int row_axis(const Conversion& job) {
  const int last = job.ndim - 1;
  int closest = last, longest = last - 1;
  for (int axis = 0; axis < last; ++axis) {
    const int64_t stride = std::abs(job.from.strides[axis]);
    if (stride != 0 && stride < std::abs(job.from.strides[closest])) closest = axis;
    if (job.shape[axis] > job.shape[longest]) longest = axis;
  }
  const int axis = closest == last ? last - 1 : closest;
  return axis >= 0 && job.shape[axis] * job.shape[last] < kMinBlockItems ? longest : axis;
}

}  // namespace

void copy_bytes(const void* from, void* to, int64_t bytes) {
  parallel_ranges(bytes, kGrainBytes, [=](int64_t begin, int64_t end) {
    memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin, end - begin);
  });
}

void convert(const Conversion& job) {
  const int last = job.ndim - 1, across = row_axis(job);
  const int size = std::max(item_size(job.from.dtype), item_size(job.to.dtype));
  if (last == 0 && keeps_bits(job) && job.from.strides[0] == size && job.to.strides[0] == size) {
    return copy_bytes(job.from.data, job.to.data, job.shape[0] * size);
  }

  const int64_t items = kBlockBytes / size, height = across < 0 ? 1 : job.shape[across];
  const bool transposes =
      across >= 0 && std::abs(job.from.strides[across]) < std::abs(job.from.strides[last]);
  const int64_t columns =
      std::min(job.shape[last], items / (transposes ? std::min(height, kTransposedRows) : 1));
  const int64_t rows = std::min(height, items / columns);
  const auto step_of = [&](int axis) { return axis == last ? columns : axis == across ? rows : 1; };
  int64_t blocks = 1;
  for (int axis = 0; axis <= last; ++axis) blocks *= divide_up(job.shape[axis], step_of(axis));

  parallel_ranges(blocks, kGrainBytes / (rows * columns * size), [&](int64_t begin, int64_t end) {
    const auto grid_of = [&](const Strided& x) {
      return Grid{x.data, across < 0 ? 0 : x.strides[across], x.strides[last]};
    };
    for (int64_t block = begin; block < end; ++block) {
      Grid from = grid_of(job.from), to = grid_of(job.to);
      int64_t block_rows = 1, block_columns = 1;
      for (int64_t axis = last, rest = block; axis >= 0; --axis) {
        const int64_t step = step_of(axis), count = divide_up(job.shape[axis], step);
        const int64_t start = rest % count * step, length = std::min(step, job.shape[axis] - start);
        rest /= count;
        from.data += start * job.from.strides[axis];
        to.data += start * job.to.strides[axis];
        if (axis == last) block_columns = length;
        if (axis == across) block_rows = length;
      }
      convert_block(job, from, to, block_rows, block_columns);
    }
  });
}

void gather(const void* from, const int64_t* index, int64_t count, int item_size, void* to) {
  dispatch_size(item_size, [&](auto size) {
    parallel_ranges(count, kGrainBytes / 16, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        memcpy(static_cast<char*>(to) + i * size, static_cast<const char*>(from) + index[i] * size,
               size);
      }
    });
  });
}

}  // namespace psm::cpu
