#include "cuda/history.h"

#include <algorithm>

namespace psm::gpu {
namespace {

// A failed GPU runs nothing more, so an error counts as done.
bool has_happened(const Event& event) { return cudaEventQuery(event.get()) != cudaErrorNotReady; }

}  // namespace

bool can_use_default_stream() {
  cudaStreamCaptureStatus status;
  if (cudaStreamIsCapturing(nullptr, &status) == cudaSuccess) return true;
  cudaGetLastError();
  return false;
}

Event record_event(cudaStream_t stream) {
  cudaEvent_t handle;
  check_cuda(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming));
  Event event(handle, [](cudaEvent_t handle) {
    if (!is_forked()) cudaEventDestroy(handle);
  });
  check_cuda(cudaEventRecord(handle, stream));
  return event;
}

void History::order(const Stream& stream, bool write) {
  const auto wait_for = [&](Use& use) {
    if (use.stream == stream.id) return;
    const Event event = use.event ? use.event : record_event(nullptr);
    check_cuda(cudaStreamWaitEvent(stream.handle, event.get()));
    if (!is_shared) use.event = event;
  };
  const auto is_own = [&](const Use& use) { return use.stream == stream.id; };
  // A stream that has read since the last write has waited for it.
  if (write_ && (is_shared || std::none_of(reads_.begin(), reads_.end(), is_own)))
    wait_for(*write_);
  if (write) std::for_each(reads_.begin(), reads_.end(), wait_for);
}

void History::add(const Stream& stream, const Event& event, bool write) {
  if (write) {
    write_ = {stream.id, event};
    reads_.clear();
    return;
  }
  for (Use& use : reads_) {
    if (use.stream != stream.id) continue;
    use.event = event;
    return;
  }
  if (!reads_.empty()) {
    const BesideCapture beside;
    std::erase_if(reads_, [](const Use& use) { return use.event && has_happened(use.event); });
  }
  reads_.push_back({stream.id, event});
}

bool History::is_confined_to(const Stream& stream) const {
  const auto is_own = [&](const Use& use) { return use.stream == stream.id; };
  return (!write_ || is_own(*write_)) && std::all_of(reads_.begin(), reads_.end(), is_own);
}

bool History::is_done() {
  Event now;
  bool done = true;
  const auto poll = [&](Use& use) {
    if (!use.event && !now && can_use_default_stream()) now = record_event(nullptr);
    if (!use.event) use.event = now;
    done = done && use.event && has_happened(use.event);
  };
  if (write_) poll(*write_);
  std::for_each(reads_.begin(), reads_.end(), poll);
  return done;
}

}  // namespace psm::gpu
