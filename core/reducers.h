// The arithmetic of dense reductions, for both devices: which types are read in place, what their
// totals are kept in, and how a total becomes a result.
#pragma once

#include <limits>

#include "core/dtype.h"

namespace psm {

// Terms of type `from` combine as `total`, and are stored as `to`. Sums and products of integers
// have the total int64, whatever their sign; "max" and "min" keep their type throughout.
struct Combination {
  psm_reduce reduce;
  psm_dtype from, total, to;
  int64_t divisor;  // Of a mean.
};

constexpr bool is_extreme(psm_reduce reduce) { return reduce == PSM_MAX || reduce == PSM_MIN; }

// Whether dispatch_combination has a reducer for these types.
constexpr bool has_reducer(psm_reduce reduce, psm_dtype from, psm_dtype total) {
  const bool adds = reduce != PSM_PROD;
  if (from == total) return true;
  if (is_extreme(reduce)) return false;
  if (total == PSM_FLOAT32) return from == PSM_FLOAT16 || from == PSM_BFLOAT16;
  if (total == PSM_FLOAT64) {
    return adds && (from == PSM_FLOAT32 || from == PSM_INT64 || from == PSM_UINT64);
  }
  return total == PSM_INT64 && kind_of(from) <= Kind::integer &&
         (adds || from == PSM_INT32 || from == PSM_UINT64);
}

// So many integers of up to 32 bits cannot overflow an int64 sum, which makes their mean exact.
inline constexpr int64_t kMaxExactTerms = INT32_MAX;

// Its `from` differs from the type of x if that must be converted.
constexpr Combination combination_of(psm_reduce reduce, psm_dtype x, psm_dtype result,
                                     int64_t terms) {
  if (result == PSM_BOOL && !is_extreme(reduce)) reduce = reduce == PSM_PROD ? PSM_MIN : PSM_MAX;
  if (is_extreme(reduce)) return {reduce, result, result, result, 1};
  if (kind_of(result) == Kind::integer) {
    return {reduce, has_reducer(reduce, x, PSM_INT64) ? x : PSM_INT64, PSM_INT64, PSM_INT64, 1};
  }
  if (result == PSM_FLOAT64 && reduce != PSM_PROD && kind_of(x) <= Kind::integer &&
      item_size(x) < 8 && terms <= kMaxExactTerms) {
    return {reduce, x, PSM_INT64, result, terms};
  }
  if (item_size(result) == 2) return {reduce, result, PSM_FLOAT32, result, terms};
  return {reduce, has_reducer(reduce, x, result) ? x : result, result, result, terms};
}

inline Complex<double> result_of_no_terms(psm_reduce reduce, psm_dtype result) {
  if (reduce == PSM_MEAN && kind_of(result) >= Kind::real) return {NAN, NAN};
  return {reduce == PSM_PROD ? 1.0 : 0.0, 0};
}

// Integers of 8 and 16 bits are summed in 32, which holds this many of them.
inline constexpr int64_t kMaxNarrowTerms = 1 << 15;

enum class Join { add, multiply, larger };

// "min" is the largest of keys in reverse order: floats times -1, or integers xor a mask. That mask
// also turns signed integers into unsigned keys, so one reducer serves each size.
template <class TermType, class TotalType, Join J>
struct Reduce {
  using Term = TermType;
  using Total = TotalType;
  static constexpr Join kJoin = J;
  static constexpr bool kIsInteger = std::is_integral_v<Total>;

  PSM_INLINE explicit Reduce(const Combination& how)
      : to(how.to), divisor(how.reduce == PSM_MEAN ? how.divisor : 1) {
    if constexpr (J == Join::larger && kIsInteger) {
      const bool is_signed = how.from >= PSM_INT8 && how.from <= PSM_INT64;
      flip = Total{is_signed} << (8 * sizeof(Total) - 1) ^ -Total{how.reduce == PSM_MIN};
    } else if constexpr (J == Join::larger) {
      flip = how.reduce == PSM_MIN ? -1 : 1;
    }
  }

