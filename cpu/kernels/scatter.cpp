// CSC or COO entries, each added to its row of totals in memory.
//
// The lanes span a strip of the result's columns. In CSC, a column's row of `b` stays in registers,
// and an entry costs one load, FMA and store for each vector.
#include "cpu/kernels/lines.h"
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// A contiguous column with 32-bit indices has so little to do for an entry that its strides count.
template <class T>
bool is_plain_column(const ScatterTask& task) {
  return task.totals.stride == sizeof(Lane<T>) && task.b.stride == sizeof(T) && !task.prefetch &&
         !task.entries.a.major.wide && !task.entries.a.minor.wide;
}

template <class T, int N, int C, bool PlainColumn = false>
[[gnu::noinline]] void scatter_strip(const ScatterTask& task, int64_t first, int64_t last) {
  using S = Stored<T>;
  using Part = Strip<Sum<T, N>, N, C>;
  const Sum<T, N> sum({});
  const S* const values = static_cast<const S*>(task.values);
  const Rows totals{task.totals.data + first * sizeof(Lane<T>),
                    PlainColumn ? int{sizeof(Lane<T>)} : task.totals.stride};
  const Rows b{task.b.data + first * sizeof(S), PlainColumn ? int{sizeof(S)} : task.b.stride};
  const uint32_t low = task.rows.low, span = task.rows.high - low;
  uint8_t* const counts = task.counts;

  const auto load_b = [&](int64_t column) {
    return Part::at(reinterpret_cast<const S*>(b[column]), last);
  };
  const auto add = [&](const Part& line, int64_t e, uint32_t row) PSM_ALWAYS_INLINE {
    if (PSM_SELDOM(row - low >= span)) return;
    Lane<T>* const target = reinterpret_cast<Lane<T>*>(totals[row]);
    Part total = Part::at(target, last);
    total.add(sum, factor_at<T, N>(sum, values, e), line);
    total.store(target, last);
  };
  // A count is a second store, so one entry counts for four. Chains are then 256 long, give or
  // take 30.
  const auto tally = [&](uint32_t row, uint8_t count) PSM_ALWAYS_INLINE {
    if (!std::is_same_v<Lane<T>, float> || PSM_SELDOM(row - low >= span)) return;
    if (PSM_SELDOM((counts[row - low] += count) < count)) task.carry(task.context, row);
  };
  walk_lines<(C <= 2), PlainColumn>(
      task.entries, !PlainColumn && task.prefetch, load_b, add,
      [&](uint32_t row) { prefetch<sizeof(Part)>(totals[row]); }, tally);
}

}  // namespace

void scatter(const Product& job, const ScatterTask& task) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (is_plain_column<T>(task)) return scatter_strip<T, 1, 1, true>(task, 0, 0);
    }
    for_each_strip<T, kMaxScatterVectors>(job.n, [&]<int N, int C>(int64_t first, int64_t last) {
      scatter_strip<T, N, C>(task, first, last);
    });
  });
}

}  // namespace psm::cpu::PSM_ISA
