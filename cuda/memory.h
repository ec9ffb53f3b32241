// GPU memory: CUDA's stream-ordered pool behind a short list of recently freed blocks, which
// serves a loop's allocations without a driver call.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>

#include "cuda/history.h"

namespace psm::gpu {

class Pool;

// What stays of a Block until its memory can be used again.
struct Allocation {
  void* address = nullptr;
  int64_t capacity = 0;
  History history;
  // Set when work that `history` does not know may be queued on it, on any stream.
  bool is_untracked = false;
  // Set for another library's memory.
  void (*release)(void* owner) = nullptr;
  void* owner = nullptr;
  int64_t foreign_bytes = 0;
};

struct Block : Memory {
  explicit Block(Pool& pool) : pool(pool) {}
  ~Block() override;

  Pool& pool;
  Allocation allocation;
};

// The device must be current in every call but retire(), which makes no call of CUDA.
class Pool {
 public:
  static Pool& of(const Device& device);
  explicit Pool(const Device& device);

  // Memory that `stream` may use from here on.
  std::shared_ptr<Block> allocate(int64_t bytes, const Stream& stream);
  // Memory that any stream may use at once.
  std::shared_ptr<Block> allocate_now(int64_t bytes);
  // Keeps the buffers for as long as the graph that `stream` is captured in, or any copy of it.
  void give_to_graph(cudaStream_t stream, std::vector<Buffer> buffers);
  void retire(Allocation allocation);

  // Lets go of what finished work and destroyed graphs were holding. It waits only if queued work
  // holds a great deal of other libraries' memory.
  void collect();
  // Waits for the GPU if too much memory can be reused in no other way.
  void limit_untracked();
  void synchronize();
  void trim();
  void stats(int64_t& in_use, int64_t& cached);

  // Guards the lists below, and the History of every block.
  std::mutex mutex;

 private:
  void* allocate_from_cuda(int64_t capacity, cudaStream_t stream);
  std::vector<Allocation> take_finished_foreign();
  void shrink_recent(size_t count, int64_t bytes);

  const Device& device_;
  cudaMemPool_t handle_;
  int64_t in_use_ = 0, recent_bytes_ = 0, untracked_bytes_ = 0;
  std::deque<Allocation> recent_, untracked_, foreign_;
  std::atomic<bool> has_garbage_ = false;
  // Of `foreign_`, whose last entries have come since the GPU was last asked about it.
  int64_t foreign_bytes_ = 0, unseen_bytes_ = 0;
  size_t unseen_count_ = 0;
  std::chrono::steady_clock::time_point next_look_;

  // Filled by a thread of the driver's, which must not wait for one that is calling CUDA.
  std::mutex graph_mutex_;
  std::vector<Buffer> from_graphs_;
};

}  // namespace psm::gpu
