// One instruction set's table of kernels.
#include "cpu/kernels/simd.h"

#define PSM_QUOTE(name) #name
#define PSM_NAME_OF(name) PSM_QUOTE(name)

namespace psm::cpu::PSM_ISA {

// Declares a kernel with the type that Kernels gives it; a definition of another type fails to
// link.
#define PSM_DECLARE(kernel) std::remove_pointer_t<decltype(Kernels::kernel)> kernel;
#define PSM_ADDRESS(kernel) .kernel = kernel,
// clang-format off
#define PSM_EACH_KERNEL(X)                                                                        \
  X(multiply_rows) X(fill_tile) X(multiply_tile) X(multiply_stripes) X(scatter) X(sample)         \
  X(multiply_dense) X(multiply_dots) X(multiply_sweeps) X(multiply_strips)                        \
  X(multiply_bool_panels) X(multiply_bool_dots) X(multiply_pairs) X(suit_pairs) X(pair_rows)      \
  X(join) X(finish) X(copy) X(stream_bytes) X(cast_numbers) X(swap_numbers) X(conjugate_numbers)  \
  X(all_within) X(ascend) X(bounds)                                                               \
  X(reduce_rows) X(reduce_columns) X(finish_totals)                                               \
  X(pick_slices) X(drop_marked) X(move_slices) X(move_words)                                      \
  X(add_sorted) X(add_to_totals) X(add_elements_to_totals) X(add_totals)
// clang-format on

PSM_EACH_KERNEL(PSM_DECLARE)

extern constinit const Kernels kTable{
    .name = PSM_NAME_OF(PSM_ISA), .vector_bytes = kVectorBytes, PSM_EACH_KERNEL(PSM_ADDRESS)};

}  // namespace psm::cpu::PSM_ISA
