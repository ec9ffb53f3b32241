// A faster kernel for some sums with n = 1.
#pragma once

#include "cpu/kernels.h"

namespace psm::cpu::PSM_ISA {

// Returns whether it has done the task.
bool multiply_column(psm_dtype dtype, const RowsTask& task);

}  // namespace psm::cpu::PSM_ISA
