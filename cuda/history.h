// Which streams have work queued on a piece of memory, so that others can wait for just that.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/device.h"

namespace psm::gpu {

using Event = std::shared_ptr<CUevent_st>;
Event record_event(cudaStream_t stream);

// Touching the default stream would spoil the capture of any stream that synchronises with it.
bool can_use_default_stream();

// Handles are reused after a stream is destroyed; ids are not.
struct Stream {
  static constexpr uint64_t kDefaultId = ~uint64_t{0};

  cudaStream_t handle = nullptr;
  uint64_t id = kDefaultId;

  bool is_default() const { return id == kDefaultId; }
};

// One look at how far the GPU has come, which asks the driver as little as it can. Take it beside
// any capture.
class Progress {
 public:
  // Follows all work on the default stream so far. Null if that stream cannot be used now.
  const Event& fence();
  bool has_passed(const Event& event);

 private:
  Event fence_, passed_;
  bool is_idle_ = false;  // The default stream was, just before the fence.
};

// Another stream may be destroyed at any time, so each use of it leaves an event. The default
// stream cannot: a use of it costs nothing, and its event is recorded only if someone must wait.
class History {
 public:
  // Makes `stream` wait for the last write and, if it will write, for the reads since.
  void order(const Stream& stream, bool write);
  // `event` follows the use, and is null on the default stream.
  void add(const Stream& stream, const Event& event, bool write);

  bool is_confined_to(const Stream& stream) const;
  // Gives an event to each use that lacks one, and tells whether it could.
  bool seal(Progress& progress);
  bool is_done(Progress& progress);
  // For a history that is sealed.
  void wait() const;

  // Set once another library can queue work of its own on the memory.
  bool is_shared = false;

 private:
  struct Use {
    uint64_t stream;
    Event event;
  };

  template <class Self, class Test>
  static bool all_uses(Self& self, Test&& test) {
    return (!self.write_ || test(*self.write_)) && std::ranges::all_of(self.reads_, test);
  }

  std::optional<Use> write_;
  std::vector<Use> reads_;
};

}  // namespace psm::gpu
