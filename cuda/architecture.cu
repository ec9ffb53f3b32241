// Only a file with a kernel can ask which of the compiled architectures the device runs.
#include "cuda/device.h"

namespace psm::gpu {
namespace {

__global__ void empty_kernel() {}

}  // namespace

int kernel_architecture() {
  cudaFuncAttributes attributes;
  check_cuda(cudaFuncGetAttributes(&attributes, empty_kernel));
  return attributes.ptxVersion;
}

}  // namespace psm::gpu
