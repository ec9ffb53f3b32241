// The register tiles of a dense product, for any arithmetic.
//
// A tile of the result stays in registers while its terms are added in order, so its shape does
// not affect a bit. The tile's rows of `a` stay in the L1 cache while the panels of `b` pass by.
//
// An arithmetic has a type T, and multiply_add(sum, factor, terms) on vectors of its lanes. A
// complex row keeps two rows of sums, one for each part of `a`, which are combined at the end.
#pragma once

#include "cpu/kernels/dense.h"

namespace psm::cpu::PSM_ISA {

inline constexpr int kPanelVectors = panel_bytes(kVectorBytes) / kVectorBytes;

// Eight sums fill two FMA pipes of depth four. More rows would run out of registers for addresses.
PSM_INLINE constexpr int rows_of_sums(int vectors) { return vectors < kPanelVectors ? 8 : 6; }

// kRows rows of kVectors vectors of N lanes, of which the last has `last_bytes`. Rows past `rows`
// repeat the first, and are dropped.
template <class Arithmetic, int N, int kVectors, int kRows>
PSM_INLINE void multiply_tile(const DenseTask& task, Rows a, Rows b, Rows to, int rows,
                              int last_bytes) {
  using L = Lane<typename Arithmetic::T>;
  using V = Vector<L, N>;
  constexpr int P = kParts<typename Arithmetic::T>;
  const char* factors[kRows];
  V sums[P * kRows][kVectors] = {};
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    factors[i] = a[i < rows ? i : 0];
    if (kVectors == kPanelVectors && i < rows) prefetch<kVectors * sizeof(V)>(to[i]);
  }
  int64_t offset = 0, left = task.depth;
  do {
    V terms[kVectors];
    PSM_UNROLL
    for (int j = 0; j < kVectors; ++j) terms[j] = read<V>(b.data + j * sizeof(V));
    PSM_UNROLL
    for (int i = 0; i < P * kRows; ++i) {
      const V factor = splat<N>(read<L>(factors[i / P] + offset + i % P * sizeof(L)));
      PSM_UNROLL
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] = Arithmetic::multiply_add(sums[i][j], factor, terms[j]);
    }
    b.data += b.stride, offset = opaque(offset + task.a_step);
  } while (--left > 0);
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i >= rows) break;
    PSM_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      V sum = sums[P * i][j];
      if constexpr (P == 2) sum = combine_parts<L, N>(task, sum, sums[P * i + 1][j]);
      char* target = to[i] + j * sizeof(V);
      if (j + 1 < kVectors || last_bytes == sizeof(V)) {
        write(target, with_plain_nan(task.adds ? read<V>(target) + sum : sum));
      } else {
        write_first(target,
                    with_plain_nan(task.adds ? read_first<V>(target, last_bytes) + sum : sum),
                    last_bytes);
      }
    }
  }
}

// A rectangle of a task: rows [top, bottom) of panels [first, end), each `bytes` wide.
struct Area {
  int top, bottom, first, end, bytes;
};

template <class Arithmetic, int N, int kVectors, int kRows>
[[gnu::noinline]] void multiply_area(const DenseTask task, const Area area) {
  const int last_bytes = area.bytes - (kVectors - 1) * N * sizeof(Lane<typename Arithmetic::T>);
  for (int member = 0; member < task.members; ++member) {
    const Rows a = task.a[member], b = task.b[member], to = task.to[member];
    for (int row = area.top; row < area.bottom; row += kRows) {
      for (int panel = area.first; panel < area.end; ++panel) {
        multiply_tile<Arithmetic, N, kVectors, kRows>(
            task, {a[row], a.stride}, {b.data + panel * task.panel_stride, b.stride},
            {to[row] + panel * panel_bytes(kVectorBytes), to.stride}, area.bottom - row,
            last_bytes);
      }
    }
  }
}

// Takes the narrowest tile that covers the panels, and a lower one for a few last rows.
template <class Arithmetic, int N = kLanes<Lane<typename Arithmetic::T>>,
          int kVectors = kPanelVectors>
void multiply_panels(const DenseTask& task, int first, int end, int bytes) {
  constexpr int P = kParts<typename Arithmetic::T>,
                kBytes = N * sizeof(Lane<typename Arithmetic::T>);
  constexpr int kRows = rows_of_sums(kVectors) / P, kFewRows = 4 / P;
  if constexpr (kVectors > 1) {
    if (bytes <= (kVectors - 1) * kBytes) {
      return multiply_panels<Arithmetic, N, kVectors - 1>(task, first, end, bytes);
    }
  } else if constexpr (kBytes > 16) {
    if (bytes <= kBytes / 2) return multiply_panels<Arithmetic, N / 2, 1>(task, first, end, bytes);
  }
  const int rest = task.rows % kRows > kFewRows ? 0 : task.rows % kRows, top = task.rows - rest;
  if (top > 0) multiply_area<Arithmetic, N, kVectors, kRows>(task, {0, top, first, end, bytes});
  const Area last{top, task.rows, first, end, bytes};
  if (rest > 1) multiply_area<Arithmetic, N, kVectors, kFewRows>(task, last);
  if (rest == 1) multiply_area<Arithmetic, N, kVectors, 1>(task, last);
}

template <class Arithmetic>
void multiply_in_panels(const DenseTask& task) {
  constexpr int kBytes = panel_bytes(kVectorBytes);
  const int bytes = task.columns * sizeof(typename Arithmetic::T), whole = bytes / kBytes;
  if (whole > 0) multiply_panels<Arithmetic>(task, 0, whole, kBytes);
  if (bytes % kBytes == 0) return;
  DenseTask last = task;
  if (task.last_panel.data) last.b.first = task.last_panel, last.panel_stride = 0;
  multiply_panels<Arithmetic>(last, whole, whole + 1, bytes % kBytes);
}

}  // namespace psm::cpu::PSM_ISA
