// The form of a banded matrix or a stencil for products with one column.
//
// Rows are cut into *stripes*. Where a stripe's entries fall on a few diagonals, each of those is
// one vector of values times one contiguous vector of `b`, and nothing is gathered.
#pragma once

#include <vector>

#include "cpu/spmm/schedules.h"

namespace psm::cpu {

struct Diagonals {
  // Where each stripe's diagonals start, and the last's end; empty if the form would not pay. A
  // stripe with none is left to the row kernel.
  std::vector<int64_t> starts;
  std::vector<Diagonal> all;
};

Diagonals find_diagonals(const Structure& csr);
// kStripeRows values for each diagonal, with zeros for absent entries.
Buffer pack_diagonals(const Diagonals& diagonals, const SparseOperand& a, psm_dtype dtype);
// Runs `task`, whose rows start at the stripe of row `first`.
void multiply_diagonals(const Diagonals& diagonals, const Memory& packed, const Product& job,
                        int64_t first, RowsTask task);

}  // namespace psm::cpu
