// Copies on the GPU. Each thread handles elements that are neighbours in the destination. Where
// they are far apart in the source, a block turns a square tile around in shared memory, so that
// both sides are contiguous.
#include <bit>
#include <cstdlib>

#include "cuda/convert.h"
#include "cuda/launch.cuh"

namespace psm::gpu {
namespace {

constexpr int kTile = 32, kTileThreadRows = 8;
// With a shorter side, a warp's strided reads fall in few enough lines to need no tile.
constexpr int kMinTransposedSide = 8;

struct Shape {
  int64_t rows, columns, padded_columns;
};

template <class T>
__global__ void transpose_kernel(Dense from, Dense to, Shape shape) {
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
void copy_strided(const StreamQueue& queue, Dense from, Dense to, Shape shape) {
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

void copy_matrix(const StreamQueue& queue, Dense from, Dense to, Shape shape, int size) {
  dispatch_item(size, [&]<class T>(T) {
    if (std::abs(from.row_stride) >= std::abs(from.column_stride) ||
        std::min(shape.rows, shape.columns) < kMinTransposedSide) {
      return copy_strided<T>(queue, from, to, shape);
    }
    const unsigned tiles = divide_up(shape.rows, kTile) * divide_up(shape.padded_columns, kTile);
    launch(queue, transpose_kernel<T>, {tiles, {kTile, kTileThreadRows}}, from, to, shape);
  });
}

template <class T>
__device__ T load_any(const char* address, bool swapped) {
  T value;
  if (reinterpret_cast<uintptr_t>(address) % alignof(T) == 0) {
    value = *reinterpret_cast<const T*>(address);
  } else {
    memcpy(&value, address, sizeof value);
  }
  return swapped ? swap_bytes(value) : value;
}

template <class T>
__device__ void store_any(char* address, bool swapped, T value) {
  if (swapped) value = swap_bytes(value);
  if (reinterpret_cast<uintptr_t>(address) % alignof(T) == 0) {
    *reinterpret_cast<T*>(address) = value;
  } else {
    memcpy(address, &value, sizeof value);
  }
}

// The widest type of T's kind, which holds every T exactly.
template <class T>
using Widest =
    std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t,
                       std::conditional_t<std::is_integral_v<T>, int64_t, Complex<double>>>;

// The types are switched on in the kernel: memory sets its pace, and 225 kernels would not be
// small.
template <class Wide>
void convert_through(const StreamQueue& queue, const Conversion& job, int64_t count) {
  for_each(queue, count, [=] __device__(int64_t position) {
    const char* from = job.from.data;
    char* to = job.to.data;
    for (int axis = job.ndim - 1; axis >= 0; --axis) {
      const int64_t outer = axis ? position / job.shape[axis] : 0;
      const int64_t index = position - outer * job.shape[axis];
      from += index * job.from.strides[axis];
      to += index * job.to.strides[axis];
      position = outer;
    }
    Wide value{};
    dispatch_type(job.from.dtype, [&](auto type) {
      using From = decltype(type);
      if constexpr (std::is_same_v<Widest<From>, Wide>) {
        value = cast<Wide>(load_any<From>(from, job.from.byte_swapped));
      }
    });
    if (job.conjugate) value = conjugate(value);
    dispatch_type(job.to.dtype, [&](auto type) {
      store_any(to, job.to.byte_swapped, cast<decltype(type)>(value));
    });
  });
}

// One side of a job of at most two axes, if it is native.
bool as_dense(const Conversion& job, const Strided& side, Dense& result) {
  const int size = item_size(side.dtype);
  const int64_t rows = job.ndim == 2 ? side.strides[0] : 0, columns = side.strides[job.ndim - 1];
  result = {side.data, rows / size, columns / size};
  return !side.byte_swapped && (rows | columns) % size == 0 &&
         reinterpret_cast<uintptr_t>(side.data) % alignment_of(side.dtype) == 0;
}

template <class T>
void gather_items(const StreamQueue& queue, const T* from, const int64_t* index, int64_t count,
                  T* to) {
  for_each(queue, count, [=] __device__(int64_t i) { to[i] = from[index[i]]; });
}

__global__ void empty_kernel() {}

}  // namespace

int kernel_architecture() {
  cudaFuncAttributes attributes;
  check_cuda(cudaFuncGetAttributes(&attributes, empty_kernel));
  return attributes.ptxVersion;
}

void StreamQueue::convert(const Conversion& job) {
  int64_t count = 1;
  for (int axis = 0; axis < job.ndim; ++axis) count *= job.shape[axis];
  Dense from, to;
  if (job.from.dtype == job.to.dtype && !job.conjugate && job.ndim <= 2 &&
      as_dense(job, job.from, from) && as_dense(job, job.to, to)) {
    const int size = item_size(job.to.dtype);
    if (job.ndim == 1 && from.column_stride == 1 && to.column_stride == 1) {
      return check_cuda(
          cudaMemcpyAsync(to.data, from.data, count * size, cudaMemcpyDeviceToDevice, stream()));
    }
    const int64_t columns = job.shape[job.ndim - 1];
    return copy_matrix(*this, from, to, {count / columns, columns, columns}, size);
  }
  dispatch_type(job.from.dtype,
                [&](auto type) { convert_through<Widest<decltype(type)>>(*this, job, count); });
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
