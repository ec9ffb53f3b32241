// Passes over a contiguous block of totals, which is small enough to be in the L1 cache.
//
// Each is a flat loop for the compiler to vectorise. None fuses a multiplication with an addition,
// so an element gets the same bits in a loop's body as in its remainder.
#include "cpu/kernels/reducers.h"

namespace psm::cpu::PSM_ISA {
namespace {

template <class T>
PSM_INLINE void scale(const Product& job, int64_t count, Accumulator<T>* totals, const T* old) {
  using A = Accumulator<T>;
  const A alpha = accumulator_value<T>(job.alpha), beta = accumulator_value<T>(job.beta);
  if (!equals(job.alpha, 1)) {
    for (int64_t i = 0; i < count; ++i) totals[i] = alpha * totals[i];
  }
  if (equals(job.beta, 1)) {
    for (int64_t i = 0; i < count; ++i) totals[i] = totals[i] + cast<A>(old[i]);
  } else if (!equals(job.beta, 0)) {
    for (int64_t i = 0; i < count; ++i) totals[i] = totals[i] + beta * cast<A>(old[i]);
  }
}

}  // namespace

void join(const Product& job, void* totals, const void* other, int64_t count) {
  dispatch_reducer(job, [&]<class T, template <class, int> class Reducer>() {
    const Reducer<T, 1> reducer(job.ordering);
    Lane<T>* x = static_cast<Lane<T>*>(totals);
    const Lane<T>* y = static_cast<const Lane<T>*>(other);
    for (int64_t i = 0; i < count * kParts<T>; ++i) x[i] = with_plain_nan(reducer.join(x[i], y[i]));
  });
}

void finish(const Product& job, int rows, Indices offsets, void* totals, const void* old) {
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    if (job.reduce != PSM_SUM) settle<T>(job, rows, offsets, static_cast<Lane<T>*>(totals));
    scale(job, rows * job.n, static_cast<Accumulator<T>*>(totals), static_cast<const T*>(old));
    if (!equals(job.alpha, 1) || !equals(job.beta, 0)) {
      Lane<T>* const lanes = static_cast<Lane<T>*>(totals);
      for (int64_t i = 0, count = rows * job.n * kParts<T>; i < count; ++i)
        lanes[i] = with_plain_nan(lanes[i]);
    }
    if constexpr (is_16_bit_float<T>) round_floats<T>(totals, totals, rows * job.n);
  });
}

}  // namespace psm::cpu::PSM_ISA
