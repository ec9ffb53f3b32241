// Dense products with few columns, as dot products: lanes span the depth. Several rows share each
// load of `b`, and add up their lanes together, in the order in which a lone row does.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// `x` and `y` hold groups of Width lanes. Each group is folded in half: first those of `x`.
template <int N, int Width, class V>
PSM_INLINE V fold(V x, V y) {
  constexpr int H = Width / 2;
  return shuffle<N, [](int i) { return i / H * Width + i % H; }>(x, y) +
         shuffle<N, [](int i) { return i / H * Width + i % H + H; }>(x, y);
}

// Lane i of the result is the sum of vectors[i].
template <int N, int Count, int Width = N, class V>
PSM_INLINE V sum_each(const V (&vectors)[Count]) {
  if constexpr (Width == 1) {
    return vectors[0];
  } else {
    V folded[(Count + 1) / 2];
    PSM_UNROLL
    for (int i = 0; i < Count; i += 2)
      folded[i / 2] = fold<N, Width>(vectors[i], vectors[i + (Count > 1)]);
    return sum_each<N, (Count + 1) / 2, Width / 2>(folded);
  }
}

// Each of kRows rows of `a` times one row of `b`, in two sets of lanes that take turns.
template <class T, int kRows>
PSM_INLINE void multiply_dot(const DenseTask& task, Rows a, const char* b, Rows to) {
  using L = Lane<T>;
  constexpr int N = kLanes<L>, P = kParts<T>;
  using V = Vector<L, N>;
  const int bytes = task.depth * sizeof(T);
  V sums[2][P * kRows] = {};
  const auto add = [&](int set, int at, auto&& load) PSM_ALWAYS_INLINE {
    const V terms = load(b + at);
    PSM_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V factors = load(a[i] + at);
      sums[set][P * i] += factors * terms;
      if constexpr (P == 2) sums[set][P * i + 1] += factors * swap_pairs<N>(terms);
    }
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
  for (int i = 0; i < P * kRows; ++i) {
    sums[0][i] += sums[1][i];
    if constexpr (P == 2) {
      const L of_a = task.conjugate_a ? -1 : 1, of_b = task.conjugate_b ? -1 : 1;
      sums[0][i] *= i % 2 ? alternate<N>(of_b, of_a) : alternate<N>(L(1), -of_a * of_b);
    }
  }
  const V totals = sum_each<N>(sums[0]);
  const auto put = [&]<int Count>(char* target, int first) PSM_ALWAYS_INLINE {
    using Part = Vector<L, Count>;
    const Part part = read<Part>(reinterpret_cast<const char*>(&totals) + first * sizeof(L));
    write(target, with_plain_nan(task.adds ? read<Part>(target) + part : part));
  };
  if (to.stride == sizeof(T)) return put.template operator()<P * kRows>(to.data, 0);
  PSM_UNROLL
  for (int i = 0; i < kRows; ++i) put.template operator()<P>(to[i], P * i);
}

// Takes the rows from `first` on, kRows at a time, and leaves the rest to lower tiles.
template <class T, int kRows>
void multiply_rows_as_dots(const DenseTask task, int first) {
  const int end = task.rows - (task.rows - first) % kRows;
  for (int member = 0; end > first && member < task.members; ++member) {
    const Rows a = task.a[member], b = task.b[member], to = task.to[member];
    for (int row = first; row < end; row += kRows) {
      for (int column = 0; column < task.columns; ++column) {
        multiply_dot<T, kRows>(task, {a[row], a.stride}, b[column],
                               {to[row] + column * sizeof(T), to.stride});
      }
    }
  }
  if constexpr (kRows > 1) {
    if (end < task.rows) multiply_rows_as_dots<T, kRows / 2>(task, end);
  }
}

}  // namespace

void multiply_dots(psm_dtype dtype, const DenseTask& task) {
  dispatch_kernel_type(dtype, [&]<class Given>(Given) {
    using T = Accumulator<Given>;
    // The two sets take half of the registers, and their totals fit in one.
    constexpr int kSums = kRegisters / 4 < kLanes<Lane<T>> ? kRegisters / 4 : kLanes<Lane<T>>;
    multiply_rows_as_dots<T, kSums / kParts<T>>(task, 0);
  });
}

}  // namespace psm::cpu::PSM_ISA
