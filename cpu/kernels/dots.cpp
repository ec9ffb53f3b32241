// Dense products with few columns, as dot products: lanes span the depth. Several rows share each
// load of `b`, and add up their lanes together, in the order in which a lone row does.
#include "cpu/kernels/dense.h"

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
template <class W, int kRows>
PSM_INLINE void multiply_dot(const DenseTask& task, Rows a, const char* b, Rows to) {
  using T = typename W::T;
  using L = typename W::L;
  using V = typename W::V;
  constexpr int N = W::N, P = W::P;
  const int lanes = task.depth * P;
  V sums[2][P * kRows] = {};
  const auto add = [&](int set, const auto& load) PSM_ALWAYS_INLINE {
    const V terms = load(Widening<T>{}, b);
    PSM_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const V factors = load(W{}, a[i]);
      sums[set][P * i] += factors * terms;
      if constexpr (P == 2) sums[set][P * i + 1] += factors * swap_pairs<N>(terms);
    }
  };
  const auto add_whole = [&](int set, int at) PSM_ALWAYS_INLINE {
    add(set, [&](auto reader, const char* row) PSM_ALWAYS_INLINE { return reader.whole(row, at); });
  };
  int at = 0;
  for (; at + 2 * N <= lanes; at += 2 * N) add_whole(0, at), add_whole(1, at + N);
  if (at + N <= lanes) add_whole(0, at), at += N;
  if (at < lanes) {
    add(1, [&](auto reader, const char* row)
               PSM_ALWAYS_INLINE { return reader.first(row, at, lanes - at); });
  }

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
template <class W, int kRows>
void multiply_rows_as_dots(const DenseTask task, int first) {
  const int end = task.rows - (task.rows - first) % kRows;
  for (int member = 0; end > first && member < task.members; ++member) {
    const Rows a = task.a[member], b = task.b[member], to = task.to[member];
    for (int row = first; row < end; row += kRows) {
      for (int column = 0; column < task.columns; ++column) {
        multiply_dot<W, kRows>(task, {a[row], a.stride}, b[column],
                               {to[row] + column * sizeof(typename W::T), to.stride});
      }
    }
  }
  if constexpr (kRows > 1) {
    if (end < task.rows) multiply_rows_as_dots<W, kRows / 2>(task, end);
  }
}

}  // namespace

void multiply_dots(psm_dtype type_of_a, const DenseTask& task) {
  dispatch_widening(type_of_a, [&]<class W>(W) {
    // The two sets take half of the registers, and their totals fit in one.
    constexpr int kSums = kRegisters / 4 < W::N ? kRegisters / 4 : W::N;
    multiply_rows_as_dots<W, kSums / W::P>(task, 0);
  });
}

}  // namespace psm::cpu::PSM_ISA
