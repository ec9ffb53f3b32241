// Where a kernel leaves a few words for the host, which sees them while later kernels already run.
// That spares clearing memory before the kernel, and a copy and a wait for the stream after it.
#pragma once

#include "cuda/queue.h"

namespace psm::gpu {

// It serves one kernel, and is ready for another owner once it is gone.
class Mailbox {
 public:
  static constexpr int kMostWords = 30;

  // On the GPU, and all zero between uses.
  struct alignas(kLineBytes) Draft {
    uint32_t words[kMostWords];
    uint32_t finished_blocks;
  };
  // In the host's memory. Each word comes below a set bit, so the order of arrival does not matter.
  struct Letter {
    volatile uint64_t words[kMostWords];
  };

  explicit Mailbox(StreamQueue& queue);
  Mailbox(const Mailbox&) = delete;
  ~Mailbox();

  // Waits for the kernel, and so for the work before it.
  void receive(uint32_t* words, int count);

  struct Address {
    Draft* draft;
    Letter* letter;
  } address;

 private:
  const StreamQueue& queue_;
  bool is_received_ = false;
};

}  // namespace psm::gpu
