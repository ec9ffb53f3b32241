#include "cuda/memory.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/error.h"

namespace psm::gpu {
namespace {

// Enough for the temporaries of a loop. Beyond it, CUDA's pool does better: it merges and splits.
constexpr size_t kRecentCount = 64;
constexpr int64_t kRecentBytes = int64_t{256} << 20;
// Waiting for the whole GPU once in so many bytes or blocks costs little beside filling them.
constexpr size_t kUntrackedCount = 4096;
constexpr int64_t kUntrackedBytes = int64_t{512} << 20;

// compute-sanitizer sees only CUDA's own allocations, so for it none is reused or rounded up. Their
// padding, which kernels may load but must not use, then holds NaN or -1.
const bool kIsSanitized = std::getenv("PYSPARSEMM_SANITIZE");

// Asking the GPU whether other libraries' arrays can go costs as much as a launch. A loop of small
// calls does it once in so long, or in so many bytes.
constexpr std::chrono::microseconds kLookInterval{100};
constexpr int64_t kUnseenBytes = 16 << 20;
// With more held up by work from before the previous call, the host stops running ahead.
constexpr int64_t kForeignBytes = int64_t{1} << 30;

// Sixteen sizes to an octave, so that a block fits requests of about its size.
int64_t capacity_for(int64_t bytes) {
  const uint64_t padded = bytes + Memory::kPadding;
  if (kIsSanitized) return padded;
  const uint64_t step = std::max<uint64_t>(512, std::bit_floor(padded) / 16);
  return round_up(padded, step);
}

}  // namespace

Block::~Block() {
  if (!is_forked() && (allocation.address || allocation.release))
    pool.retire(std::move(allocation));
}

Pool& Pool::of(const Device& device) {
  return *once_per_device<Pool*>(device.ordinal, [&] { return new Pool(device); });
}

Pool::Pool(const Device& device) : device_(device) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device.ordinal;
  check_cuda(cudaMemPoolCreate(&handle_, &properties));
  uint64_t keep = UINT64_MAX;
  check_cuda(cudaMemPoolSetAttribute(handle_, cudaMemPoolAttrReleaseThreshold, &keep));
}

void* Pool::allocate_from_cuda(int64_t capacity, cudaStream_t stream) {
  const auto refuse = [&] {
    fail(PSM_MEMORY_ERROR, "out of memory on cuda:", device_.ordinal, " when asking for ", capacity,
         " bytes");
  };
  if (capacity > device_.memory_bytes) refuse();
  const BesideCapture beside;
  shrink_recent(kRecentCount, kRecentBytes);
  void* address;
  cudaError_t error = cudaMallocFromPoolAsync(&address, capacity, handle_, stream);
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    trim();
    error = cudaMallocFromPoolAsync(&address, capacity, handle_, stream);
  }
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    trim();  // A failed request may leave the pool holding all that it could get.
    refuse();
  }
  check_cuda(error);
  return address;
}

std::shared_ptr<Block> Pool::allocate(int64_t bytes, const Stream& stream) {
  auto block = std::make_shared<Block>(*this);
  Allocation& allocation = block->allocation;
  const int64_t capacity = capacity_for(bytes);

  std::unique_lock lock(mutex);
  const auto last = recent_.rbegin() + std::min(recent_.size(), kRecentCount);
  const auto found = std::find_if(recent_.rbegin(), last, [&](const Allocation& candidate) {
    return candidate.capacity == capacity && candidate.history.is_confined_to(stream);
  });
  if (found != last && !kIsSanitized) {
    allocation.address = found->address;
    recent_.erase(std::next(found).base());
    recent_bytes_ -= capacity;
  } else {
    lock.unlock();
    allocation.address = allocate_from_cuda(capacity, stream.handle);
    if (kIsSanitized) {
      check_cuda(cudaMemsetAsync(static_cast<char*>(allocation.address) + bytes, 0xff,
                                 Memory::kPadding, stream.handle));
    }
    lock.lock();
  }
  allocation.capacity = capacity;
  in_use_ += capacity;
  block->data = allocation.address;
  block->bytes = bytes;
  return block;
}

std::shared_ptr<Block> Pool::allocate_now(int64_t bytes) {
  const BesideCapture beside;
  unsigned long long id;
  check_cuda(cudaStreamGetId(device_.private_stream, &id));
  auto block = allocate(bytes, {device_.private_stream, id});
  check_cuda(cudaStreamSynchronize(device_.private_stream));
  return block;
}

