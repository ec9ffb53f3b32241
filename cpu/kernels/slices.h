// The loops over entries that the index kernels share.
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
  prefetch_line(start);
  if constexpr (kLength == Length::word) return;
  for (int64_t i = kLineBytes; kLength == Length::any && i < bytes; i += kLineBytes) {
    prefetch_line(start + i);
  }
  prefetch_line(start + bytes - 1);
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

// Calls visit(i, slice of the list, slice of the table) for each entry, when there are several
// runs.
template <class Visit>
PSM_INLINE void for_each_slice(const Picked& picked, Runs runs, const Visit& visit) {
  runs.bytes = (runs.count - 1) * (runs.table_step < 0 ? 0 : runs.table_step) + runs.bytes;
  for_each_entry<Length::any, 1>(
      picked, runs, [&](int64_t i) PSM_ALWAYS_INLINE { return runs.table[picked.targets[i]]; },
      [&](int64_t i, char* table)
          PSM_ALWAYS_INLINE { visit(i, runs.list[picked.positions[i]], table); });
}

// Calls visit(word of the list, word of the table) for the entries [begin, end) of the index
// itself. Picking them first would cost as much as the visit.
template <class Index, class Visit>
PSM_INLINE void for_each_word(const Targets& index, int64_t begin, int64_t end, const Runs runs,
                              const Visit& visit) {
  constexpr int kPlaces = 8;
  const Index* given = static_cast<const Index*>(index.index.data) + begin;
  const int64_t extent = index.extent;
  const auto wrapped = [&](int64_t target) { return target < 0 ? target + extent : target; };
  const int64_t ahead = runs.table_lead ? 0 : kLinesAhead / 2;
  const Rows fetched{runs.table.data + runs.table_lead, runs.table.stride};
  char* list = runs.list[begin];
  int64_t left = end - begin;
  for (; left >= kPlaces; left -= kPlaces, given += kPlaces) {
    if (runs.prefetch && left >= ahead + kPlaces) {
      PSM_UNROLL
      for (int j = 0; j < kPlaces; ++j) prefetch_line(fetched[wrapped(given[ahead + j])]);
    }
    int64_t targets[kPlaces], signs = 0;
    PSM_UNROLL
    for (int j = 0; j < kPlaces; ++j) signs |= targets[j] = given[j];
    if (PSM_SELDOM(signs < 0)) {
      PSM_UNROLL
      for (int j = 0; j < kPlaces; ++j) targets[j] = wrapped(targets[j]);
    }
    PSM_UNROLL
    for (int j = 0; j < kPlaces; ++j, list += runs.list.stride) visit(list, runs.table[targets[j]]);
  }
  for (; left > 0; --left, list += runs.list.stride) visit(list, runs.table[wrapped(*given++)]);
}

template <class Visit>
PSM_INLINE void for_each_word(const Targets& index, int64_t begin, int64_t end, const Runs& runs,
                              const Visit& visit) {
  if (index.index.wide) return for_each_word<int64_t>(index, begin, end, runs, visit);
  for_each_word<int32_t>(index, begin, end, runs, visit);
}

}  // namespace psm::cpu::PSM_ISA
