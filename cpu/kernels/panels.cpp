// The inner loops of a dense product. They know only real lanes: spread() lays out complex and
// 16-bit operands so that a real product of them is the one wanted.
//
// A tile of the result stays in registers while its terms are added in order, so its shape does
// not affect a bit. The tile's rows of `a` stay in the L1 cache while the panels of `b` pass by.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

constexpr int kPanelVectors = panel_bytes(kVectorBytes) / kVectorBytes;

// Eight sums fill two FMA pipes of depth four. More rows would run out of registers for addresses.
constexpr int tile_rows(int vectors) { return vectors < kPanelVectors ? 8 : 6; }

// kRows rows of kVectors vectors of N lanes, of which the last has `last_bytes`. Rows past `rows`
// repeat the first, and are dropped.
template <class L, int N, int kVectors, int kRows>
PSM_INLINE void multiply_tile(Rows a, Rows b, Rows to, int rows, int64_t depth, int last_bytes,
                              bool adds) {
  using V = Vector<L, N>;
  const L* factors[kRows];
  V sums[kRows][kVectors] = {};
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    factors[i] = reinterpret_cast<const L*>(a[i < rows ? i : 0]);
    if (kVectors == kPanelVectors && i < rows) prefetch<kVectors * sizeof(V)>(to[i]);
  }
  int64_t k = 0;
  do {
    V terms[kVectors];
    PSM_UNROLL
    for (int j = 0; j < kVectors; ++j) terms[j] = read<V>(b[k] + j * sizeof(V));
    PSM_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V factor = splat<N>(factors[i][k]);
      PSM_UNROLL
      for (int j = 0; j < kVectors; ++j) sums[i][j] += factor * terms[j];
    }
  } while (++k < depth);
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i >= rows) break;
    PSM_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      char* target = to[i] + j * sizeof(V);
      if (j + 1 < kVectors || last_bytes == sizeof(V)) {
        write(target, adds ? read<V>(target) + sums[i][j] : sums[i][j]);
      } else {
        write_first(target, adds ? read_first<V>(target, last_bytes) + sums[i][j] : sums[i][j],
                    last_bytes);
      }
    }
  }
}

// A rectangle of a task: rows [top, bottom) of panels [first, end), each `bytes` wide.
struct Area {
  int top, bottom, first, end, bytes;
};

template <class L, int N, int kVectors, int kRows>
[[gnu::noinline]] void multiply_area(const DenseTask task, const Area area) {
  const int last_bytes = area.bytes - (kVectors - 1) * N * sizeof(L);
  for (int member = 0; member < task.members; ++member) {
    const Rows a = task.a[member], b = task.b[member], to = task.to[member];
    for (int row = area.top; row < area.bottom; row += kRows) {
      for (int panel = area.first; panel < area.end; ++panel) {
        multiply_tile<L, N, kVectors, kRows>(
            {a[row], a.stride}, {b.data + panel * task.panel_stride, b.stride},
            {to[row] + panel * panel_bytes(kVectorBytes), to.stride}, area.bottom - row, task.depth,
            last_bytes, task.adds);
      }
    }
  }
}

// Takes the narrowest tile that covers the panels, and a lower one for a few last rows.
template <class L, int N = kLanes<L>, int kVectors = kPanelVectors>
void multiply_panels(const DenseTask& task, int first, int end, int bytes) {
  constexpr int kBytes = N * sizeof(L), kRows = tile_rows(kVectors), kFewRows = 4;
  if constexpr (kVectors > 1) {
    if (bytes <= (kVectors - 1) * kBytes) {
      return multiply_panels<L, N, kVectors - 1>(task, first, end, bytes);
    }
  } else if constexpr (kBytes > 16) {
    if (bytes <= kBytes / 2) return multiply_panels<L, N / 2, 1>(task, first, end, bytes);
  }
  const int rest = task.rows % kRows > kFewRows ? 0 : task.rows % kRows, top = task.rows - rest;
  if (top > 0) multiply_area<L, N, kVectors, kRows>(task, {0, top, first, end, bytes});
  const Area last{top, task.rows, first, end, bytes};
  if (rest > 1) multiply_area<L, N, kVectors, kFewRows>(task, last);
  if (rest == 1) multiply_area<L, N, kVectors, 1>(task, last);
}

