// Groups the entries of a checked CSC or COO matrix by row, keeping their order within each.
#pragma once

#include "cpu/structure.h"

namespace psm::cpu {

// Owns the arrays of a borrowed operand that it has turned into CSR.
class RowOrder {
 public:
  // Changes `a` if that needs no copy of its entries, and returns whether it is now CSR.
  bool apply_if_free(Structure& a);
  // Sorts `a` on up to `threads` threads. Of CSC it keeps just `columns`, numbered from 0.
  void apply(SparseOperand& a, Bounds columns, int item_size, int threads);

 private:
  Buffer offsets_, columns_, values_;
};

}  // namespace psm::cpu
