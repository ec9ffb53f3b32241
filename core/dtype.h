// Facts about each element type, and the one dispatch from a psm_dtype to a C++ type.
#pragma once

#include "core/integers.h"
#include "core/psm.h"

namespace psm {

// In the order in which a value can be promoted without losing its meaning.
enum class Kind { boolean, integer, real, complex };

struct TypeFacts {
  const char* name;
  int size;
  Kind kind;
  psm_dtype kernel;  // The type whose kernels compute it.
};

inline constexpr TypeFacts kTypes[] = {
    {"bool", 1, Kind::boolean, PSM_INT32},
    {"int8", 1, Kind::integer, PSM_INT32},
    {"int16", 2, Kind::integer, PSM_INT32},
    {"int32", 4, Kind::integer, PSM_INT32},
    {"int64", 8, Kind::integer, PSM_INT64},
    {"uint8", 1, Kind::integer, PSM_INT32},
    {"uint16", 2, Kind::integer, PSM_INT32},
    {"uint32", 4, Kind::integer, PSM_INT32},
    {"uint64", 8, Kind::integer, PSM_INT64},
    {"float16", 2, Kind::real, PSM_FLOAT16},
    {"bfloat16", 2, Kind::real, PSM_BFLOAT16},
    {"float32", 4, Kind::real, PSM_FLOAT32},
    {"float64", 8, Kind::real, PSM_FLOAT64},
    {"complex64", 8, Kind::complex, PSM_COMPLEX64},
    {"complex128", 16, Kind::complex, PSM_COMPLEX128},
};
inline constexpr int kTypeCount = sizeof kTypes / sizeof *kTypes;

constexpr int item_size(psm_dtype dtype) { return kTypes[dtype].size; }
constexpr Kind kind_of(psm_dtype dtype) { return kTypes[dtype].kind; }
constexpr const char* name_of(psm_dtype dtype) { return kTypes[dtype].name; }
constexpr bool is_unsigned(psm_dtype dtype) { return dtype >= PSM_UINT8 && dtype <= PSM_UINT64; }
// NumPy aligns a complex number as one of its parts.
constexpr int alignment_of(psm_dtype dtype) {
  return item_size(dtype) / (kind_of(dtype) == Kind::complex ? 2 : 1);
}

// Calls visit(T{}) for one of the eight types that have kernels.
PSM_EITHER_SIDE
template <class Visit>
PSM_INLINE auto dispatch_kernel_type(psm_dtype dtype, Visit&& visit) {
  switch (dtype) {
    case PSM_INT32:
      return visit(int32_t{});
    case PSM_INT64:
      return visit(int64_t{});
    case PSM_FLOAT16:
      return visit(Half{});
    case PSM_BFLOAT16:
      return visit(BFloat16{});
    case PSM_FLOAT64:
      return visit(double{});
    case PSM_COMPLEX64:
      return visit(Complex<float>{});
    case PSM_COMPLEX128:
      return visit(Complex<double>{});
    default:
      return visit(float{});
  }
}

// Calls visit(T{}) for any type.
PSM_EITHER_SIDE
template <class Visit>
PSM_INLINE auto dispatch_type(psm_dtype dtype, Visit&& visit) {
  switch (dtype) {
    case PSM_BOOL:
      return visit(Bool{});
    case PSM_INT8:
      return visit(int8_t{});
    case PSM_INT16:
      return visit(int16_t{});
    case PSM_UINT8:
      return visit(uint8_t{});
    case PSM_UINT16:
      return visit(uint16_t{});
    case PSM_UINT32:
      return visit(uint32_t{});
    case PSM_UINT64:
      return visit(uint64_t{});
    default:
      return dispatch_kernel_type(dtype, visit);
  }
}

// Calls visit(std::integral_constant<int, item_size>{}), for code that only moves elements.
template <int Size = 1, class Visit>
inline __attribute__((always_inline)) void dispatch_size(int item_size, Visit&& visit) {
  if constexpr (Size < sizeof(Complex<double>)) {
    if (item_size > Size) return dispatch_size<2 * Size>(item_size, visit);
  }
  visit(std::integral_constant<int, Size>{});
}

}  // namespace psm
