// The loop over picked entries that the index kernels share.
#pragma once

#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {

// Cache lines asked for ahead of their use, which cover the latency of memory.
inline constexpr int kLinesAhead = 128;
// Of a longer run only the start is asked for; the processor follows it from there.
inline constexpr int64_t kMaxFetchedBytes = 8 * kLineBytes;

// What is known of the length of a run.
enum class Length { word, within_line, any };

template <Length kLength>
PSM_INLINE void prefetch_run(const char* start, int64_t bytes) {
  __builtin_prefetch(start);
  if constexpr (kLength == Length::word) return;
  for (int64_t i = kLineBytes; kLength == Length::any && i < bytes; i += kLineBytes) {
    __builtin_prefetch(start + i);
  }
  __builtin_prefetch(start + bytes - 1);
}

// Calls visit(i, place_of(i)) for each entry, and prefetches later ones. The places are where
// `visit` stores. They are found kPlaces at a time, because where speculation is restricted, as in
// many virtual machines, no load passes a store whose address is still unknown.
template <Length kLength, int kPlaces, class PlaceOf, class Visit>
PSM_INLINE void for_each_entry(const Picked& picked, const Runs& runs, const PlaceOf& place_of,
                               const Visit& visit) {
  const int64_t bytes = lesser(runs.bytes, kMaxFetchedBytes), count = picked.count;
  const int64_t ahead = runs.prefetch ? kLinesAhead / (bytes / kLineBytes + 1) : 0;
  const Rows list{runs.list.data + runs.list_lead, runs.list.stride};
  const Rows table{runs.table.data + runs.table_lead, runs.table.stride};
  const auto fetch = [&](int64_t i) PSM_ALWAYS_INLINE {
    prefetch_run<kLength>(list[picked.positions[i]], bytes);
    prefetch_run<kLength>(table[picked.targets[i]], bytes);
  };
  for (int64_t i = 0; i < lesser(ahead, count); ++i) fetch(i);
  int64_t i = 0;
  for (; i + kPlaces <= count; i += kPlaces) {
    if (ahead > 0 && i + ahead + kPlaces <= count) {
      PSM_UNROLL
      for (int j = 0; j < kPlaces; ++j) fetch(i + ahead + j);
    }
    decltype(place_of(i)) places[kPlaces];
    PSM_UNROLL
    for (int j = 0; j < kPlaces; ++j) places[j] = place_of(i + j);
    PSM_UNROLL
    for (int j = 0; j < kPlaces; ++j) visit(i + j, places[j]);
  }
  for (; i < count; ++i) visit(i, place_of(i));
}

}  // namespace psm::cpu::PSM_ISA
