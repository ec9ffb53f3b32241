// Where a worker of the pool runs, when other threads keep every processor busy.
//
// OpenBLAS spins for 100 ms after each call. Linux then wakes a worker on the caller's processor,
// where the two only take turns; and elsewhere it may leave one waiting for milliseconds in the
// middle of a piece. On other systems none of this has any effect.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <cstdint>
#include <mutex>

namespace psm::cpu {

// The one that this thread is running on, or -1.
int current_processor();

// Of the thread that makes it.
class Placement {
 public:
  // Lets the worker run on any of its processors but this.
  void keep_off(int processor);
  // Moves the worker to this thread's processor, until the next keep_off.
  void bring_here();
  // Whether the worker has run since the last such question.
  bool has_run();

 private:
#ifdef __linux__
  bool update_allowed();
  void give(const cpu_set_t& processors);

  cpu_set_t allowed_{}, given_{};
#endif
  const pthread_t worker_ = pthread_self();
  std::mutex mutex_;
  int64_t nanoseconds_run_ = 0;
};

}  // namespace psm::cpu
