// Stripes of rows times one column. The lanes span the rows, and a step takes an entry of each.
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Offset i of a step, read with its neighbours: loads are scarcer than shifts.
template <class Offset>
PSM_INLINE uint64_t offset_at(const Offset* offsets, int i) {
  constexpr int kShared = sizeof(uint64_t) / sizeof(Offset);
  return Offset(read<uint64_t>(offsets + i / kShared * kShared) >>
                i % kShared * 8 * sizeof(Offset));
}

// N lanes of the elements b[offsets[first]], b[offsets[first + 1]] and so on.
template <int N, class T, class Offset>
PSM_INLINE auto gather_elements(const T* b, const Offset* offsets, int first) {
  // Floats go from memory straight to vectors.
  using Word = std::conditional_t<sizeof(T) == 2, uint16_t,
                                  std::conditional_t<sizeof(T) == 4, float, double>>;
  constexpr int kWords = sizeof(T) / sizeof(Word);
  const auto words = gather<N / kParts<T> * kWords>([&](int i) PSM_ALWAYS_INLINE {
    return read<Word>(reinterpret_cast<const Word*>(b + offset_at(offsets, first + i / kWords)) +
                      i % kWords);
  });
  Stored<T> lanes[N];
  write(lanes, words);
  return load<N>(lanes);
}

// Offset is void for diagonals.
template <class T, class Offset>
[[gnu::noinline]] void multiply(const StripesTask task) {
  // Wider vectors take longer to gather into than they save.
  constexpr int kMostLanes = (std::is_void_v<Offset> ? kStripeRows : 4) * kParts<T>;
  constexpr int N = kLanes<Lane<T>> < kMostLanes ? kLanes<Lane<T>> : kMostLanes;
  constexpr int kRows = N / kParts<T>, C = kStripeRows / kRows;
  using S = Stored<T>;
  using Totals = Strip<Sum<T, N>, N, C>;
  using Bits = std::conditional_t<sizeof(Lane<T>) == 4, uint32_t, uint64_t>;
  const Sum<T, N> sum({});
  const auto row_bits = Bits{1} << lane_numbers<Bits, N>() / kParts<T>;
  const Offset* offsets = static_cast<const Offset*>(task.offsets);
  Accumulator<T> sorted[kMaxTaskRows];
  auto* const to = static_cast<Accumulator<T>*>(task.to);

  for (int stripe = 0; stripe < task.stripes; ++stripe) {
    Totals totals;
    totals.clear(sum);
    for (int64_t i = task.starts[stripe], end = task.starts[stripe + 1]; i < end; ++i) {
      const Totals values = Totals::at(static_cast<const S*>(task.values) + i * C * N);
      const T* const b = opaque(static_cast<const T*>(task.b) + task.steps[i].column);
      const auto rows = splat<N>(Bits{task.steps[i].rows});
      PSM_UNROLL
      for (int c = 0; c < C; ++c) {
        typename Sum<T, N>::V part;
        if constexpr (std::is_void_v<Offset>) {
          part = load<N>(reinterpret_cast<const S*>(b) + c * N);
        } else {
          part = gather_elements<N>(b, offsets, c * kRows);
        }
        // An absent entry must ignore NaN and infinity.
        const auto present = (rows & row_bits << c * kRows) != 0;
        totals.vectors[c] = sum.add(totals.vectors[c], sum.lanewise_factor(values.vectors[c]),
                                    present ? part : sum.identity());
      }
      if constexpr (!std::is_void_v<Offset>) offsets += kStripeRows;
    }
    totals.store(reinterpret_cast<Lane<T>*>((task.order ? sorted : to) + stripe * kStripeRows));
  }
  if (std::is_void_v<Offset> || !task.order) return;
  for (int first = 0; first < task.stripes * kStripeRows; first += kStripeRows) {
    PSM_UNROLL
    for (int i = 0; i < kStripeRows; ++i)
      memcpy(to + task.order[first + i], sorted + first + i, sizeof *to);
  }
}

}  // namespace

void multiply_stripes(psm_dtype dtype, const StripesTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    if (!task.offsets) return multiply<T, void>(task);
    task.wide_offsets ? multiply<T, uint32_t>(task) : multiply<T, uint16_t>(task);
  });
}

}  // namespace psm::cpu::PSM_ISA
