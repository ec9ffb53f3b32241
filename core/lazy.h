// A value that the first thread to need it builds, while the others wait.
#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

namespace psm {

// Not std::call_once: a child forked during the build would wait forever for a thread that it does
// not have. The lock here names its process, so a child takes it over.
template <class T>
class Lazy {
 public:
  ~Lazy() { delete peek(); }

  const T* peek() const { return value_.load(std::memory_order_acquire); }

  template <class Build>
  const T& get(Build&& build) const {
    if (const T* value = peek()) return *value;
    const pid_t self = getpid();
    while (builder_.exchange(self) == self) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    const auto unlock = [](std::atomic<pid_t>* builder) { *builder = 0; };
    const std::unique_ptr<std::atomic<pid_t>, decltype(unlock)> lock(&builder_, unlock);
    if (!peek()) value_.store(new T(build()), std::memory_order_release);
    return *peek();
  }

 private:
  mutable std::atomic<const T*> value_ = nullptr;
  mutable std::atomic<pid_t> builder_ = 0;
};

}  // namespace psm
