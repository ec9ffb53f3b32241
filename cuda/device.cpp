#include "cuda/device.h"

#include <pthread.h>

#include "core/error.h"

namespace psm::gpu {
namespace {

bool forked = false;

struct Census {
  int count = 0;
  cudaError_t error;
};

const Census& census() {
  static const auto* const once = new Lazy<Census>;  // Outlives threads that run on at exit.
  return once->get([] {
    Census result;
    result.error = cudaGetDeviceCount(&result.count);
    if (result.error != cudaSuccess) result.count = 0;
    if (result.count > 0) pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return result;
  });
}

void require_gpu() {
  // The second is what the driver says when it was another library that used it.
  if (forked || census().error == cudaErrorInitializationError) {
    fail(PSM_RUNTIME_ERROR,
         "no GPU can be used: CUDA cannot start in a process that was forked after its parent used "
         "CUDA; start workers with \"spawn\" instead of \"fork\"");
  }
  if (census().error == cudaErrorInsufficientDriver) {
    fail(PSM_RUNTIME_ERROR, "no GPU can be used: there is no NVIDIA driver for CUDA ",
         CUDART_VERSION / 1000, " or later");
  }
  if (census().count == 0) {
    fail(PSM_RUNTIME_ERROR, "no GPU can be used: ", cudaGetErrorString(census().error));
  }
}

Device describe(int ordinal) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value;
    check_cuda(cudaDeviceGetAttribute(&value, name, ordinal));
    return value;
  };
  size_t free_bytes, total_bytes;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
  Device device{ordinal,
                attribute(cudaDevAttrMultiProcessorCount),
                attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                attribute(cudaDevAttrL2CacheSize),
                static_cast<int64_t>(total_bytes),
                kernel_architecture() >= 90,
                nullptr};
  check_cuda(cudaStreamCreateWithFlags(&device.private_stream, cudaStreamNonBlocking));
  return device;
}

}  // namespace

void throw_error(cudaError_t error) {
  cudaGetLastError();  // Or the next launch would report it again.
  fail(error == cudaErrorMemoryAllocation ? PSM_MEMORY_ERROR : PSM_RUNTIME_ERROR,
       "CUDA failed: ", cudaGetErrorString(error));
}

bool is_forked() { return forked; }
const char* architectures() { return PSM_CUDA_ARCHITECTURES; }
int count() { return forked ? 0 : census().count; }

int current() {
  require_gpu();
  int ordinal;
  check_cuda(cudaGetDevice(&ordinal));
  return ordinal;
}

int device_of(const void* data) {
  require_gpu();
  cudaPointerAttributes attributes;
  check_cuda(cudaPointerGetAttributes(&attributes, data));
  const bool on_gpu =
      attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  return on_gpu ? attributes.device : PSM_CPU;
}

const Device& device_at(int ordinal) {
  if (ordinal < 0 || ordinal >= count()) {
    require_gpu();
    fail(PSM_RUNTIME_ERROR, "there is no GPU cuda:", ordinal, "; this process sees ", count());
  }
  return once_per_device<Device>(ordinal, [&] { return describe(ordinal); });
}

ScopedDevice::ScopedDevice(int ordinal) : previous_(ordinal), ordinal_(ordinal) {
  if (census().count == 1) return;
  check_cuda(cudaGetDevice(&previous_));
  if (previous_ != ordinal_) check_cuda(cudaSetDevice(ordinal_));
}

ScopedDevice::~ScopedDevice() {
  if (previous_ != ordinal_) cudaSetDevice(previous_);
}

}  // namespace psm::gpu
