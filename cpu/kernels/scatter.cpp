// Entries in any order, each joined to its row of totals in memory.
//
// A thread owns a range of rows. It picks that range's entries out of a batch without branching,
// then applies them in order, with the lanes spanning a strip of the result's columns.
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Nothing stays in registers between entries, so wider strips would only add code.
constexpr int kMaxVectors = 4;
// Entries ahead for which both rows are prefetched: about one trip to memory.
constexpr int kPrefetchDistance = 12;

template <class T, class Reducer, int N, int C>
[[gnu::noinline]] void scatter_strip(const Reducer reducer, const ScatterTask& given, int64_t first,
                                     int64_t last) {
  using S = Stored<T>;
  const ScatterTask task = given;
  const auto b_row = [&](int i) {
    return reinterpret_cast<const S*>(task.b[task.columns[task.picked[i]]]) + first;
  };
  const auto target = [&](int i) {
    return reinterpret_cast<Lane<T>*>(task.totals[task.rows[i]]) + first;
  };
  const int prefetch_end = task.prefetch ? task.count - kPrefetchDistance : 0;
  for (int i = 0; i < task.count; ++i) {
    if (i < prefetch_end) {
      prefetch<C * N * sizeof(S)>(b_row(i + kPrefetchDistance));
      prefetch<C * N * sizeof(Lane<T>)>(target(i + kPrefetchDistance));
    }
    const auto factor =
        factor_at<T, N>(reducer, static_cast<const S*>(task.values), task.picked[i]);
    Lane<T>* const row = target(i);
    auto totals = Strip<Reducer, N, C>::at(row, last);
    totals.add(reducer, factor, totals.at(b_row(i), last));
    totals.store(row, last);
  }
}

}  // namespace

int pick(LowWords rows, int count, uint32_t first, uint32_t extent, uint32_t* picked,
         uint32_t* differences) {
  constexpr int N = kLanes<uint32_t>;
  Words positions;
  for (int i = 0; i < N; ++i) positions[i] = i;
  int found = 0, i = 0;
  for (; i + N <= count; i += N, positions += N) {
    const char* from = rows.data + i * rows.stride;
    Words words = read<Words>(from);
    if (rows.stride == 8) {
      words = shuffle<N, [](int j) { return 2 * j; }>(words, read<Words>(from + sizeof words));
    }
    found +=
        write_where_below(words - first, extent, positions, differences + found, picked + found);
  }
  for (; i < count; ++i) {
    picked[found] = i;
    differences[found] = rows[i] - first;
    found += rows[i] - first < extent;
  }
  return found;
}

void scatter(const Product& job, const ScatterTask& task) {
  dispatch_reducer(job, [&]<class T, template <class, int> class Reducer>() {
    for_each_strip<T, kMaxVectors>(job.n, [&]<int N, int C>(int64_t first, int64_t last) {
      scatter_strip<T, Reducer<T, N>, N, C>(Reducer<T, N>(job.ordering), task, first, last);
    });
  });
}

}  // namespace psm::cpu::PSM_ISA
