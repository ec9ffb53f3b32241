#include "cpu/placement.h"

#include <ctime>
#include <utility>

namespace psm::cpu {

#ifdef __linux__

int current_processor() { return sched_getcpu(); }

// A mask that is not the one given here came from the application, and bounds all later ones.
bool Placement::update_allowed() {
  cpu_set_t present;
  if (pthread_getaffinity_np(worker_, sizeof present, &present) != 0) return false;
  if (!CPU_EQUAL(&present, &given_)) allowed_ = present;
  return true;
}

void Placement::give(const cpu_set_t& processors) {
  // The system refuses an empty set.
  if (pthread_setaffinity_np(worker_, sizeof processors, &processors) == 0) given_ = processors;
}

void Placement::keep_off(int processor) {
  const std::lock_guard lock(mutex_);
  if (!update_allowed()) return;
  cpu_set_t others = allowed_;
  CPU_CLR(processor, &others);
  give(others);
}

void Placement::bring_here() {
  const std::lock_guard lock(mutex_);
  if (!update_allowed()) return;
  cpu_set_t here{};
  CPU_SET(current_processor(), &here);
  CPU_AND(&here, &here, &allowed_);
  give(here);
}

bool Placement::has_run() {
  clockid_t clock;
  timespec time;
  if (pthread_getcpuclockid(worker_, &clock) != 0 || clock_gettime(clock, &time) != 0) return true;
  const int64_t nanoseconds = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  return std::exchange(nanoseconds_run_, nanoseconds) != nanoseconds;
}

#else

int current_processor() { return -1; }
void Placement::keep_off(int) {}
void Placement::bring_here() {}
bool Placement::has_run() { return false; }

#endif

}  // namespace psm::cpu
