// What cuda/ offers beside its Queue. core/no_gpu.cpp stands in for it in a CPU-only build.
// Each function serves the one of the like name in psm.h.
#pragma once

#include "core/queue.h"

namespace psm::gpu {

std::unique_ptr<Queue> open_queue(psm_context context);
// A queue on a stream of the library's own, which runs at once even while the caller's is captured.
std::unique_ptr<Queue> open_private_queue(int device);

const char* architectures();
int count();
int current();
int device_of(const void* data);
void stream_wait(psm_context context, void* waiter);
void synchronize(int device);
void memory_stats(int device, int64_t& in_use, int64_t& cached);
void trim_memory(int device);

// Memory for a result. Unlike Queue::allocate, it may wait for the GPU to get memory back.
Buffer allocate_result(psm_context context, int64_t bytes);
Buffer wrap(psm_context context, int64_t bytes, void (*release)(void*), void* owner);
void export_buffer(psm_context context, const Buffer& buffer, bool any_stream);

}  // namespace psm::gpu
