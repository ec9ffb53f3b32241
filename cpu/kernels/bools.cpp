// Dense products of bools, a byte to a lane. A sum ends once it has a true term.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

using V = Vector<uint8_t, kVectorBytes>;
// Terms between two looks at whether a vector of sums is all true.
constexpr int kUncheckedTerms = 16;

// Any byte but 0 is true.
PSM_INLINE V both(V x, V y) { return lesser(x, y); }

PSM_INLINE bool has_true_term(const char* a, const char* b, int depth) {
  int at = 0;
  for (; at + kVectorBytes <= depth; at += kVectorBytes) {
    if (has_set_bit(both(read<V>(a + at), read<V>(b + at)))) return true;
  }
  return has_set_bit(both(read_first<V>(a + at, depth - at), read_first<V>(b + at, depth - at)));
}

// One row of `a` times the `count` columns that start at `b`. Returns whether all are true.
PSM_INLINE bool multiply_strip(const DenseTask& task, const char* a, Rows b, char* to, int count) {
  V sums = V(lane_numbers<uint8_t, kVectorBytes>() >= uint8_t(count));
  if (task.adds) sums |= count == kVectorBytes ? read<V>(to) : read_first<V>(to, count);
  for (int at = 0; at < task.depth && has_set_bit(V(sums == 0));) {
    const int end = lesser(at + kUncheckedTerms, task.depth);
    _Pragma("GCC unroll 4") for (; at < end; ++at) {
      sums |= both(splat<kVectorBytes>(read<uint8_t>(a + at * task.a_step)), read<V>(b[at]));
    }
  }
  sums = both(sums, V{} + 1);
  count == kVectorBytes ? write(to, sums) : write_first(to, sums, count);
  return !has_set_bit(V(sums == 0));
}

}  // namespace

bool multiply_bool_dots(const DenseTask& given) {
  const DenseTask task = given;
  bool all = true;
  for (int member = 0; member < task.members; ++member) {
    for (int row = 0; row < task.rows; ++row) {
      char* const to = task.to[member][row];
      for (int i = 0; i < task.columns; ++i) {
        all &= to[i] = (task.adds && to[i]) ||
                       has_true_term(task.a[member][row], task.b[member][i], task.depth);
      }
    }
  }
  return all;
}

bool multiply_bool_panels(const DenseTask& given) {
  constexpr int kPanel = panel_bytes(kVectorBytes);
  const DenseTask task = given;
  bool all = true;
  for (int member = 0; member < task.members; ++member) {
    for (int column = 0; column < task.columns; column += kVectorBytes) {
      Rows b = task.b[member];
      b.data += column / kPanel * task.panel_stride;
      if (task.last_panel.data && column / kPanel == task.columns / kPanel) b = task.last_panel;
      b.data += column % kPanel;
      for (int row = 0; row < task.rows; ++row) {
        all &= multiply_strip(task, task.a[member][row], b, task.to[member][row] + column,
                              lesser(kVectorBytes, task.columns - column));
      }
    }
  }
  return all;
}

}  // namespace psm::cpu::PSM_ISA