// Each of kRows rows of `a` times one row of `b`, in two sets of lanes that take turns.
template <class L, int kRows>
PSM_INLINE void multiply_dot(Rows a, const char* b, Rows to, int depth, bool adds) {
  using V = Vector<L, kLanes<L>>;
  const int bytes = depth * sizeof(L);
  V sums[2][kRows] = {};
  const auto add = [&](int set, int at, auto&& load) __attribute__((always_inline)) {
    const V terms = load(b + at);
    PSM_UNROLL
    for (int i = 0; i < kRows; ++i) sums[set][i] += load(a[i] + at) * terms;
  };
  const auto whole = [](const char* from) { return read<V>(from); };
  int at = 0;
  for (; at + 2 * kVectorBytes <= bytes; at += 2 * kVectorBytes) {
    add(0, at, whole);
    add(1, at + kVectorBytes, whole);
  }
  if (at + kVectorBytes <= bytes) add(0, at, whole), at += kVectorBytes;
  if (at < bytes) add(1, at, [&](const char* from) { return read_first<V>(from, bytes - at); });
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    const L sum = sum_lanes<kLanes<L>>(sums[0][i] + sums[1][i]);
    write(to[i], adds ? read<L>(to[i]) + sum : sum);
  }
}

template <class L>
void multiply_dots(const DenseTask& task) {
  constexpr int kRows = 4;
  for (int member = 0; member < task.members; ++member) {
    const Rows a = task.a[member], b = task.b[member], to = task.to[member];
    for (int row = 0, rows; row < task.rows; row += rows) {
      rows = row + kRows <= task.rows ? kRows : 1;
      for (int column = 0; column < task.columns; ++column) {
        const Rows from{a[row], a.stride}, target{to[row] + column * sizeof(L), to.stride};
        rows > 1 ? multiply_dot<L, kRows>(from, b[column], target, task.depth, task.adds)
                 : multiply_dot<L, 1>(from, b[column], target, task.depth, task.adds);
      }
    }
  }
}

template <class L>
void multiply_lanes(const DenseTask& task) {
  if (task.as_dots) return multiply_dots<L>(task);
  constexpr int kBytes = panel_bytes(kVectorBytes);
  const int bytes = task.columns * sizeof(L), whole = bytes / kBytes;
  if (whole > 0) multiply_panels<L>(task, 0, whole, kBytes);
  if (bytes % kBytes) multiply_panels<L>(task, whole, whole + 1, bytes % kBytes);
}

template <class T>
void spread_rows(const SpreadTask& task) {
  using L = Lane<T>;
  constexpr int N = kLanes<L>;
  const auto alternate = [](const int8_t (&signs)[2]) {
    return shuffle<N, [](int i) { return i % 2 * N; }>(splat<N>(L(signs[0])),
                                                       splat<N>(L(signs[1])));
  };
  const auto straight = alternate(task.signs[0]), crossed = alternate(task.signs[1]);
  const int lanes = task.columns * kParts<T>;
  for (int row = 0; row < task.rows; ++row) {
    const auto* from = reinterpret_cast<const Stored<T>*>(task.from[row]);
    const auto put = [&](int i, auto v, auto&& store) __attribute__((always_inline)) {
      if constexpr (is_complex<T>) {
        store(task.to[2 * row] + i * sizeof(L), v * straight);
        store(task.to[2 * row + 1] + i * sizeof(L), swap_pairs<N>(v) * crossed);
      } else {
        store(task.to[row] + i * sizeof(L), v);
      }
    };
    int i = 0;
    for (; i + N <= lanes; i += N)
      put(i, load<N>(from + i), [](char* to, auto v) { write(to, v); });
    if (i == lanes) continue;
    put(i, load_first<N>(from + i, lanes - i),
        [&](char* to, auto v) { write_first(to, v, (lanes - i) * sizeof(L)); });
  }
}

}  // namespace

void multiply_dense(psm_dtype dtype, const DenseTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) { multiply_lanes<Lane<T>>(task); });
}

void spread(psm_dtype dtype, const SpreadTask& task) {
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    if constexpr (is_complex<T> || is_16_bit_float<T>) spread_rows<T>(task);
  });
}

}  // namespace psm::cpu::PSM_ISA
