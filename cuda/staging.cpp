// Copies between host and GPU. The driver moves pageable memory on one thread, at a fraction of
// the link's speed. So pieces pass in order through a ring of pinned slots: several CPU threads
// fill or empty slots while the GPU moves others. Only the calling thread talks to CUDA, whose
// locks would make the rest wait.
#include <algorithm>
#include <thread>

#include "cuda/queue.h"

namespace psm::gpu {
namespace {

// Small, so that the link starts early and the last piece is soon done.
constexpr int64_t kSlotBytes = 256 << 10;
constexpr int64_t kSlots = 64;
// Slots that move as one, which is long on the link beside the calls that start it.
constexpr int64_t kBatchSlots = 8;
static_assert(kSlots % kBatchSlots == 0, "a batch must not wrap around the ring");
// Enough to keep the link busy. With more, the GPU must fetch a slot from several cores' caches.
constexpr int64_t kUploadThreads = 4, kDownloadThreads = 6;
// A larger array comes from memory, which gives each thread less, so it gets twice as many.
constexpr int64_t kMaxCachedBytes = 24 << 20;
// Below this, the driver's own copy is as fast, and a small program never pays for pinning.
constexpr int64_t kMinStagedBytes = 1 << 20;
constexpr int64_t kPageBytes = 4 << 10, kHugePageBytes = 2 << 20;

struct Ring {
  Ring() { check_cuda(cudaMallocHost(&memory, kSlots * kSlotBytes)); }

  std::mutex mutex;
  void* memory;
  Event idle;  // Follows the last move.
};

// One copy through the ring. The first side may run ahead of the second by as many slots as there
// are.
class Transfer {
 public:
  Transfer(const StreamQueue& queue, char* host, char* device, int64_t bytes, bool uploads)
      : ring_(*once_per_device<Ring*>(queue.device, [] { return new Ring; })),
        lock_(ring_.mutex),
        stream_(queue.stream()),
        host_(host),
        device_(device),
        bytes_(bytes),
        pieces_(divide_up(bytes, kSlotBytes)),
        uploads_(uploads) {}

  void run() {
    if (ring_.idle) check_cuda(cudaEventSynchronize(ring_.idle.get()));
    // The caller is sure of a turn: there is one for each thread, and no other ends without it.
    const std::thread::id caller = std::this_thread::get_id();
    const int64_t threads = uploads_ ? kUploadThreads : kDownloadThreads;
    host_parallel_for(bytes_ > kMaxCachedBytes ? 2 * threads : threads, [&](int64_t) {
      if (std::this_thread::get_id() == caller) return lead();
      while (claimed_ < pieces_) copy_piece();
    });
    lead();
  }

 private:
  struct Move {
    int64_t end;
    Event done;
  };

  char* slot_of(int64_t piece) const {
    return static_cast<char*>(ring_.memory) + piece % kSlots * kSlotBytes;
  }
  int64_t bytes_of(int64_t first, int64_t end) const {
    return std::min(bytes_, end * kSlotBytes) - first * kSlotBytes;
  }

  // Copies the next piece between its slot and the host's array, if its slot is ready.
  void copy_piece() {
    int64_t piece = claimed_;
    if (piece >= std::min(pieces_, moved_ + (uploads_ ? kSlots : 0)))
      return std::this_thread::yield();
    if (!claimed_.compare_exchange_strong(piece, piece + 1)) return;
    char *slot = slot_of(piece), *host = host_ + piece * kSlotBytes;
    memcpy(uploads_ ? slot : host, uploads_ ? host : slot, bytes_of(piece, piece + 1));
    copied_through_[piece % kSlots] = piece + 1;
  }

  // Notes what both sides have finished, and starts the moves that this allows.
  void advance() {
    while (copied_through_[copied_ % kSlots] == copied_ + 1) ++copied_;
    for (; !moves_.empty(); moves_.pop_front()) {
      const cudaError_t state = cudaEventQuery(moves_.front().done.get());
      if (state == cudaErrorNotReady) break;
      check_cuda(state);
      moved_ = moves_.front().end;
    }
    for (int64_t end; queued_ < pieces_; queued_ = end) {
      end = std::min(queued_ + kBatchSlots, pieces_);
      if (end > copied_ + (uploads_ ? 0 : kSlots)) return;
      char *slot = slot_of(queued_), *device = device_ + queued_ * kSlotBytes;
      check_cuda(cudaMemcpyAsync(
          uploads_ ? device : slot, uploads_ ? slot : device, bytes_of(queued_, end),
          uploads_ ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost, stream_));
      moves_.push_back({end, ring_.idle = record_event(stream_)});
    }
  }

  void lead() {
    try {
      for (advance(); queued_ < pieces_ || claimed_ < pieces_; advance()) copy_piece();
    } catch (...) {
      claimed_ = pieces_;  // Lets the other threads go.
      throw;
    }
  }

  Ring& ring_;
  const std::lock_guard<std::mutex> lock_;
  const cudaStream_t stream_;
  char *const host_, *const device_;
  const int64_t bytes_, pieces_;
  const bool uploads_;

  // Each counts pieces from the start.
  std::atomic<int64_t> claimed_ = 0, moved_ = 0, copied_through_[kSlots] = {};
  int64_t copied_ = 0, queued_ = 0;
  std::deque<Move> moves_;
};

bool is_pageable(const void* host) {
  cudaPointerAttributes attributes;
  check_cuda(cudaPointerGetAttributes(&attributes, host));
  return attributes.type == cudaMemoryTypeUnregistered;
}

// A new array's pages cost more to fault in than to fill. Threads take them apart, while the GPU
// is still at work; pieces in order would put all threads on one huge page.
void touch_pages(char* host, int64_t bytes) {
  host_parallel_for(divide_up(bytes, kHugePageBytes), [=](int64_t piece) {
    const int64_t end = std::min(bytes, (piece + 1) * kHugePageBytes);
    for (int64_t i = piece * kHugePageBytes; i < end; i += kPageBytes) host[i] = 0;
  });
}

}  // namespace

void StreamQueue::upload(const void* host, void* to, int64_t bytes) {
  refuse_capture();
  const BesideCapture beside;
  const bool pageable = is_pageable(host);
  if (pageable && bytes >= kMinStagedBytes) {
    return Transfer(*this, static_cast<char*>(const_cast<void*>(host)), static_cast<char*>(to),
                    bytes, true)
        .run();
  }
  check_cuda(cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, stream()));
  // The driver has taken its copy of pageable memory by now, but reads pinned memory in place.
  if (!pageable) finish();
}

void StreamQueue::download(const void* from, void* host, int64_t bytes) {
  refuse_capture();
  const BesideCapture beside;
  if (bytes < kMinStagedBytes || !is_pageable(host)) {
    check_cuda(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDeviceToHost, stream()));
    return finish();
  }
  touch_pages(static_cast<char*>(host), bytes);
  finish();  // Or threads would spin, and hold the ring, for as long as the GPU computes.
  Transfer(*this, static_cast<char*>(host), static_cast<char*>(const_cast<void*>(from)), bytes,
           false)
      .run();
}

}  // namespace psm::gpu
