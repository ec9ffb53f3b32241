// The first pass over an index, which checks it and may group its entries by target.
//
// The host needs the verdict before the call returns, but need not wait before it launches the
// kernel that writes: that kernel reads the verdict itself, and does nothing if it is bad.
#pragma once

#include <optional>

#include "core/strided_jobs.h"
#include "cuda/inquiry.cuh"

namespace psm::gpu {

// Positions are kept in 32 bits.
constexpr int64_t kMaxGroupedCount = 1 << 30;
constexpr int kMaxBucketSize = 32;

enum class Grouping {
  none,
  last,    // A slot is one word: the position of the target's last entry.
  buckets  // A slot is a Bucket.
};

// The entries of a target, in no fixed order. The last heads a chain of any others.
struct alignas(16) Bucket {
  static constexpr int kHeld = 3;

  int32_t entries[kHeld];
  int32_t count;  // In a hash table, without the entry that took the slot.
};

struct Verdict {
  PSM_INLINE bool allows_work() const { return fault.position() < 0 && !is_crowded; }

  FirstFault fault;
  unsigned long long is_crowded;  // A bucket would be too large, so the buckets were given up.
};

// A slot for each target or, where few of those are used, a hash table. Positions count from 1
// here, so that an empty slot is zero.
struct Groups {
  Groups(const Targets& job, Grouping grouping);

  // Of a slot that holds the position `entry`.
  __device__ int64_t target(int64_t slot, int32_t entry) const {
    return is_hashed ? job.target(entry - 1) : slot;
  }
  int64_t bytes() const;

  Targets job;
  bool is_hashed;
  int64_t count, slot_words;
  int32_t* slots = nullptr;
  int32_t* links = nullptr;  // From an entry of a bucket's chain to the next.
};

class Scan {
 public:
  Scan(StreamQueue& queue, const Targets& job, Grouping grouping);

  // Null if there was nothing to find out.
  const Verdict* on_gpu() const { return memory_ ? memory_->as<Verdict>() : nullptr; }
  Verdict wait() { return mailbox_ ? receive<Verdict>(*mailbox_) : Verdict{}; }

  Groups groups;

 private:
  Buffer memory_;
  std::optional<Mailbox> mailbox_;
};

}  // namespace psm::gpu
