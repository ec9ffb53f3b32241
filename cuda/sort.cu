#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// CUB is called once to learn how much scratch it needs, and once to work.
template <class Run>
void with_scratch(StreamQueue& queue, Run&& run) {
  size_t bytes = 0;
  check_cuda(run(nullptr, bytes));
  check_cuda(run(queue.allocate(bytes)->data, bytes));
}

template <class Key, class Value, class Count>
void sort(StreamQueue& queue, Buffer& keys, Buffer& values, Count count, int first_bit,
          int end_bit) {
  const Buffer other_keys = queue.allocate(keys->bytes),
               other_values = queue.allocate(values->bytes);
  cub::DoubleBuffer key_pair(keys->as<Key>(), other_keys->as<Key>());
  cub::DoubleBuffer value_pair(values->as<Value>(), other_values->as<Value>());
  with_scratch(queue, [&](void* scratch, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, key_pair, value_pair, count, first_bit,
                                           end_bit, queue.stream());
  });
  if (key_pair.selector) keys = other_keys;
  if (value_pair.selector) values = other_values;
}

}  // namespace

void sort_pairs(StreamQueue& queue, Buffer& keys, Buffer& values, int64_t count, int first_bit,
                int end_bit) {
  sort<uint64_t, int64_t>(queue, keys, values, count, first_bit, end_bit);
}

void sort_narrow_pairs(StreamQueue& queue, Buffer& keys, Buffer& values, uint32_t count, int bits) {
  const bool is_wide = values->bytes > keys->bytes;
  (is_wide ? sort<uint32_t, uint64_t, uint32_t>
           : sort<uint32_t, uint32_t, uint32_t>)(queue, keys, values, count, 0, bits);
}

void exclusive_sum(StreamQueue& queue, int64_t* values, int64_t count) {
  with_scratch(queue, [&](void* scratch, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, count, queue.stream());
  });
}

}  // namespace psm::gpu
