// Dot products of chosen rows of `x` and `y`.
//
// The lanes span the two rows, and are added up at the end. Each entry is independent of the
// last, so the processor overlaps one's closing shuffles with the next one's loads.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Entries ahead for which `y` is prefetched, and how much of each row: the hardware does the rest.
constexpr int kPrefetchDistance = 12;
constexpr int64_t kMaxPrefetchBytes = 512;

template <class T, int N>
struct Dot {
  using V = Vector<Lane<T>, N>;
  V straight{}, crossed{};  // For complex numbers: (re * re, im * im), and (re * im, im * re).

  PSM_INLINE void add(V x, V y) {
    straight += x * y;
    if constexpr (is_complex<T>) crossed += x * swap_pairs<N>(y);
  }

  PSM_INLINE Accumulator<T> total() const {
    if constexpr (is_complex<T>) {
      const auto squares = fold<N, 2>(straight);
      return {squares[0] - squares[1], fold<N, 1>(crossed)};
    } else {
      return fold<N, 1>(straight);
    }
  }
};

template <class T, int N>
PSM_INLINE Accumulator<T> chain(const Stored<T>* x, const Stored<T>* y, int64_t lanes) {
  Dot<T, N> dot;
  int64_t i = 0;
  for (; i + N <= lanes; i += N) dot.add(load<N>(x + i), load<N>(y + i));
  if (i < lanes) dot.add(load_first<N>(x + i, lanes - i), load_first<N>(y + i, lanes - i));
  return dot.total();
}

// Halves long rows until they are short enough for one chain.
template <class T, int N>
Accumulator<T> pairwise(const Stored<T>* x, const Stored<T>* y, int64_t lanes) {
  if (lanes <= kMaxChain * N) return chain<T, N>(x, y, lanes);
  const int64_t half = lanes / 2 / N * N;
  return pairwise<T, N>(x, y, half) + pairwise<T, N>(x + half, y + half, lanes - half);
}

template <class T, int N = kLanes<Lane<T>>>
[[gnu::noinline]] void sample_rows(int64_t lanes, const SampleTask& given) {
  using S = Stored<T>;
  if constexpr (N * sizeof(Lane<T>) > 16) {
    if (lanes <= N / 2) return sample_rows<T, N / 2>(lanes, given);
  }
  const SampleTask task = given;
  const int prefetch_end = task.prefetch ? task.count - kPrefetchDistance : 0;
  const int64_t prefetch_bytes = lesser<int64_t>(lanes * sizeof(S), kMaxPrefetchBytes);
  for (int i = 0; i < task.count; ++i) {
    if (i < prefetch_end) {
      const char* ahead = task.y[task.columns[i + kPrefetchDistance]];
      for (int64_t j = 0; j < prefetch_bytes; j += kLineBytes) __builtin_prefetch(ahead + j);
      __builtin_prefetch(ahead + prefetch_bytes - 1);
    }
    const S* x = reinterpret_cast<const S*>(task.x[task.rows[i]]);
    const S* y = reinterpret_cast<const S*>(task.y[task.columns[i]]);
    static_cast<T*>(task.out)[i] =
        cast<T>(lanes <= kMaxChain * N ? chain<T, N>(x, y, lanes) : pairwise<T, N>(x, y, lanes));
  }
}

}  // namespace

void sample(psm_dtype dtype, int64_t n, const SampleTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) { sample_rows<T>(n * kParts<T>, task); });
}

}  // namespace psm::cpu::PSM_ISA
