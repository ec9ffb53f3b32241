// Turns the totals of a dense reduction into its results, in a loop that the compiler vectorises.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Reducers that differ only in their terms share one copy.
template <class Total, Join J>
void finish_all(const Combination& how, Total* __restrict totals, int64_t count, void* to) {
  const Reduce<Total, Total, J> reducer(how);
  reducer.dispatch_result([&]<class Result>(Result) {
    if constexpr (std::is_same_v<Result, Half>) {  // The compiler would not find its instruction.
      for (int64_t i = 0; i < count; ++i) totals[i] = reducer.template finish<float>(totals[i]);
      round_floats<Half>(totals, to, count);
    } else {
      Result* __restrict const results = static_cast<Result*>(to);
      for (int64_t i = 0; i < count; ++i) results[i] = reducer.template finish<Result>(totals[i]);
    }
  });
}

}  // namespace

void finish_totals(const Combination& how, void* totals, int64_t count, void* to) {
  dispatch_combination(how, [&]<class Reducer>(const Reducer&) {
    using Total = typename Reducer::Total;
    finish_all<Total, Reducer::kJoin>(how, static_cast<Total*>(totals), count, to);
  });
}

}  // namespace psm::cpu::PSM_ISA
