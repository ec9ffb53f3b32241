// Dot products of chosen rows of `x` and `y`.
//
// The lanes span a strip of the two rows, and that of `x` stays in registers while its row lasts.
// Each entry leaves one vector of partial sums in the L1 cache. These are then added up a vector of
// entries at a time, at two shuffles an entry whatever the vector's width.
#include "cpu/kernels/lines.h"
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

template <class T>
constexpr int kMaxVectors = is_complex<T> ? 4 : 8;  // A complex factor takes two registers.
// Longer rows are halved, and the halves' sums added, which keeps the rounding error small.
constexpr int64_t kMaxLength = 4096;

template <class T, int N, int C>
[[gnu::noinline]] void multiply_strip(const SampleTask& task, int64_t first, int64_t last,
                                      Lane<T>* partials) {
  using S = Stored<T>;
  using V = Vector<Lane<T>, N>;
  using Part = Strip<Sum<T, N>, N, C>;
  const Sum<T, N> sum({});
  const Rows y{task.y.data + first * sizeof(S), task.y.stride};

  // 1 in the lanes of the last vector that the one before it does not cover.
  V fresh{};
  if constexpr (C > 1) fresh = gather<N>([&](int i) -> Lane<T> { return i + last >= (C - 1) * N; });

  struct Factors {
    typename Sum<T, N>::Factor of[C];
  };
  const auto load_x = [&](int64_t row) {
    const Part x = Part::at(reinterpret_cast<const S*>(task.x[row]) + first, last);
    Factors factors;
    PSM_UNROLL
    for (int c = 0; c < C; ++c) factors.of[c] = sum.lanewise_factor(x.vectors[c]);
    return factors;
  };
  const auto dot = [&](const Factors& x, int64_t, uint32_t column) PSM_ALWAYS_INLINE {
    const Part other = Part::at(reinterpret_cast<const S*>(y[column]), last);
    V total = sum.add(V{}, x.of[C - 1], other.vectors[C - 1]);
    if constexpr (C > 1) total = fresh != 0 ? total : V{};
    PSM_UNROLL
    for (int c = 0; c < C - 1; ++c) total = sum.add(total, x.of[c], other.vectors[c]);
    // Only rows of several strips come back, and their strips are wide.
    if (2 * C >= kMaxVectors<T> && first) total += load<N>(partials);
    write(partials, total);
    partials += N;
  };
  walk_lines<(C <= 2)>(
      task.entries, task.prefetch, load_x, dot,
      [&](uint32_t column) { prefetch<C * N * sizeof(S)>(y[column]); }, [](uint32_t, int) {});
}

// The sums of consecutive runs of `Run` elements, enough of them to fill a vector.
template <class T, int Run>
PSM_INLINE auto sum_runs(const Lane<T>* from) {
  constexpr int N = kLanes<Lane<T>>;
  return join_runs<N, kParts<T>, Run>([&](int i)
                                          PSM_ALWAYS_INLINE { return load<N>(from + i * N); },
                                      [](auto x, auto y) PSM_ALWAYS_INLINE { return x + y; });
}

// Adds up the partial sums of `count` entries, which have `width` lanes each.
template <class T, int Run = kLanes<Lane<T>> / kParts<T>>
void add_up(Lane<T>* partials, int count, int width, Lane<T>* totals) {
  if constexpr (Run > 1) {
    if (width < Run * kParts<T>) return add_up<T, Run / 2>(partials, count, width, totals);
  }
  constexpr int N = kLanes<Lane<T>>;
  const int lanes = count * kParts<T>;
  int i = 0;
  for (; i + N <= lanes; i += N) write(totals + i, sum_runs<T, Run>(partials + i * Run));
  if (i == lanes) return;
  memset(partials + lanes * Run, 0, (i + N - lanes) * Run * sizeof *partials);
  const auto rest = sum_runs<T, Run>(partials + i * Run);
  memcpy(totals + i, &rest, (lanes - i) * sizeof *totals);
}

// Sets totals[i] to the dot product over the first n elements of entry i's rows.
template <class T>
void dot_all(SampleTask task, int64_t n, Accumulator<T>* totals) {
  const int count = task.entries.end - task.entries.begin;
  if (n > kMaxLength) {
    Accumulator<T> others[kMaxSamples];
    dot_all<T>(task, n / 2, others);
    task.x.data += n / 2 * sizeof(T);
    task.y.data += n / 2 * sizeof(T);
    dot_all<T>(task, n - n / 2, totals);
    for (int i = 0; i < count; ++i) totals[i] = totals[i] + others[i];
    return;
  }
  Lane<T>* const partials = reinterpret_cast<Lane<T>*>(task.scratch);
  int width = 0;
  for_each_strip<T, kMaxVectors<T>>(n, [&]<int N, int C>(int64_t first, int64_t last) {
    multiply_strip<T, N, C>(task, first, last, partials);
    width = N;
  });
  add_up<T>(partials, count, width, reinterpret_cast<Lane<T>*>(totals));
}

}  // namespace

void sample(psm_dtype dtype, int64_t n, const SampleTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    if constexpr (is_16_bit_float<T>) {
      float totals[kMaxSamples];
      dot_all<T>(task, n, totals);
      round_floats<T>(totals, task.out, task.entries.end - task.entries.begin);
    } else {
      dot_all<T>(task, n, static_cast<Accumulator<T>*>(task.out));
    }
  });
}

}  // namespace psm::cpu::PSM_ISA
