// Groups of rows times a tile: an aligned copy of some rows of `b`, which stays in the L1 cache.
//
// The four rows of a group advance in step, each with its own totals, so there is one loop and no
// remainder for all four. A step costs one load for its four indices, one for its four values,
// and then only the loads from the tile. Padding multiplies 0 by the tile's row of zeros.

#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Calls visit<N, C>() for the vectors that make up a row of `bytes`.
template <class L, int Bytes = 2 * kVectorBytes, class Visit>
PSM_INLINE void dispatch_tile(int64_t bytes, Visit&& visit) {
  if constexpr (Bytes > kTileUnitBytes) {
    if (bytes < Bytes) return dispatch_tile<L, Bytes / 2>(bytes, visit);
  }
  constexpr int C = Bytes > kVectorBytes ? 2 : 1;
  visit.template operator()<Bytes / C / sizeof(L), C>();
}

template <class S, int N, int C>
[[gnu::noinline]] void fill(int lanes, Rows b, const int32_t* rows, int count, Lane<S>* tile) {
  const int rest = lanes - (C - 1) * N;
  PSM_UNROLL
  for (int c = 0; c < C; ++c) write(tile + c * N, Vector<Lane<S>, N>{});
  for (int i = 0; i < count; ++i) {
    const S* from = reinterpret_cast<const S*>(b[rows[i]]);
    tile += C * N;
    if constexpr (C == 2) write(tile, load<N>(from));
    from += (C - 1) * N;
    write(tile + (C - 1) * N, rest == N ? load<N>(from) : load_first<N>(from, rest));
  }
}

template <class T, int N, int C>
[[gnu::noinline]] void multiply(const TileTask& task) {
  static_assert(kGroupRows == 4, "a step reads four 16-bit indices as one word");
  using L = Lane<T>;
  using Totals = Strip<Sum<T, N>, N, C>;
  // Single vectors keep a second set of totals, for alternate steps.
  constexpr int kSets = 2 / C;
  constexpr int kScale = C * N * sizeof(L) / kTileUnitBytes;

  const Sum<T, N> sum({});
  const uint16_t* indices = task.indices;
  const L* values = static_cast<const L*>(task.values);
  const char* const tile = task.tile.data;
  const Rows targets = task.totals;
  // A narrow slice of wide totals takes one line of each row, which no processor foresees.
  const bool fetches_totals = kVectorBytes < kLineBytes && targets.stride >= 4 * kLineBytes;
  const auto step = [&](Totals(&totals)[kGroupRows]) __attribute__((always_inline)) {
    typename Sum<T, N>::Factor factors[kGroupRows];
    four_factors<T, N>(sum, values, factors);
    const uint64_t four = read<uint64_t>(indices);
    PSM_UNROLL
    for (int i = 0; i < kGroupRows; ++i) {
      const char* row = tile + (four >> 16 * i & 0xffff) * kScale;
      totals[i].add(sum, factors[i], Totals::at(reinterpret_cast<const L*>(row)));
    }
    indices += kGroupRows;
    values += kGroupRows * kParts<T>;
  };

  for (const Group *group = task.groups, *end = task.groups_end; group < end; ++group) {
    Totals totals[kSets][kGroupRows];
    PSM_UNROLL
    for (int i = 0; i < kSets * kGroupRows; ++i) totals[i % kSets][i / kSets].clear(sum);
    if (fetches_totals) {
      PSM_UNROLL
      for (int i = 0; i < kGroupRows; ++i) prefetch_line(targets[group->rows[i]]);
    }
    int steps = group->steps;
    for (; steps >= kSets; steps -= kSets) {
      PSM_UNROLL
      for (int set = 0; set < kSets; ++set) step(totals[set]);
    }
    if (kSets > 1 && steps) step(totals[0]);
    PSM_UNROLL
    for (int i = 0; i < kGroupRows; ++i) {
      L* const target = reinterpret_cast<L*>(targets[group->rows[i]]);
      if constexpr (kSets > 1) totals[0][i].join(sum, totals[1][i]);
      totals[0][i].join(sum, Totals::at(target));
      totals[0][i].store(target);
    }
  }
}

}  // namespace

void fill_tile(psm_dtype dtype, int n, Rows b, const int32_t* rows, int count, Rows tile) {
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    dispatch_tile<Lane<T>>(tile.stride, [&]<int N, int C>() {
      fill<Stored<T>, N, C>(n * kParts<T>, b, rows, count, reinterpret_cast<Lane<T>*>(tile.data));
    });
  });
}

void multiply_tile(psm_dtype dtype, const TileTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    dispatch_tile<Lane<T>>(task.tile.stride,
                           [&]<int N, int C>() { multiply<Accumulator<T>, N, C>(task); });
  });
}

}  // namespace psm::cpu::PSM_ISA
