// The CUDA runtime: its errors, its devices, and what is known about each.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "core/gpu.h"
#include "core/lazy.h"

namespace psm::gpu {

constexpr int kVectorBytes = 16;  // The widest load.
constexpr int kLineBytes = 128;   // A cache line, and a row of shared memory's banks.

constexpr int kDefaultSharedBytes = 48 << 10;  // A kernel must ask for more.

[[noreturn]] void throw_error(cudaError_t error);

inline void check_cuda(cudaError_t error) {
  if (error != cudaSuccess) throw_error(error);
}

// Whether this process was forked from one that used CUDA, and so must not call it.
bool is_forked();

struct Device {
  int ordinal;
  int multiprocessors;
  int shared_bytes;  // The most that one block can have.
  int64_t l2_bytes, memory_bytes;
  // Whether the kernels that run here can be launched while the one before them finishes.
  bool overlaps_launches;
  cudaStream_t private_stream;
};

// About as many as can run at once.
inline int64_t resident_threads(const Device& device) { return device.multiprocessors * 2048; }

// Refuses an ordinal that cannot be used, with the reason.
const Device& device_at(int ordinal);

// The virtual architecture of the kernels that the current device runs, as 90 for Hopper.
int kernel_architecture();

class ScopedDevice {
 public:
  explicit ScopedDevice(int ordinal);
  ~ScopedDevice();
  ScopedDevice(const ScopedDevice&) = delete;

 private:
  int previous_, ordinal_;
};

// Lets this thread allocate and poll without spoiling a graph capture that is under way.
class BesideCapture {
 public:
  BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// One T for each device, made on first use. It is never destroyed: CUDA may be gone at exit.
template <class T, class Make>
const T& once_per_device(int ordinal, Make&& make) {
  static const Lazy<T>* const values = new Lazy<T>[count()];
  return values[ordinal].get([&] {
    const ScopedDevice scope(ordinal);
    const BesideCapture beside;
    return make();
  });
}

}  // namespace psm::gpu
