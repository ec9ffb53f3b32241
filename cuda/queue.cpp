// Stream order for buffers, and the functions of core/gpu.h that are built on it.
#include "cuda/queue.h"

#include "core/error.h"

namespace psm::gpu {
namespace {

Allocation& allocation_of(const Buffer& buffer) { return static_cast<Block&>(*buffer).allocation; }

bool is_default(cudaStream_t stream) { return !stream || stream == cudaStreamLegacy; }

bool is_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (!is_default(stream)) check_cuda(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

template <class Body>
void with_pool(int ordinal, Body&& body) {
  Pool& pool = Pool::of(device_at(ordinal));
  const ScopedDevice scope(ordinal);
  body(pool);
}

}  // namespace

StreamQueue::StreamQueue(const Device& device, cudaStream_t stream)
    : Queue(device.ordinal), hardware(device), scope_(device.ordinal), pool_(Pool::of(device)) {
  if (!is_default(stream)) {
    capturing_ = is_captured(stream);
    unsigned long long id = 0;
    if (!capturing_) check_cuda(cudaStreamGetId(stream, &id));
    stream_ = {stream, id};
  }
}

StreamQueue::~StreamQueue() {
  try {
    publish();
  } catch (const std::exception&) {
    // Only a failed GPU gets here, and the next call reports that.
  }
}

void StreamQueue::use(const Buffer& buffer, bool write) {
  // A graph is ordered by whoever replays it.
  if (!capturing_) {
    History& history = allocation_of(buffer).history;
    const std::lock_guard lock(pool_.mutex);
    history.order(stream_, write);
    if (stream_.is_default()) return history.add(stream_, nullptr, write);
  }
  (write ? written_ : read_).push_back(buffer);
}

void StreamQueue::publish() {
  if (read_.empty() && written_.empty()) return;
  std::vector<Buffer> read = std::move(read_);
  if (capturing_) {
    read.insert(read.end(), written_.begin(), written_.end());
    written_.clear();
    return pool_.give_to_graph(stream(), std::move(read));
  }
  const std::vector<Buffer> written = std::move(written_);
  const std::lock_guard lock(pool_.mutex);
  const Event event = record_event(stream());
  for (const Buffer& buffer : read) allocation_of(buffer).history.add(stream_, event, false);
  for (const Buffer& buffer : written) allocation_of(buffer).history.add(stream_, event, true);
}

Buffer StreamQueue::allocate(int64_t bytes) {
  Buffer buffer = capturing_ ? pool_.allocate_now(bytes) : pool_.allocate(bytes, stream_);
  writes(buffer);
  return buffer;
}

Buffer StreamQueue::allocate_filled(int64_t bytes, int byte) {
  Buffer buffer = allocate(bytes);
  check_cuda(cudaMemsetAsync(buffer->data, byte, bytes, stream()));
  return buffer;
}

void StreamQueue::refuse_capture() const {
  if (capturing_) {
    fail(PSM_RUNTIME_ERROR,
         "the stream is being captured in a CUDA graph, but this call needs the host; capture only "
         "calls whose matrix is prepared and whose arrays are all on the GPU");
  }
}

void StreamQueue::finish() {
  refuse_capture();
  const BesideCapture beside;
  check_cuda(cudaStreamSynchronize(stream()));
}

std::unique_ptr<Queue> open_queue(psm_context context) {
  const Device& device = device_at(context.device);
  auto queue = std::make_unique<StreamQueue>(device, static_cast<cudaStream_t>(context.stream));
  Pool::of(device).collect();
  return queue;
}

std::unique_ptr<Queue> open_private_queue(int ordinal) {
  const Device& device = device_at(ordinal);
  return std::make_unique<StreamQueue>(device, device.private_stream);
}

void stream_wait(psm_context context, void* waiter) {
  const auto from = static_cast<cudaStream_t>(context.stream),
             to = static_cast<cudaStream_t>(waiter);
  const ScopedDevice scope(device_at(context.device).ordinal);
  if (from == to || (is_default(from) && is_default(to))) return;
  // There is no order between a graph being captured and work outside it.
  if (is_captured(from) != is_captured(to)) return;
  check_cuda(cudaStreamWaitEvent(to, record_event(from).get()));
}

void synchronize(int ordinal) {
  with_pool(ordinal, [](Pool& pool) { pool.synchronize(); });
}

void memory_stats(int ordinal, int64_t& in_use, int64_t& cached) {
  with_pool(ordinal, [&](Pool& pool) { pool.stats(in_use, cached); });
}

void trim_memory(int ordinal) {
  with_pool(ordinal, [](Pool& pool) { pool.trim(); });
}

Buffer allocate_result(psm_context context, int64_t bytes) {
  StreamQueue queue(device_at(context.device), static_cast<cudaStream_t>(context.stream));
  if (!queue.capturing()) Pool::of(queue.hardware).limit_untracked();
  return queue.allocate(bytes);
}

Buffer wrap(psm_context context, int64_t bytes, void (*release)(void*), void* owner) {
  StreamQueue queue(device_at(context.device), static_cast<cudaStream_t>(context.stream));
  const Buffer buffer = std::make_shared<Block>(Pool::of(queue.hardware));
  queue.writes(buffer);
  queue.publish();
  Allocation& allocation = allocation_of(buffer);
  allocation.history.is_shared = true;
  allocation.release = release;
  allocation.owner = owner;
  allocation.foreign_bytes = std::min(bytes, queue.hardware.memory_bytes);
  return buffer;
}

void export_buffer(psm_context context, const Buffer& buffer, bool any_stream) {
  StreamQueue queue(device_at(context.device), static_cast<cudaStream_t>(context.stream));
  queue.writes(buffer);
  const std::lock_guard lock(Pool::of(queue.hardware).mutex);
  Allocation& allocation = allocation_of(buffer);
  allocation.history.is_shared = true;
  allocation.is_untracked |= any_stream;
}

}  // namespace psm::gpu
