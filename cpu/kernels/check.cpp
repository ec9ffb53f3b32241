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

bool all_within(Indices indices, int64_t begin, int64_t end, int64_t lowest, int64_t extent) {
  // A negative index counts from the end, so it is in range if its complement is.
  const uint64_t last = lesser<int64_t>(extent - 1, indices.wide ? INT64_MAX : INT32_MAX);
  return none_negative(indices, begin, end, [=]<class U>(const U* x, int64_t i) {
    const U place = x[i] ^ (-(x[i] >> (8 * sizeof(U) - 1)) & -U{lowest < 0});
    return place | (U(last) - place);
  });
}

bool ascend(Indices indices, int64_t begin, int64_t end) {
  return none_negative(indices, begin, end,
                       [](const auto* x, int64_t i) { return x[i + 1] | (x[i + 1] - x[i]); });
}

Bounds bounds(Indices indices, int64_t begin, int64_t end) {
  const auto of = [&](const auto* x) -> Bounds {
    int32_t least = INT32_MAX, most = 0;
    for (int64_t i = begin; i < end; ++i) {
      const auto index = static_cast<int32_t>(x[i]);
      least = lesser(least, index);
      most = index > most ? index : most;
    }
    return {least, most + 1};
  };
  return indices.wide ? of(static_cast<const int64_t*>(indices.data))
                      : of(static_cast<const int32_t*>(indices.data));
}

}  // namespace psm::cpu::PSM_ISA
