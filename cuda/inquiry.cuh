// A kernel that finds something out for the host. Its blocks gather a Finding, which starts as
// zeros, and the last of them mails it.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/mailbox.h"

namespace psm::gpu {

constexpr int kInquiryThreads = 256;

// Each block ends with an atomic on one word, so there are no more than fill the GPU.
inline Grid inquiry_grid(const StreamQueue& queue, int64_t threads) {
  const int64_t most = resident_threads(queue.hardware) / kInquiryThreads;
  const unsigned blocks = std::clamp<int64_t>(divide_up(threads, kInquiryThreads), 1, most);
  return {blocks, kInquiryThreads};
}

// The lowest of the positions reported, or -1.
struct FirstFault {
  __device__ void report(int64_t position) {
    if (uint64_t(~position) > complement) atomicMax(&complement, ~position);
  }
  PSM_INLINE int64_t position() const { return ~complement; }

  unsigned long long complement;
};

// The kernel's argument.
template <class Finding>
struct Sender {
  static constexpr int kWords = sizeof(Finding) / sizeof(uint32_t);
  static_assert(sizeof(Finding) % sizeof(uint32_t) == 0 && kWords <= Mailbox::kMostWords);

  __device__ Finding& finding() const { return *reinterpret_cast<Finding*>(address.draft->words); }

  // Every thread calls it, last.
  __device__ void send() const {
    __shared__ bool is_last;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      const unsigned others = gridDim.x - 1;
      is_last = others == 0 || atomicInc(&address.draft->finished_blocks, others) == others;
      __threadfence();
    }
    __syncthreads();
    if (!is_last || threadIdx.x >= kWords) return;
    const uint32_t word = atomicExch(address.draft->words + threadIdx.x, 0);
    address.letter->words[threadIdx.x] = uint64_t{1} << 32 | word;
    if (copy) reinterpret_cast<uint32_t*>(copy)[threadIdx.x] = word;
  }

  Mailbox::Address address;
  Finding* copy = nullptr;  // For later kernels, if they need it.
};

template <class Finding>
Finding receive(Mailbox& mailbox) {
  uint32_t words[Sender<Finding>::kWords];
  mailbox.receive(words, Sender<Finding>::kWords);
  return reinterpret<Finding>(words);
}

template <class Finding, class Body>
__global__ void inquiry_kernel(int64_t count, const __grid_constant__ Body body,
                               Sender<Finding> sender) {
  wait_for_earlier_kernels();
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    body(i, sender.finding());
  }
  sender.send();
}

// Calls body(i, finding) on the GPU for each i below `count`, and waits for the result.
template <class Finding, class Body>
Finding inquire(StreamQueue& queue, int64_t count, const Body& body) {
  Mailbox mailbox(queue);
  launch(queue, inquiry_kernel<Finding, Body>, inquiry_grid(queue, count), count, body,
         Sender<Finding>{mailbox.address});
  return receive<Finding>(mailbox);
}

}  // namespace psm::gpu