  PSM_INLINE static Total identity() {
    if constexpr (J == Join::larger && !kIsInteger) {
      constexpr Total kInfinity = std::numeric_limits<Total>::infinity();
      return -kInfinity;
    } else {
      return cast<Total>(J == Join::multiply ? 1 : 0);
    }
  }

  // This and `join` take a Total, or a CPU's vector of them. It is its own inverse.
  template <class V>
  PSM_INLINE V key(V x) const {
    if constexpr (J != Join::larger) {
      return x;
    } else if constexpr (kIsInteger) {
      return x ^ flip;
    } else {
      return x * flip;
    }
  }

  template <class V>
  PSM_INLINE static V join(V x, V y) {
    if constexpr (J == Join::add) {
      return x + y;
    } else if constexpr (J == Join::multiply) {
      return x * y;
    } else if constexpr (kIsInteger) {
      return y > x ? y : x;
    } else {
      return larger_or_nan(x, y);
    }
  }

  PSM_INLINE Total read(Term x) const { return key(cast<Total>(x)); }
  // A term that changes no total.
  PSM_INLINE Term neutral() const { return cast<Term>(key(identity())); }

  // Calls visit(T{}) for the type of the results.
  PSM_EITHER_SIDE
  template <class Visit>
  PSM_INLINE void dispatch_result(Visit&& visit) const {
    if constexpr (std::is_same_v<Total, float>) {
      if (to == PSM_FLOAT16) return visit(Half{});
      if (to == PSM_BFLOAT16) return visit(BFloat16{});
    } else if constexpr (std::is_same_v<Total, uint8_t>) {
      if (to == PSM_BOOL) return visit(Bool{});
    } else if constexpr (kIsInteger && J == Join::add) {
      if (to == PSM_FLOAT64) return visit(double{});
    }
    visit(std::conditional_t < kIsInteger && J != Join::larger, int64_t, Total > {});
  }

  template <class Result>
  PSM_INLINE Result finish(Total total) const {
    if constexpr (J != Join::add) {
      return cast<Result>(key(total));
    } else if constexpr (kIsInteger) {
      const auto sum = static_cast<Result>(static_cast<std::make_signed_t<Total>>(total));
      return std::is_integral_v<Result> ? sum : sum / static_cast<Result>(divisor);
    } else if constexpr (is_complex<Total>) {
      return divisor == 1 ? total : Total{total.real / divisor, total.imag / divisor};
    } else {
      return cast<Result>(divisor == 1 ? total : total / divisor);
    }
  }

  psm_dtype to;
  int64_t divisor;
  Total flip{};
};

// Calls visit(reducer). The types pass has_reducer.
template <class Visit>
inline __attribute__((always_inline)) void dispatch_combination(const Combination& how,
                                                                Visit&& visit) {
  dispatch_type(how.from, [&]<class T>(T) {
    constexpr bool kIsExact = std::is_integral_v<T> || std::is_same_v<T, Bool>;
    constexpr bool kIsLong = kIsExact && sizeof(T) == 8;
    using Own = Accumulator<std::conditional_t<std::is_same_v<T, Bool>, uint8_t, T>>;
    using Term = std::conditional_t<kIsLong, uint64_t, T>;
    using Total = std::conditional_t<kIsExact, uint64_t, Own>;
    if constexpr (!is_complex<T>) {
      using Key = std::conditional_t<kIsExact, Own, T>;
      if (is_extreme(how.reduce)) return visit(Reduce<Key, Own, Join::larger>(how));
    }
    if constexpr (!kIsExact || kIsLong || std::is_same_v<T, int32_t>) {
      if (how.reduce == PSM_PROD) return visit(Reduce<Term, Total, Join::multiply>(how));
    }
    if constexpr (kIsLong || std::is_same_v<T, float>) {
      if (how.total == PSM_FLOAT64) return visit(Reduce<T, double, Join::add>(how));
    }
    using Sum = std::conditional_t<kIsExact && sizeof(T) < 4, int32_t, Total>;
    visit(Reduce<Term, Sum, Join::add>(how));
  });
}

}  // namespace psm
