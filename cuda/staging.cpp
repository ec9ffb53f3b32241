// Copies between host and GPU. The driver moves pageable memory on one thread, at a fraction of
// the link's speed. So the CPU's threads fill or empty a ring of pinned slots, while the GPU moves
// the slots beside them.
#include <algorithm>

#include "cuda/queue.h"

namespace psm::gpu {
namespace {

constexpr int kSlots = 3;
// Large enough to share among many threads, small enough that the ring stays in the CPU's cache.
constexpr int64_t kSlotBytes = 4 << 20;
// Below this, the driver's own copy is as fast, and a small program never pays for pinning.
constexpr int64_t kMinStagedBytes = 1 << 20;

struct Ring {
  Ring() { check_cuda(cudaMallocHost(&memory, kSlots * kSlotBytes)); }

  // The slot of this chunk, once the GPU is done with it.
  char* wait_for(int64_t chunk) {
    if (const Event& event = moved[chunk % kSlots]) check_cuda(cudaEventSynchronize(event.get()));
    return static_cast<char*>(memory) + chunk % kSlots * kSlotBytes;
  }

  void move(int64_t chunk, void* to, const void* from, int64_t bytes, cudaStream_t stream) {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    moved[chunk % kSlots] = record_event(stream);
  }

  std::mutex mutex;
  void* memory;
  Event moved[kSlots];
};

Ring& ring_of(int device) {
  return *once_per_device<Ring*>(device, [] { return new Ring; });
}

bool is_pageable(const void* host) {
  cudaPointerAttributes attributes;
  check_cuda(cudaPointerGetAttributes(&attributes, host));
  return attributes.type == cudaMemoryTypeUnregistered;
}

void copy_on_host(const char* from, char* to, int64_t bytes) {
  host_queue().convert({1,
                        {bytes},
                        {const_cast<char*>(from), PSM_UINT8, false, {1}},
                        {to, PSM_UINT8, false, {1}},
                        false});
}

int64_t chunk_count(int64_t bytes) { return (bytes + kSlotBytes - 1) / kSlotBytes; }
int64_t chunk_bytes(int64_t bytes, int64_t chunk) {
  return std::min(kSlotBytes, bytes - chunk * kSlotBytes);
}

}  // namespace

void StreamQueue::upload(const void* host, void* to, int64_t bytes) {
  refuse_capture();
  const BesideCapture beside;
  const bool pageable = is_pageable(host);
  if (!pageable || bytes < kMinStagedBytes) {
    check_cuda(cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, stream()));
    // The driver has taken its copy of pageable memory by now, but reads pinned memory in place.
    if (!pageable) finish();
    return;
  }
  Ring& ring = ring_of(device);
  const std::lock_guard lock(ring.mutex);
  for (int64_t chunk = 0; chunk < chunk_count(bytes); ++chunk) {
    const int64_t start = chunk * kSlotBytes, length = chunk_bytes(bytes, chunk);
    char* slot = ring.wait_for(chunk);
    copy_on_host(static_cast<const char*>(host) + start, slot, length);
    ring.move(chunk, static_cast<char*>(to) + start, slot, length, stream());
  }
}

void StreamQueue::download(const void* from, void* host, int64_t bytes) {
  refuse_capture();
  const BesideCapture beside;
  if (bytes < kMinStagedBytes || !is_pageable(host)) {
    check_cuda(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, stream()));
    return finish();
  }
  finish();  // Before taking the ring, which other streams could use meanwhile.
  Ring& ring = ring_of(device);
  const std::lock_guard lock(ring.mutex);
  const int64_t chunks = chunk_count(bytes);
  for (int64_t chunk = 0, fetched = 0; chunk < chunks; ++chunk) {
    for (; fetched < std::min(chunk + kSlots, chunks); ++fetched) {
      ring.move(fetched, ring.wait_for(fetched),
                static_cast<const char*>(from) + fetched * kSlotBytes, chunk_bytes(bytes, fetched),
                stream());
    }
    copy_on_host(ring.wait_for(chunk), static_cast<char*>(host) + chunk * kSlotBytes,
                 chunk_bytes(bytes, chunk));
  }
}

}  // namespace psm::gpu
