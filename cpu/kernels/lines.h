// Walks a range of entries of any format, one line at a time: a row of CSR, a column of CSC, or a
// single entry of COO.
#pragma once

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {

// For each line, start(major index) gives what the line's entries share. Then each gets
// step(shared, entry, minor index), and, if `prefetch`, ahead(minor index) some entries earlier.
// `Unroll` repays its code where a step is only a few instructions. After each turn of one or four
// entries, tally(minor index, count) gets one of them, picked by a hash of their position.
template <bool Unroll, class Start, class Step, class Ahead, class Tally>
PSM_INLINE void walk_lines(const EntryRange& range, bool prefetch, const Start& start,
                           const Step& step, const Ahead& ahead, const Tally& tally) {
  // Copies, which a step's stores cannot change, are not read again after each.
  const Indices major = range.a.major;
  const bool single = range.a.format == PSM_COO;
  const int64_t stop = range.end, prefetch_end = prefetch ? range.a.nnz - kPrefetchDistance - 4 : 0;
  LowWords minor(range.a.minor, range.begin);
  for (int64_t e = range.begin, line = range.first_line; e < stop; ++line) {
    const int64_t end = single ? e + 1 : lesser(major[line + 1], stop);
    const auto shared = start(single ? major[e] : line);
    const auto take = [&]<int Count>() __attribute__((always_inline)) {
      for (; e + Count <= end; e = opaque(e + Count), minor.data += Count * minor.stride) {
        if (PSM_SELDOM(e < prefetch_end)) {
          PSM_UNROLL
          for (int i = 0; i < Count; ++i) ahead(minor[kPrefetchDistance + i]);
        }
        PSM_UNROLL
        for (int i = 0; i < Count; ++i) step(shared, e + i, minor[i]);
        tally(minor[(uint64_t(e) * e * 0x9e3779b97f4a7c15u >> 62) % Count], Count);
      }
    };
    if constexpr (Unroll) take.template operator()<4>();
    take.template operator()<1>();
  }
}

}  // namespace psm::cpu::PSM_ISA
