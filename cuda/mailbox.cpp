#include "cuda/mailbox.h"

#include <algorithm>
#include <thread>

namespace psm::gpu {
namespace {

constexpr int kBoxesPerBatch = 16;
// About 20 microseconds. A longer wait also asks whether the GPU has failed.
constexpr int kSpins = 1 << 15;

struct Spares {
  void add_batch(const Device& device) {
    const BesideCapture beside;
    boxes.reserve(boxes.capacity() + kBoxesPerBatch);  // So that giving one back cannot fail.
    void *drafts, *letters;
    // Not from the pool, of which they would keep a whole chunk from being trimmed.
    check_cuda(cudaMalloc(&drafts, kBoxesPerBatch * sizeof(Mailbox::Draft)));
    check_cuda(
        cudaMemsetAsync(drafts, 0, kBoxesPerBatch * sizeof(Mailbox::Draft), device.private_stream));
    check_cuda(cudaStreamSynchronize(device.private_stream));
    check_cuda(
        cudaHostAlloc(&letters, kBoxesPerBatch * sizeof(Mailbox::Letter), cudaHostAllocPortable));
    for (int i = 0; i < kBoxesPerBatch; ++i) {
      boxes.push_back(
          {static_cast<Mailbox::Draft*>(drafts) + i, static_cast<Mailbox::Letter*>(letters) + i});
    }
  }

  std::mutex mutex;
  std::vector<Mailbox::Address> boxes;
};

Spares& spares_of(const StreamQueue& queue) {
  return *once_per_device<Spares*>(queue.device, [] { return new Spares; });
}

}  // namespace

Mailbox::Mailbox(StreamQueue& queue) : queue_(queue) {
  queue.refuse_capture();
  Spares& spares = spares_of(queue);
  const std::lock_guard lock(spares.mutex);
  if (spares.boxes.empty()) spares.add_batch(queue.hardware);
  address = spares.boxes.back();
  spares.boxes.pop_back();
  std::fill_n(address.letter->words, kMostWords, 0);
}

Mailbox::~Mailbox() {
  if (!is_received_) {
    const BesideCapture beside;
    cudaMemsetAsync(address.draft, 0, sizeof(Draft), queue_.stream());
    cudaStreamSynchronize(queue_.stream());
  }
  Spares& spares = spares_of(queue_);
  const std::lock_guard lock(spares.mutex);
  spares.boxes.push_back(address);
}

void Mailbox::receive(uint32_t* words, int count) {
  for (int i = 0; i < count; ++i) {
    const volatile uint64_t& word = address.letter->words[i];
    for (int spins = kSpins; word == 0;) {
      if (--spins > 0) continue;
      const BesideCapture beside;
      const cudaError_t state = cudaStreamQuery(queue_.stream());
      if (state != cudaErrorNotReady) check_cuda(state);
      std::this_thread::yield();
      spins = kSpins;
    }
    words[i] = static_cast<uint32_t>(word);
  }
  is_received_ = true;
}

}  // namespace psm::gpu
