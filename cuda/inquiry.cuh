// A kernel that finds something out for the host. Its blocks gather a Finding, which starts as
// zeros, and the last of them mails it.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/mailbox.h"

namespace psm::gpu {

constexpr int kInquiryThreads = 256;
// A lone block keeps the finding in shared memory, and mails it sooner.
constexpr int kLoneThreads = 1024;

// Each block ends with an atomic on one word, so there are no more than fill the GPU.
inline Grid inquiry_grid(const StreamQueue& queue, int64_t threads) {
  if (threads <= kLoneThreads) return {1, unsigned(round_up(std::max<int64_t>(threads, 1), kWarp))};
  const int64_t most = resident_threads(queue.hardware) / kInquiryThreads;
  const unsigned blocks = std::min(divide_up(threads, kInquiryThreads), most);
  return {blocks, kInquiryThreads};
}

// A word of a finding, which may be out of date: a look that spares atomics, where they are slow.
template <class Word>
__device__ Word glance(const Word& word) {
  return __isShared(&word) ? 0 : word;
}

template <class Word>
__device__ void raise_to(Word& word, std::type_identity_t<Word> value) {
  if (value > glance(word)) atomicMax(&word, value);
}

// A plain store updates the L1 cache, so that neighbours see it.
template <class Word>
__device__ void mark(Word& flag) {
  if (__isShared(&flag)) return void(atomicMax(&flag, Word{1}));
  if (!flag) flag = 1;
}

// The lowest of the positions reported, or -1.
struct FirstFault {
  __device__ void report(int64_t position) { raise_to(complement, ~position); }
  PSM_INLINE int64_t position() const { return ~complement; }

  unsigned long long complement;
};

// The kernel's argument.
template <class Finding>
struct Sender {
  static constexpr int kWords = sizeof(Finding) / sizeof(uint32_t);
  static_assert(sizeof(Finding) % sizeof(uint32_t) == 0 && kWords <= Mailbox::kMostWords);

  // Every thread calls `open` first, and `send` last.
  __device__ Finding& open() const {
    return gridDim.x == 1 ? open_in_block() : *reinterpret_cast<Finding*>(address.draft->words);
  }
  __device__ void send() const {
    __shared__ bool is_last;
    __syncthreads();
    if (gridDim.x == 1) return send_from_block();
    if (threadIdx.x == 0) {
      __threadfence();
      is_last = atomicInc(&address.draft->finished_blocks, gridDim.x - 1) == gridDim.x - 1;
      __threadfence();
    }
    __syncthreads();
    if (is_last && threadIdx.x < kWords) post(atomicExch(address.draft->words + threadIdx.x, 0));
  }

  // The same for a finding that one block makes alone. A barrier must come between them.
  __device__ Finding& open_in_block() const {
    if (threadIdx.x < kWords) words_in_block()[threadIdx.x] = 0;
    __syncthreads();
    return *reinterpret_cast<Finding*>(words_in_block());
  }
  __device__ void send_from_block() const {
    if (threadIdx.x < kWords) post(words_in_block()[threadIdx.x]);
  }

  Mailbox::Address address;
  Finding* copy = nullptr;  // For later kernels, if they need it.

 private:
  __device__ static uint32_t* words_in_block() {
    __shared__ alignas(Finding) uint32_t words[kWords];
    return words;
  }
  __device__ void post(uint32_t word) const {
    address.letter->words[threadIdx.x] = uint64_t{1} << 32 | word;
    if (copy) reinterpret_cast<uint32_t*>(copy)[threadIdx.x] = word;
  }
};

template <class Finding>
Finding receive(Mailbox& mailbox) {
  uint32_t words[Sender<Finding>::kWords];
  mailbox.receive(words, Sender<Finding>::kWords);
  return reinterpret<Finding>(words);
}

template <class Finding, class Body>
__global__ void __launch_bounds__(kLoneThreads)
    inquiry_kernel(int64_t count, const __grid_constant__ Body body, Sender<Finding> sender) {
  Finding& finding = sender.open();
  wait_for_earlier_kernels();
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    body(i, finding);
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
