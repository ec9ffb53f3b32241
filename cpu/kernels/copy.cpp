// Copies between layouts. A transposing copy turns square blocks in registers, so that both sides
// are read and written by whole vectors.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Rows up to this long are copied inline; beyond it memcpy repays its call.
constexpr int64_t kMaxInlineBytes = 1024;
// The side of a block. Larger ones would not fit in the registers.
constexpr int kMaxBlock = kVectorBytes == 64 ? 16 : 8;

template <int Size>
using Bits = std::conditional_t<
    Size == 2, uint16_t,
    std::conditional_t<Size == 4, uint32_t,
                       std::conditional_t<Size == 8, uint64_t, Vector<uint8_t, Size>>>>;

template <int Bytes = kVectorBytes>
void copy_rows(Rows from, Rows to, int64_t rows, int64_t bytes) {
  if constexpr (Bytes > 1) {
    if (bytes < Bytes) return copy_rows<Bytes / 2>(from, to, rows, bytes);
  }
  using V = Vector<uint8_t, Bytes>;
  const int64_t last = bytes - Bytes;
  for (int64_t row = 0; row < rows; ++row) {
    if (bytes > kMaxInlineBytes) {
      memcpy(to[row], from[row], bytes);
      continue;
    }
    for (int64_t i = 0; i < last; i += Bytes) write(to[row] + i, read<V>(from[row] + i));
    write(to[row] + last, read<V>(from[row] + last));
  }
}

template <class Item>
void copy_items(Grid from, Grid to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const char* source = from.data + row * from.row_stride;
    char* target = to.data + row * to.row_stride;
    for (int64_t i = 0; i < columns; ++i) {
      write(target + i * to.column_stride, read<Item>(source + i * from.column_stride));
    }
  }
}

// Interleaving the two halves of the block, log2(N) times over, transposes it.
template <class Item, int N>
PSM_INLINE void transpose_block(Rows from, Rows to) {
  Vector<Item, N> block[N], next[N];
  PSM_UNROLL
  for (int i = 0; i < N; ++i) block[i] = read<Vector<Item, N>>(from[i]);
  PSM_UNROLL
  for (int round = 0; round < __builtin_ctz(N); ++round) {
    PSM_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const auto x = block[i], y = block[i + N / 2];
      next[2 * i] = shuffle<N, [](int j) { return j % 2 * N + j / 2; }>(x, y);
      next[2 * i + 1] = shuffle<N, [](int j) { return j % 2 * N + j / 2 + N / 2; }>(x, y);
    }
    PSM_UNROLL
    for (int i = 0; i < N; ++i) block[i] = next[i];
  }
  PSM_UNROLL
  for (int i = 0; i < N; ++i) write(to[i], block[i]);
}

// to[row][column] = from[column][row]. The last blocks overlap the ones before.
template <class Item, int N = (kLanes<Item> < kMaxBlock ? kLanes<Item> : kMaxBlock)>
void transpose(Rows from, Rows to, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(Item);
  if constexpr (N == 1) {
    copy_items<Item>({from.data, kSize, from.stride}, {to.data, to.stride, kSize}, rows, columns);
  } else {
    if (rows < N || columns < N) return transpose<Item, N / 2>(from, to, rows, columns);
    for (int64_t i = 0; i < rows; i += N) {
      for (int64_t j = 0; j < columns; j += N) {
        const int64_t row = lesser(i, rows - N), column = lesser(j, columns - N);
        transpose_block<Item, N>({from[column] + row * kSize, from.stride},
                                 {to[row] + column * kSize, to.stride});
      }
    }
  }
}

template <class Item>
void copy_strided(Grid from, Grid to, int64_t rows, int64_t columns) {
  if constexpr (std::is_integral_v<Item> && sizeof(Item) > 1) {
    if (from.row_stride == sizeof(Item) && to.column_stride == sizeof(Item)) {
      return transpose<Item>({from.data, from.column_stride}, {to.data, to.row_stride}, rows,
                             columns);
    }
  }
  copy_items<Item>(from, to, rows, columns);
}

}  // namespace

void copy(Grid from, Grid to, int64_t rows, int64_t columns, int item_size) {
  if (rows > 1 && (columns == 1 || (to.row_stride == item_size && to.column_stride != item_size))) {
    from = {from.data, from.column_stride, from.row_stride};
    to = {to.data, to.column_stride, to.row_stride};
    const int64_t length = rows;
    rows = columns;
    columns = length;
  }
  if (from.column_stride == item_size && to.column_stride == item_size) {
    int64_t bytes = columns * item_size;
    if (from.row_stride == bytes && to.row_stride == bytes) {
      bytes *= rows;
      rows = 1;
    }
    return copy_rows({from.data, from.row_stride}, {to.data, to.row_stride}, rows, bytes);
  }
  dispatch_size(item_size, [&]<int Size>(std::integral_constant<int, Size>) {
    copy_strided<Bits<Size>>(from, to, rows, columns);
  });
}

}  // namespace psm::cpu::PSM_ISA
