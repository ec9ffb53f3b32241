#include "core/operands.h"

#include <bit>
#include <cmath>

#include "core/error.h"

namespace psm {

void check_device(const Queue& queue, int device, const char* name) {
  if (device != PSM_CPU && device != queue.device) {
    fail(PSM_VALUE_ERROR, name, " is on ", device_text(device), ", but the work is to run on ",
         device_text(queue.device));
  }
}

void accept_input(Queue& queue, const psm_array& x, const char* name) {
  check_device(queue, x.device, name);
  if (x.buffer) queue.reads(x.buffer->memory);
}

void accept_output(Queue& queue, const psm_array& out, const psm_array& shape, const char* name) {
  if (!same_shape(out, shape)) {
    fail(PSM_VALUE_ERROR, name, " has shape ", shape_text(out), ", but the result has shape ",
         shape_text(shape));
  }
  if (overlaps_itself(out)) {
    fail(PSM_VALUE_ERROR, name, " has shape ", shape_text(out), " and strides ",
         shape_text(out.strides, out.ndim), ", so its elements overlap one another");
  }
  check_device(queue, out.device, name);
  if (out.buffer) queue.writes(out.buffer->memory);
}

void check_promotion(psm_dtype from, psm_dtype result, const char* name) {
  if (kind_of(from) > kind_of(result)) {
    fail(PSM_TYPE_ERROR, name, " is ", name_of(from),
         ", which has no meaning for a result of type ", name_of(result));
  }
}

psm_scalar checked_scalar(psm_scalar scalar, psm_dtype result, const char* name) {
  const double real = scalar.real;
  if (scalar.is_integer) {
    // `real` may hold an integer too large for `integer`; a C caller may leave it unset.
    if (real == 0) scalar.real = static_cast<double>(scalar.integer);
    scalar.imag = 0;
  } else if (scalar.imag == 0 && real == std::trunc(real) && std::abs(real) < 0x1p63) {
    scalar.integer = static_cast<int64_t>(real);
    scalar.is_integer = true;
  }
  const Kind kind = scalar.imag != 0                         ? Kind::complex
                    : !scalar.is_integer                     ? Kind::real
                    : equals(scalar, 0) || equals(scalar, 1) ? Kind::boolean
                                                             : Kind::integer;
  if (kind > kind_of(result)) {
    const std::string imaginary = scalar.imag == 0 ? "" : text(std::showpos, scalar.imag, "j");
    fail(PSM_TYPE_ERROR, name, "=", scalar.real, imaginary, " has no meaning for a result of type ",
         name_of(result));
  }
  // Floats go by the value alone: 2^64 is not the 0 that it wraps to.
  if (kind_of(result) >= Kind::real) scalar.is_integer = false;
  return scalar;
}

psm_dtype kernel_type(psm_dtype result, int64_t terms) {
  // A count of true terms must not wrap to zero.
  return result == PSM_BOOL && terms >= UINT32_MAX ? PSM_INT64 : kTypes[result].kernel;
}

Dense dense_of(const psm_array& x) {
  const int row = x.ndim - 2, column = x.ndim - 1;
  const int shift = std::countr_zero(static_cast<unsigned>(item_size(x.dtype)));
  // An axis of length 1 may carry any stride: give it the one that kernels like best.
  return {x.data, x.shape[row] > 1 ? x.strides[row] >> shift : x.shape[column],
          x.shape[column] > 1 ? x.strides[column] >> shift : 1};
}

}  // namespace psm
