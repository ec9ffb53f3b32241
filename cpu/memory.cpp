#include "cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <exception>
#include <new>

#include "cpu/kernels.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

struct HostMemory final : Memory {
  explicit HostMemory(int64_t size) {
    if (size < 0 || size > INT64_MAX / 2) throw std::bad_alloc();
    // Huge pages take a 512th of the faults to fill, and of the TLB to read at random.
    const bool huge = size >= kHugePageBytes;
    const int64_t alignment = huge ? kHugePageBytes : kLineBytes;
    // Unlike the aligned allocators, malloc reuses a freed block for a request of the same size.
    block = std::malloc(size + kPadding + alignment);
    if (!block) throw std::bad_alloc();
    data = reinterpret_cast<void*>(round_up(reinterpret_cast<intptr_t>(block), alignment));
    bytes = size;
#ifdef MADV_HUGEPAGE
    if (huge) madvise(data, size, MADV_HUGEPAGE);
#endif
  }
  ~HostMemory() override { std::free(block); }

  void* block;
};

struct ThreadStorage {
  // A throw needs the variables of the C++ runtime.
  ThreadStorage() { std::current_exception(); }
  Buffer scratch[3];
};
thread_local ThreadStorage storage;

}  // namespace

Buffer allocate(int64_t bytes) { return std::make_shared<HostMemory>(bytes); }

bool claim_thread_storage() {
  constexpr size_t kAmpleBytes = 16 << 10;
  void* volatile const probe = std::malloc(kAmpleBytes);
  if (!probe) return false;
  std::free(probe);
  storage.scratch[0].reset();
  return true;
}

char* thread_scratch(int64_t bytes, Scratch use) {
  Buffer& scratch = storage.scratch[static_cast<int>(use)];
  if (!scratch || scratch->bytes < bytes) scratch = allocate(bytes);
  return scratch->as<char>();
}

}  // namespace psm::cpu
