#include "cuda/history.h"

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

const Event& Progress::fence() {
  if (fence_ || !can_use_default_stream()) return fence_;
  is_idle_ = cudaStreamQuery(nullptr) != cudaErrorNotReady;
  fence_ = record_event(nullptr);

  return fence_;
}

bool Progress::has_passed(const Event& event) {
  if (event == passed_ || (event == fence_ && is_idle_)) return true;
  if (!has_happened(event)) return false;
  passed_ = event;
  return true;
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
  return all_uses(*this, [&](const Use& use) { return use.stream == stream.id; });
}

bool History::seal(Progress& progress) {
  return all_uses(*this, [&](Use& use) { return use.event || (use.event = progress.fence()); });
}

bool History::is_done(Progress& progress) {
  return seal(progress) &&
         all_uses(*this, [&](const Use& use) { return progress.has_passed(use.event); });
}

void History::wait() const {
  all_uses(*this,
           [](const Use& use) { return cudaEventSynchronize(use.event.get()) == cudaSuccess; });
}

}  // namespace psm::gpu
