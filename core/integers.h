// Rounding and searching in whole numbers, for both devices. They count in 64 bits unless told.
#pragma once

#include "core/number.h"

namespace psm {

template <class T = int64_t>
PSM_INLINE constexpr T divide_up(std::type_identity_t<T> x, std::type_identity_t<T> y) {
  return (x + y - 1) / y;
}

PSM_INLINE constexpr int64_t round_up(int64_t x, int64_t y) { return divide_up(x, y) * y; }

// The first i in [0, count) for which test(i) holds, or count. Once true, it must stay so.
PSM_EITHER_SIDE
template <class T = int64_t, class Test>
PSM_INLINE T first_where(std::type_identity_t<T> count, const Test& test) {
  T first = 0;
  for (; count > 0; count /= 2) {
    if (!test(first + count / 2)) first += count-- / 2 + 1;
  }
  return first;
}

}  // namespace psm
