// Copies within one type. Each thread handles elements that are neighbours in the destination.
// Where they are far apart in the source, a block turns a square tile around in shared memory, so
// that both sides are contiguous.
#include <bit>
#include <cstdlib>

#include "cuda/copy.h"
#include "cuda/launch.cuh"

namespace psm::gpu {
namespace {

constexpr int kTile = 32, kTileThreadRows = 8;
// With a shorter side, a warp's strided reads fall in few enough lines to need no tile.
constexpr int kMinTransposedSide = 8;

template <class T>
__global__ void transpose_kernel(Dense from, Dense to, CopyShape shape) {
  __shared__ T tile[kTile][kTile + 1];
  wait_for_earlier_kernels();
  const unsigned tile_columns = divide_up(shape.padded_columns, kTile);
  const int64_t top = int64_t{blockIdx.x / tile_columns} * kTile;
  const int64_t left = int64_t{blockIdx.x % tile_columns} * kTile;
#pragma unroll
  for (int step = 0; step < kTile; step += kTileThreadRows) {
    const int64_t row = top + threadIdx.x, column = left + threadIdx.y + step;
    const T* source =
        static_cast<T*>(from.data) + row * from.row_stride + column * from.column_stride;
    tile[threadIdx.x][threadIdx.y + step] =
        row < shape.rows && column < shape.columns ? *source : T{};
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < kTile; step += kTileThreadRows) {
    const int64_t row = top + threadIdx.y + step, column = left + threadIdx.x;
    if (row < shape.rows && column < shape.padded_columns) {
      static_cast<T*>(to.data)[row * to.row_stride + column * to.column_stride] =
          tile[threadIdx.y + step][threadIdx.x];
    }
  }
}

// A thread copies several elements of one column, which pays for finding its place.
template <class T>
void copy_strided(const StreamQueue& queue, Dense from, Dense to, CopyShape shape) {
  constexpr int kRows = 4;
  const int64_t band = divide_up(shape.rows, kRows);
  for_each(queue, band * shape.padded_columns, [=] __device__(int64_t i) {
    const int64_t first = i / shape.padded_columns, column = i - first * shape.padded_columns;
    T values[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = first + r * band;
      const T* source =
          static_cast<T*>(from.data) + row * from.row_stride + column * from.column_stride;
      values[r] = row < shape.rows && column < shape.columns ? *source : T{};
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = first + r * band;
      T* target = static_cast<T*>(to.data) + row * to.row_stride + column * to.column_stride;
      if (row < shape.rows) *target = values[r];
    }
  });
}

template <class T>
void gather_items(const StreamQueue& queue, const T* from, const int64_t* index, int64_t count,
                  T* to) {
  for_each(queue, count, [=] __device__(int64_t i) { to[i] = from[index[i]]; });
}

}  // namespace

void copy_matrix(const StreamQueue& queue, Dense from, Dense to, CopyShape shape, int size) {
  dispatch_item(size, [&]<class T>(T) {
    if (std::abs(from.row_stride) >= std::abs(from.column_stride) ||
        std::min(shape.rows, shape.columns) < kMinTransposedSide) {
      return copy_strided<T>(queue, from, to, shape);
    }
    const unsigned tiles = divide_up(shape.rows, kTile) * divide_up(shape.padded_columns, kTile);
    launch(queue, transpose_kernel<T>, {tiles, {kTile, kTileThreadRows}}, from, to, shape);
  });
}

void StreamQueue::gather(const void* from, const int64_t* index, int64_t count, int item_size,
                         void* to) {
  dispatch_item(item_size, [&]<class T>(T) {
    gather_items(*this, static_cast<const T*>(from), index, count, static_cast<T*>(to));
  });
}

bool has_vector_rows(const Dense& x, int64_t columns, int item_size) {
  const int64_t row_bytes = x.row_stride * item_size;
  const uint64_t bytes = reinterpret_cast<uintptr_t>(x.data) | row_bytes | columns * item_size;
  return x.column_stride == 1 && bytes % kVectorBytes == 0;
}

bool is_worth_padding(const Dense& x, int64_t rows, int64_t columns, int64_t reads) {
  // The copy costs a launch and a pass. Elements of a contiguous row cost little more than vectors;
  // scattered ones cost a sector each.
  const double elements = static_cast<double>(reads) * columns;
  if (columns <= 2) return false;
  if (std::abs(x.column_stride) <= 1) return elements >= 4e6 && reads >= 8 * rows;
  return elements >= 4e5 && 2 * reads >= rows;
}

Dense pad_rows(StreamQueue& queue, const Dense& x, int64_t rows, int64_t columns, int item_size,
               Buffer& memory) {
  // Rows that start on a cache line, or divide one, are read in the fewest transactions.
  const uint64_t bytes = divide_up<uint64_t>(columns * item_size, kVectorBytes) * kVectorBytes;
  const int64_t stride =
      (bytes < kLineBytes ? std::bit_ceil(bytes)
                          : divide_up<uint64_t>(bytes, kLineBytes) * kLineBytes) /
      item_size;
  memory = queue.allocate(rows * stride * item_size);
  const Dense padded{memory->data, stride, 1};
  if (rows > 0) copy_matrix(queue, x, padded, {rows, columns, stride}, item_size);
  return padded;
}

}  // namespace psm::gpu
