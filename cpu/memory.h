// Host memory: owned buffers, and each thread's scratch.
#pragma once

#include "core/queue.h"

namespace psm::cpu {

// Uninitialised.
Buffer allocate(int64_t bytes);

template <class T>
Buffer allocate(int64_t count) {
  return allocate(count * static_cast<int64_t>(sizeof(T)));
}

// Uses of scratch that may be live at once.
enum class Scratch { main, second, operand };

// Uninitialised memory for one piece of work, aligned to a cache line. The thread keeps it for
// its next piece, so the pages are mapped and likely in cache; this call ends any earlier use.
char* thread_scratch(int64_t bytes, Scratch use = Scratch::main);

// glibc allocates a thread's own variables when they are first used, and ends the process if it
// cannot. This uses them ahead of the need, or returns false if the heap is full already.
bool claim_thread_storage();

}  // namespace psm::cpu
