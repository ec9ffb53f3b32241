// What preparing a matrix adds to its CSR arrays.
#pragma once

#include "cpu/spmm/stripes.h"
#include "cpu/spmm/tiling.h"

namespace psm::cpu {

struct HostPlan final : Plan {
  int64_t bytes() const override;

  // If set, the packed values are a dense matrix, and there are no other aids.
  bool is_dense = false;

  // For each row, whether it has the columns of the one before, as the unknowns of one node of a
  // mesh do. Such *twins* share their loads from `b`.
  std::vector<uint8_t> twins;
  Tiling tiling;
  // For each whole window of kMaxTaskRows short, irregular rows: its rows by length.
  std::vector<uint8_t> order;
  // Each is sought by the first product that could use it; the second only if the first is empty.
  Lazy<Stripes> diagonals, lined_up;
};

bool is_nearly_full(const Structure& csr);
Buffer spread_values(const SparseOperand& a, psm_dtype dtype);
// For a sum. Returns false where `b` is not finite; the product is then still to be done.
bool multiply_as_dense(const SparseOperand& a, const Product& job);

// Null unless the product should go by them.
const Stripes* stripes_for(const SparseOperand& a, const Product& job);

// The aids that any other product may use; null if absent.
struct Aids {
  Aids(const SparseOperand& a, const Product& job);

  const uint8_t* twins = nullptr;
  const Tiling* tiling = nullptr;
  const uint8_t* order = nullptr;
};

}  // namespace psm::cpu
