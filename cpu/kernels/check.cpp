// Tests on runs of indices. They gather sign bits and never leave early, so they vectorise.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Whether no sign(x, i) has its top bit set, where x is the indices as unsigned numbers.
template <class Sign>
PSM_INLINE bool none_negative(Indices indices, int64_t begin, int64_t end, const Sign& sign) {
  const auto test = [&]<class U>(const U* x) {
    U signs = 0;
    for (int64_t i = begin; i < end; ++i) signs |= sign(x, i);
    return signs >> (8 * sizeof(U) - 1) == 0;
  };
  return indices.wide ? test(static_cast<const uint64_t*>(indices.data))
                      : test(static_cast<const uint32_t*>(indices.data));
}

}  // namespace

bool all_below(Indices indices, int64_t begin, int64_t end, int64_t extent) {
  return none_negative(indices, begin, end, [=]<class U>(const U* x, int64_t i) {
    return x[i] | (U(extent - 1) - x[i]);
  });
}

bool ascend(Indices indices, int64_t begin, int64_t end) {
  return none_negative(indices, begin, end,
                       [](const auto* x, int64_t i) { return x[i + 1] | (x[i + 1] - x[i]); });
}

}  // namespace psm::cpu::PSM_ISA
