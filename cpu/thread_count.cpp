// How many threads the pool may use.
#include <sched.h>

#include <atomic>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include "core/queue.h"
#include "cpu/pool.h"

namespace psm {
namespace {

constexpr int64_t kNoLimit = INT_MAX;

std::atomic<int> chosen_count = 0;  // 0 until it is set or first needed.

// 0 if unset or no positive number. OpenMP allows a list, whose first item is the outer level.
int64_t from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? std::max(std::strtoll(value, nullptr, 10), 0LL) : 0;
}

int64_t allowed_processors() {
#ifdef __linux__
  cpu_set_t sets[8];  // One holds 1024 processors, and the kernel refuses a mask that is too short.
  if (sched_getaffinity(0, sizeof sets, sets) == 0) return CPU_COUNT_S(sizeof sets, sets);
#endif
  return std::thread::hardware_concurrency();
}

bool lists_cpu(const std::string& items) {
  return ("," + items + ",").find(",cpu,") != std::string::npos;
}

// The quota of one cgroup, in whole processors. "max" and -1 both mean none.
int64_t quota_of(const std::string& folder, bool version_2) {
  int64_t quota = 0, period = 0;
  if (version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? divide_up(quota, period) : kNoLimit;
}

// This process's cgroup in the unified hierarchy, or in version 1's for the processor.
std::string own_cgroup(bool version_2) {
  std::ifstream file("/proc/self/cgroup");
  for (std::string id, controllers, path;
       getline(file, id, ':') && getline(file, controllers, ':') && getline(file, path);) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "";
}

// The tightest quota on this process's cgroup or any above it.
int64_t cgroup_quota() {
  int64_t tightest = kNoLimit;
  std::ifstream mounts("/proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, root, mount_point, type, options;
    fields >> skipped >> skipped >> skipped >> root >> mount_point;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    const bool version_2 = type == "cgroup2";
    if (!version_2 && !(type == "cgroup" && lists_cpu(options))) continue;

    // A container often sees only its own part of the hierarchy, mounted as the top.
    std::string path = own_cgroup(version_2);
    if (root != "/") path = path.starts_with(root) ? path.substr(root.size()) : "";
    for (;; path.resize(path.rfind('/'))) {
      tightest = std::min(tightest, quota_of(mount_point + path, version_2));
      if (!path.starts_with('/')) break;
    }
  }
  return tightest;
}

int64_t default_count() {
  if (const int64_t count = from_environment("PYSPARSEMM_NUM_THREADS")) return count;
  if (const int64_t count = from_environment("OMP_NUM_THREADS")) return count;
  return std::min(allowed_processors(), cgroup_quota());
}

int usable(int64_t count) {
  return static_cast<int>(std::clamp<int64_t>(count, 1, cpu::kMaxThreads));
}

}  // namespace

void set_thread_count(int count) { chosen_count = usable(count); }

int thread_count() {
  if (int unset = 0; chosen_count == 0) {
    chosen_count.compare_exchange_strong(unset, usable(default_count()));
  }
  return chosen_count;
}

}  // namespace psm
