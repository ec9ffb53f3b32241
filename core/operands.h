// The rules that every operation applies to its dense operands and scalars.
#pragma once

#include "core/transfer.h"

namespace psm {

void check_device(const Queue& queue, int device, const char* name);
// Checks where an input is, and orders the queue after its producer.
void accept_input(Queue& queue, const psm_array& x, const char* name);
// The same for an output, which must also have this shape and keep its elements apart.
void accept_output(Queue& queue, const psm_array& out, const psm_array& shape, const char* name);
// Refuses a conversion to the result's type that would lose its meaning.
void check_promotion(psm_dtype from, psm_dtype result, const char* name);
// Refuses a scalar that has no meaning for the result's type; a whole number becomes an integer.
psm_scalar checked_scalar(psm_scalar scalar, psm_dtype result, const char* name);

// The type whose kernels compute sums of up to `terms` terms of type `result`.
psm_dtype kernel_type(psm_dtype result, int64_t terms);
// The last two axes of a usable array.
Dense dense_of(const psm_array& x);

}  // namespace psm
