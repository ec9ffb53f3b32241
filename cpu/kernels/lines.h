// Walks a range of entries of any format, one line at a time: a row of CSR, a column of CSC, or a
// single entry of COO.
#pragma once

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {

// For each line, start(major index) gives what the line's entries share. Then each gets
// step(shared, entry, minor index), and, if `prefetch`, ahead(minor index) some entries earlier.
// `Unroll` repays its code where a step is only a few instructions. After each turn of one or four
// entries, tally(minor index, count) gets one of them, picked by a hash of their position.
// `Narrow` promises 32-bit indices.
template <bool Unroll, bool Narrow = false, class Start, class Step, class Ahead, class Tally>
PSM_INLINE void walk_lines(const EntryRange& range, bool prefetch, const Start& start,
                           const Step& step, const Ahead& ahead, const Tally& tally) {
  // Copies, which a step's stores cannot change, are not read again after each.
  const Indices major{range.a.major.data, !Narrow && range.a.major.wide};
  const int64_t stop = range.end, prefetch_end = prefetch ? range.a.nnz - kPrefetchDistance - 4 : 0;
  LowWords minor({range.a.minor.data, !Narrow && range.a.minor.wide}, range.begin);
  int64_t e = range.begin;
  const auto take = [&]<int Count>(int64_t end, const auto& shared_by) PSM_ALWAYS_INLINE {
    for (; e + Count <= end; e = opaque(e + Count), minor.data += Count * minor.stride) {
      if (PSM_SELDOM(e < prefetch_end)) {
        PSM_UNROLL
        for (int i = 0; i < Count; ++i) ahead(minor[kPrefetchDistance + i]);
      }
      PSM_UNROLL
      for (int i = 0; i < Count; ++i) step(shared_by(e + i), e + i, minor[i]);
      tally(minor[(uint64_t(e) * e * 0x9e3779b97f4a7c15u >> 62) % Count], Count);
    }
  };
  const auto take_until = [&](int64_t end, const auto& shared_by) PSM_ALWAYS_INLINE {
    if constexpr (Unroll) take.template operator()<4>(end, shared_by);
    take.template operator()<1>(end, shared_by);
  };
  if (range.a.format == PSM_COO) {
    const LowWords lines(major);
    return take_until(stop, [&](int64_t entry) PSM_ALWAYS_INLINE { return start(lines[entry]); });
  }
  for (int64_t line = range.first_line; e < stop; ++line) {
    const auto shared = start(line);
    take_until(lesser(major[line + 1], stop),
               [&](int64_t) PSM_ALWAYS_INLINE -> auto& { return shared; });
  }
}

}  // namespace psm::cpu::PSM_ISA
