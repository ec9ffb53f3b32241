// Takes the place of cuda/ in a CPU-only build.
#include "core/error.h"
#include "core/gpu.h"

namespace psm::gpu {
namespace {

[[noreturn]] void refuse() {
  fail(PSM_RUNTIME_ERROR, "no GPU can be used: this build of pysparsemm was made without CUDA");
}

}  // namespace

const char* architectures() { return ""; }
int count() { return 0; }

std::unique_ptr<Queue> open_queue(psm_context) { refuse(); }
std::unique_ptr<Queue> open_private_queue(int) { refuse(); }
int current() { refuse(); }
int device_of(const void*) { refuse(); }
void stream_wait(psm_context, void*) { refuse(); }
void synchronize(int) { refuse(); }
void memory_stats(int, int64_t&, int64_t&) { refuse(); }
void trim_memory(int) { refuse(); }
Buffer allocate_result(psm_context, int64_t) { refuse(); }
Buffer wrap(psm_context, int64_t, void (*)(void*), void*) { refuse(); }
void export_buffer(psm_context, const Buffer&, bool) { refuse(); }

}  // namespace psm::gpu
