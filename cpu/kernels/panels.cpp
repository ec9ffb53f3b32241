// Dense products in register tiles, by plain multiply-adds.
#include "cpu/kernels/panels.h"

namespace psm::cpu::PSM_ISA {
namespace {

template <class Element>
struct Plain {
  using T = Element;

  template <class V>
  PSM_INLINE static V multiply_add(V sum, V factor, V terms) {
    return sum + factor * terms;
  }
};

}  // namespace

void multiply_dense(psm_dtype dtype, const DenseTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) { multiply_in_panels<Plain<Accumulator<T>>>(task); });
}

}  // namespace psm::cpu::PSM_ISA
