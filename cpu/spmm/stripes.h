// The form of a matrix for products with single columns, whose lanes can only span the rows.
//
// Rows are cut into *windows* of kMaxTaskRows, and those into *stripes*. A *step* of a stripe is a
// vector of values, with at most one entry from each row. Where the entries fall on a few
// diagonals, each of those is a step, and multiplies a contiguous vector of `b`. Otherwise step i
// has each row's entry i, and gathers from `b`.
#pragma once

#include <vector>

#include "cpu/spmm/schedules.h"

namespace psm::cpu {

inline constexpr int kWindowStripes = kMaxTaskRows / kStripeRows;

struct Stripes {
  struct Window {
    int64_t first_offset = 0;  // In `offsets`, counted in bytes.
    bool is_wide = false;      // Whether they have 32 bits, and not 16.
    bool is_sorted = false;    // Whether its stripes take the rows as `order` lists them.
    uint16_t left = 0;         // A bit for each stripe that is left to the row kernel.
    static_assert(kWindowStripes == 16);
  };

  std::vector<Window> windows;  // Empty if the form would not pay.
  std::vector<int64_t> starts;  // Of each whole stripe among `steps`, and the end of the last.
  std::vector<Step> steps;
  // Null for diagonals.
  Buffer offsets;  // For each lane of each step: its column, less the step's.
  Buffer order;    // For each window: its rows, by falling length if it is sorted.

  const uint8_t* order_of(int64_t window) const {
    return windows[window].is_sorted ? order->as<uint8_t>() + window * kMaxTaskRows
                                     : kInOrder.data();
  }
  int64_t bytes() const;
};

// What both kinds need of a matrix.
bool may_have_stripes(const Structure& csr);
Stripes find_diagonals(const Structure& csr);
Stripes line_up_short_rows(const Structure& csr);

// kStripeRows values for each step, with zeros for absent entries.
Buffer pack_stripes(const Stripes& stripes, const SparseOperand& a, psm_dtype dtype);

// Beyond kFewColumns, the result must be column-major and plain.
void multiply_by_stripes(const Stripes& stripes, const SparseOperand& a, const Product& job);

}  // namespace psm::cpu
