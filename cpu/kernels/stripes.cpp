// Stripes of rows times one column. The lanes span the rows, and a step takes one diagonal.
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

template <class T>
void multiply(const StripesTask task) {
  constexpr int N = kLanes<Lane<T>>, C = kStripeRows * kParts<T> / N;
  using S = Stored<T>;
  using Totals = Strip<Sum<T, N>, N, C>;
  using Bits = std::conditional_t<sizeof(Lane<T>) == 4, uint32_t, uint64_t>;
  const Sum<T, N> sum({});
  const auto row_bits = Bits{1} << lane_numbers<Bits, N>() / kParts<T>;

  for (int stripe = 0; stripe < task.stripes; ++stripe) {
    Totals totals;
    totals.clear(sum);
    for (int64_t i = task.starts[stripe], end = task.starts[stripe + 1]; i < end; ++i) {
      const Totals values = Totals::at(static_cast<const S*>(task.values) + i * C * N);
      const Totals b =
          Totals::at(static_cast<const S*>(task.b) + int64_t{task.diagonals[i].column} * kParts<T>);
      const auto rows = splat<N>(Bits{task.diagonals[i].rows});
      PSM_UNROLL
      for (int c = 0; c < C; ++c) {
        // An absent entry must ignore NaN and infinity.
        const auto present = (rows & row_bits << c * N / kParts<T>) != 0;
        totals.vectors[c] = sum.add(totals.vectors[c], sum.lanewise_factor(values.vectors[c]),
                                    present ? b.vectors[c] : sum.identity());
      }
    }
    totals.store(static_cast<Lane<T>*>(task.to) + stripe * C * N);
  }
}

}  // namespace

void multiply_stripes(psm_dtype dtype, const StripesTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) { multiply<T>(task); });
}

}  // namespace psm::cpu::PSM_ISA
