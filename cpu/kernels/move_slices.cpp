// Picks the entries of an index that a thread is to handle, and moves their slices.
#include "cpu/kernels/slices.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Vectors of entries that are loaded before any is stored, for the reason given in slices.h.
constexpr int kLoads = 4;

template <class Index>
void pick_as(const Targets& index, int64_t begin, int64_t end, int64_t low, int64_t high,
             int64_t lead, Picked& picked) {
  constexpr int N = kLanes<int64_t>;
  const Index* const given = static_cast<const Index*>(index.index.data);
  const int64_t extent = index.extent;
  int64_t *const targets = picked.targets, *const positions = picked.positions;
  int64_t count = picked.count, i = begin;
  auto numbers = lane_numbers<int64_t, N>() + i;
  for (; i + kLoads * N <= end; i += kLoads * N) {
    Vector<Index, N> loaded[kLoads];
    PSM_UNROLL
    for (int j = 0; j < kLoads; ++j) {
      loaded[j] = read<Vector<Index, N>>(given + i + j * N);
      prefetch_line(given + i + j * N + lead);
    }
    PSM_UNROLL
    for (int j = 0; j < kLoads; ++j, numbers += N) {
      const auto v = convert_lanes<int64_t, N>(loaded[j]);
      count += write_where_below(v < 0 ? v + extent : v, high - low, numbers, targets + count,
                                 positions + count, low);
    }
  }
  for (; i < end; ++i) {
    const int64_t target = targets[count] = index.target(i);
    positions[count] = i;
    count += target >= low && target < high;
  }
  picked.count = count;
}

// Runs of at least Bytes, or of exactly so many. The last piece overlaps the one before it.
template <int Bytes, bool kExact>
void move_runs(const Picked picked, const Runs runs, bool to_table) {
  const int64_t* const sources = to_table ? picked.positions : picked.targets;
  const int64_t* const targets = to_table ? picked.targets : picked.positions;
  const Rows from = to_table ? runs.list : runs.table, to = to_table ? runs.table : runs.list;
  using V = Vector<uint8_t, Bytes>;
  const int64_t last = runs.bytes - Bytes;
  constexpr Length kLength = kExact                 ? Length::word
                             : Bytes < kVectorBytes ? Length::within_line
                                                    : Length::any;
  const auto move = [&](const char* source, char* target) PSM_ALWAYS_INLINE {
    write(target, read<V>(source));
    if constexpr (kExact) return;
    for (int64_t j = Bytes; Bytes == kVectorBytes && j < last; j += Bytes) {
      write(target + j, read<V>(source + j));
    }
    write(target + last, read<V>(source + last));
  };
  if (runs.count > 1) {
    const int64_t from_step = to_table ? runs.list_step : runs.table_step;
    const int64_t to_step = to_table ? runs.table_step : runs.list_step;
    return for_each_slice(picked, runs, [&](int64_t, char* list, char* table) PSM_ALWAYS_INLINE {
      const Rows source{to_table ? list : table, from_step},
          target{to_table ? table : list, to_step};
      _Pragma("GCC unroll 4") for (int64_t j = 0; j < runs.count; ++j) move(source[j], target[j]);
    });
  }
  for_each_entry<kLength, kExact ? 8 : 4>(
      picked, runs, [&](int64_t i) PSM_ALWAYS_INLINE { return to[targets[i]]; },
      [&](int64_t i, char* target) PSM_ALWAYS_INLINE { move(from[sources[i]], target); });
}

template <int Bytes, bool kToTable>
void move_words_of(const Targets& index, int64_t begin, int64_t end, const Runs& runs) {
  for_each_word(index, begin, end, runs, [](char* list, char* table) PSM_ALWAYS_INLINE {
    memcpy(kToTable ? table : list, kToTable ? list : table, Bytes);
  });
}

template <int Bytes = kVectorBytes>
PSM_INLINE auto mover_for(int64_t bytes) {
  if constexpr (Bytes > 1) {
    if (bytes < Bytes) return mover_for<Bytes / 2>(bytes);
  }
  return bytes == Bytes ? move_runs<Bytes, is_word(Bytes)> : move_runs<Bytes, false>;
}

}  // namespace

void pick_slices(const Targets& index, int64_t begin, int64_t end, int64_t low, int64_t high,
                 int64_t lead, Picked& picked) {
  (index.index.wide ? pick_as<int64_t> : pick_as<int32_t>)(index, begin, end, low, high, lead,
                                                           picked);
}

void move_slices(const Picked& picked, const Runs& runs, bool to_table) {
  mover_for(runs.bytes)(picked, runs, to_table);
}

void move_words(const Targets& index, int64_t begin, int64_t end, const Runs& runs, bool to_table) {
  dispatch_size(runs.bytes, [&]<int Size>(std::integral_constant<int, Size>) {
    (to_table ? move_words_of<Size, true> : move_words_of<Size, false>)(index, begin, end, runs);
  });
}

void drop_marked(Picked& picked, int64_t low, uint64_t* marks) {
  constexpr int N = kLanes<int64_t>;
  int64_t *const targets = picked.targets, *const positions = picked.positions;
  const int64_t last = picked.count - 1;
  for_each_entry<Length::word, 8>(
      picked, {}, [&](int64_t i) PSM_ALWAYS_INLINE { return uint64_t(targets[last - i] - low); },
      [&](int64_t i, uint64_t place) PSM_ALWAYS_INLINE {
        const uint64_t word = marks[place / 64];
        marks[place / 64] = word | uint64_t{1} << place % 64;
        targets[last - i] |= -(word >> place % 64 & 1);
      });
  using V = Vector<int64_t, N>;
  for (int j = 0; j < kLoads; ++j) write(targets + picked.count + j * N, splat<N>(int64_t{-1}));
  int64_t count = 0;
  for (int64_t i = 0; i <= last; i += kLoads * N) {
    V keys[kLoads], others[kLoads];
    PSM_UNROLL
    for (int j = 0; j < kLoads; ++j) {
      keys[j] = read<V>(targets + i + j * N), others[j] = read<V>(positions + i + j * N);
    }
    PSM_UNROLL
    for (int j = 0; j < kLoads; ++j) {
      count += write_where_below(keys[j], INT64_MAX, others[j], targets + count, positions + count);
    }
  }
  picked.count = count;
}

}  // namespace psm::cpu::PSM_ISA
