// Checks an index, a few elements to a thread. The host must wait for the verdict, so the kernel
// writes that straight into the host's memory: a good index costs one launch and no copy.
#include <mutex>
#include <vector>

#include "cuda/launch.cuh"

namespace psm::gpu {
namespace {

constexpr int kDepth = 4;  // Loads that a thread has in flight.

// A word of pinned memory that one call has to itself.
class Flag {
 public:
  Flag() {
    const std::lock_guard lock(spare().mutex);
    std::vector<int*>& words = spare().words;
    if (words.empty()) {
      const BesideCapture beside;
      int* page;
      check_cuda(cudaHostAlloc(&page, kPageWords * sizeof(int), cudaHostAllocPortable));
      words.reserve(words.capacity() + kPageWords);  // So that giving one back cannot fail.
      for (int i = 0; i < kPageWords; ++i) words.push_back(page + i);
    }
    word = words.back();
    words.pop_back();
    *word = 0;
  }
  Flag(const Flag&) = delete;
  ~Flag() {
    const std::lock_guard lock(spare().mutex);
    spare().words.push_back(word);
  }

  int* word;

 private:
  static constexpr int kPageWords = 1024;
  struct Spare {
    std::mutex mutex;
    std::vector<int*> words;
  };
  static Spare& spare() {
    static Spare* const instance = new Spare;
    return *instance;
  }
};

// Calls report(position) for the first fault among each thread's elements.
template <class Report>
void scan(const StreamQueue& queue, Indices index, int64_t count, int64_t lowest, int64_t extent,
          Report report) {
  const int64_t band = divide_up(count, kDepth);
  for_each(queue, band, [=] __device__(int64_t first) {
    int64_t fault = -1;
#pragma unroll
    for (int d = kDepth - 1; d >= 0; --d) {
      const int64_t position = min(first + d * band, count - 1), value = index[position];
      if (value < lowest || value >= extent) fault = position;
    }
    if (fault >= 0) report(fault);
  });
}

}  // namespace

int64_t StreamQueue::first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) {
  refuse_capture();
  const Flag flag;
  int* const found = flag.word;
  scan(*this, index, count, lowest, extent, [=] __device__(int64_t) { *found = 1; });
  finish();
  if (!*found) return -1;

  const Buffer first = allocate_filled(sizeof(int64_t), 0xff);
  auto* const position = first->as<unsigned long long>();
  scan(*this, index, count, lowest, extent,
       [=] __device__(int64_t fault) { atomicMin(position, fault); });
  return read(first->as<int64_t>());
}

}  // namespace psm::gpu
