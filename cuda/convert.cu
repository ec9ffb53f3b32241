// Conversions between any two types and layouts. The types are switched on in the kernel, since 225
// kernels would not be small. A thread takes several elements, a band of the outermost axis apart,
// which pays for the switches and for finding its place.
#include "cuda/copy.h"
#include "cuda/strided.cuh"

namespace psm::gpu {
namespace {

template <bool kNative, class T>
__device__ T load(const char* address, bool swapped) {
  if constexpr (kNative) return *reinterpret_cast<const T*>(address);
  T value;
  memcpy(&value, address, sizeof value);
  return swapped ? swap_bytes(value) : value;
}

template <bool kNative, class T>
__device__ void store(char* address, bool swapped, T value) {
  if constexpr (kNative) {
    *reinterpret_cast<T*>(address) = value;
  } else {
    if (swapped) value = swap_bytes(value);
    memcpy(address, &value, sizeof value);
  }
}

// One of four types that, between them, hold every element exactly.
template <class T>
using Carrier =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>,
                       std::conditional_t<sizeof(T) <= sizeof(float), float, Complex<double>>>;

template <class Wide, bool kNative>
void convert_through(const StreamQueue& queue, const Conversion& job, int64_t count) {
  constexpr int kDepth = !kNative ? 1 : sizeof(Wide) > sizeof(float) ? 4 : 8;
  const int64_t band = divide_up(job.shape[0], kDepth);
  for_each(queue, count / job.shape[0] * band, [=] __device__(uint64_t position) {
    const char* from = job.from.data;
    char* to = job.to.data;
    for (int axis = job.ndim - 1; axis > 0; --axis) {
      const uint64_t outer = position / job.shape[axis];
      const int64_t index = position - outer * job.shape[axis];
      from += index * job.from.strides[axis];
      to += index * job.to.strides[axis];
      position = outer;
    }
    const auto for_each_element = [&](auto&& visit) {
#pragma unroll
      for (int d = 0; d < kDepth; ++d) {
        const int64_t row = position + d * band;
        if (row < job.shape[0]) visit(d, row);
      }
    };
    Wide values[kDepth] = {};
    dispatch_type(job.from.dtype, [&](auto type) {
      using From = decltype(type);
      if constexpr (std::is_same_v<Carrier<From>, Wide>) {
        From given[kDepth] = {};
        for_each_element([&](int d, int64_t row) {
          given[d] = load<kNative, From>(from + row * job.from.strides[0], job.from.byte_swapped);
        });
#pragma unroll
        for (int d = 0; d < kDepth; ++d) {
          values[d] = cast<Wide>(job.conjugate ? conjugate(given[d]) : given[d]);
        }
      }
    });
    dispatch_type(job.to.dtype, [&](auto type) {
      for_each_element([&](int d, int64_t row) {
        store<kNative>(to + row * job.to.strides[0], job.to.byte_swapped,
                       cast<decltype(type)>(values[d]));
      });
    });
  });
}

bool is_native(const Conversion& job, const Strided& side) {
  return !side.byte_swapped && address_bits(side.data) % alignment_of(side.dtype) == 0 &&
         std::all_of(side.strides, side.strides + job.ndim,
                     [&](int64_t stride) { return stride % item_size(side.dtype) == 0; });
}

// One native side of a job of at most two axes.
Dense as_dense(const Conversion& job, const Strided& side) {
  const int size = item_size(side.dtype);
  return {side.data, job.ndim == 2 ? side.strides[0] / size : 0, side.strides[job.ndim - 1] / size};
}

}  // namespace

void StreamQueue::convert(const Conversion& given) {
  Conversion job = given;
  // A plain copy keeps every bit of a NaN, which a trip through float32 would not.
  if (job.from.dtype == job.to.dtype && item_size(job.to.dtype) == 2)
    job.from.dtype = job.to.dtype = PSM_UINT16;
  int64_t count = 1;
  for (int axis = 0; axis < job.ndim; ++axis) count *= job.shape[axis];
  const bool native = is_native(job, job.from) && is_native(job, job.to);
  if (native && job.from.dtype == job.to.dtype && !job.conjugate && job.ndim <= 2) {
    const Dense from = as_dense(job, job.from), to = as_dense(job, job.to);
    const int size = item_size(job.to.dtype);
    if (job.ndim == 1 && from.column_stride == 1 && to.column_stride == 1) {
      return check_cuda(
          cudaMemcpyAsync(to.data, from.data, count * size, cudaMemcpyDeviceToDevice, stream()));
    }
    const int64_t columns = job.shape[job.ndim - 1];
    return copy_matrix(*this, from, to, {count / columns, columns, columns}, size);
  }
  dispatch_type(job.from.dtype, [&]<class T>(T) {
    (native ? convert_through<Carrier<T>, true> : convert_through<Carrier<T>, false>)(*this, job,
                                                                                      count);
  });
}

}  // namespace psm::gpu