void Pool::give_to_graph(cudaStream_t stream, std::vector<Buffer> buffers) {
  struct Gift {
    Pool& pool;
    std::vector<Buffer> buffers;
  };
  const auto take_back = [](void* pointer) {
    const std::unique_ptr<Gift> gift(static_cast<Gift*>(pointer));
    const std::lock_guard lock(gift->pool.graph_mutex_);
    for (Buffer& buffer : gift->buffers) gift->pool.from_graphs_.push_back(std::move(buffer));
    gift->pool.has_garbage_ = true;
  };
  cudaStreamCaptureStatus status;
  cudaGraph_t graph;
  check_cuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  if (status != cudaStreamCaptureStatusActive) return;
  cudaUserObject_t object;
  check_cuda(cudaUserObjectCreate(&object, new Gift{*this, std::move(buffers)}, take_back, 1,
                                  cudaUserObjectNoDestructorSync));
  check_cuda(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
}

void Pool::retire(Allocation allocation) {
  const std::lock_guard lock(mutex);
  in_use_ -= allocation.capacity;
  if (allocation.release) {
    foreign_bytes_ += allocation.foreign_bytes;
    unseen_bytes_ += allocation.foreign_bytes;
    ++unseen_count_;
    foreign_.push_back(std::move(allocation));
    has_garbage_ = true;
  } else {
    (allocation.is_untracked ? untracked_bytes_ : recent_bytes_) += allocation.capacity;
    (allocation.is_untracked ? untracked_ : recent_).push_back(std::move(allocation));
  }
}

void Pool::collect() {
  if (!has_garbage_.load(std::memory_order_relaxed)) return;
  has_garbage_ = false;
  // Both are let go outside the locks: an owner's release may call this library again.
  std::vector<Buffer> from_graphs;
  {
    const std::lock_guard lock(graph_mutex_);
    from_graphs.swap(from_graphs_);
  }
  for (const Allocation& allocation : take_finished_foreign()) allocation.release(allocation.owner);
}

std::vector<Allocation> Pool::take_finished_foreign() {
  std::vector<Allocation> done;
  std::unique_lock lock(mutex);
  if (foreign_.empty()) return done;
  has_garbage_ = true;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_ && unseen_bytes_ < kUnseenBytes) return done;
  next_look_ = now + kLookInterval;
  unseen_bytes_ = 0;

  const BesideCapture beside;
  Progress progress;
  const size_t newest = std::exchange(unseen_count_, 0);
  for (size_t i = foreign_.size() - std::min(newest, foreign_.size()); i < foreign_.size(); ++i) {
    foreign_[i].history.seal(progress);
  }
  done.reserve(foreign_.size());
  while (!foreign_.empty() && done.size() < done.capacity()) {
    History& oldest = foreign_.front().history;
    if (oldest.is_done(progress)) {
      foreign_bytes_ -= foreign_.front().foreign_bytes;
      done.push_back(std::move(foreign_.front()));
      foreign_.pop_front();
      continue;
    }
    // The newest are never waited for, so that the GPU has work meanwhile.
    if (foreign_bytes_ <= kForeignBytes || foreign_.size() <= newest || !oldest.seal(progress))
      break;
    const History awaited = oldest;
    lock.unlock();
    awaited.wait();
    lock.lock();
    progress = {};  // Other threads may have added work that its fence does not follow.
  }
  return done;
}

void Pool::shrink_recent(size_t count, int64_t bytes) {
  const std::lock_guard lock(mutex);
  while (recent_.size() > count || recent_bytes_ > bytes) {
    Allocation& oldest = recent_.front();
    // Freed on the default stream where that suffices, so that its next allocation can reuse it.
    Stream stream;
    if (!can_use_default_stream()) return;
    if (!oldest.history.is_confined_to(stream)) stream = {device_.private_stream, 0};
    oldest.history.order(stream, true);
    check_cuda(cudaFreeAsync(oldest.address, stream.handle));
    recent_bytes_ -= oldest.capacity;
    recent_.pop_front();
  }
}

void Pool::limit_untracked() {
  {
    const std::lock_guard lock(mutex);
    if (untracked_bytes_ <= kUntrackedBytes && untracked_.size() <= kUntrackedCount) return;
  }
  synchronize();
}

void Pool::synchronize() {
  collect();
  // Only what was retired before the wait is known to be done after it.
  std::deque<Allocation> untracked, foreign;
  {
    const std::lock_guard lock(mutex);
    untracked.swap(untracked_);
    foreign.swap(foreign_);
    foreign_bytes_ = unseen_bytes_ = unseen_count_ = 0;
    untracked_bytes_ = 0;
  }
  const cudaError_t error = cudaDeviceSynchronize();
  {
    const std::lock_guard lock(mutex);
    for (Allocation& allocation : untracked) {
      if (error == cudaSuccess) allocation = {allocation.address, allocation.capacity, {}};
      (error == cudaSuccess ? recent_bytes_ : untracked_bytes_) += allocation.capacity;
      (error == cudaSuccess ? recent_ : untracked_).push_back(std::move(allocation));
    }
    for (; error != cudaSuccess && !foreign.empty(); foreign.pop_back()) {
      foreign_bytes_ += foreign.back().foreign_bytes;
      foreign_.push_front(std::move(foreign.back()));
    }
  }
  check_cuda(error);
  for (const Allocation& allocation : foreign) allocation.release(allocation.owner);
}

void Pool::trim() {
  synchronize();
  shrink_recent(0, 0);
  check_cuda(cudaDeviceSynchronize());
  check_cuda(cudaMemPoolTrimTo(handle_, 0));
}

void Pool::stats(int64_t& in_use, int64_t& cached) {
  collect();
  const std::lock_guard lock(mutex);
  uint64_t reserved;
  check_cuda(cudaMemPoolGetAttribute(handle_, cudaMemPoolAttrReservedMemCurrent, &reserved));
  in_use = in_use_;
  cached = std::max<int64_t>(reserved - in_use_, 0);
}

}  // namespace psm::gpu
