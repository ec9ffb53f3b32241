// What the kernels of dense products share.
#pragma once

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {

// Reads numbers of type Given as whole vectors of the accumulators T, which have at least 32 bits.
template <class Given>
struct Widening {
  static constexpr bool kIsNarrow = sizeof(Given) < 4;
  using T =
      std::conditional_t<kIsNarrow && std::is_integral_v<Given>, uint32_t, Accumulator<Given>>;
  using L = Lane<T>;
  using S = std::conditional_t<kIsNarrow, Given, L>;
  static constexpr int N = kLanes<L>, P = kParts<T>;
  using V = Vector<L, N>;

  // From lane `at` of a row on.
  PSM_INLINE static V whole(const char* row, int64_t at) {
    const S* const from = reinterpret_cast<const S*>(row) + at;
    if constexpr (is_16_bit_float<S>) {
      return load<N>(from);
    } else {
      return convert_lanes<L, N>(read<Vector<S, N>>(from));
    }
  }
  PSM_INLINE static V first(const char* row, int at, int count) {
    return convert_lanes<L, N>(load_first<N>(reinterpret_cast<const S*>(row) + at, count));
  }
};

// Calls visit(Widening<T>{}) for any type but bool.
template <class Visit>
PSM_INLINE void dispatch_widening(psm_dtype dtype, const Visit& visit) {
  dispatch_type(dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, Bool>) {
      visit(Widening<std::conditional_t<sizeof(T) < 4, T, Accumulator<T>>>{});
    }
  });
}

// Complex sums, from those of the real parts of `a` times `b`, and those of its imaginary parts.
template <class L, int N, class V>
PSM_INLINE V combine_parts(const DenseTask& task, V of_real, V of_imaginary) {
  const L of_a = task.conjugate_a ? -1 : 1, of_b = task.conjugate_b ? -1 : 1;
  return of_real * alternate<N>(L(1), of_b) +
         swap_pairs<N>(of_imaginary) * alternate<N>(-of_a * of_b, of_a);
}

}  // namespace psm::cpu::PSM_ISA
