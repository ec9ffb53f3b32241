// Copies between layouts. A transposing copy turns square blocks in registers, so that both sides
// are read and written by whole vectors.
#include "cpu/kernels/simd.h"

namespace psm::cpu::PSM_ISA {
namespace {

// Rows up to this long are copied inline; beyond it memcpy repays its call.
constexpr int64_t kMaxInlineBytes = 1024;
// How far ahead a row with gaps is prefetched.
constexpr int64_t kLeadBytes = 4096;
// The side of a block. Larger ones would not fit in the registers.
constexpr int kMaxBlock = kVectorBytes == 64 ? 16 : 8;

template <int Size>
using Bits = std::conditional_t<
    Size <= 2, std::conditional_t<Size == 1, uint8_t, uint16_t>,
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
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < columns; ++i) {
      write(target + i * to.column_stride, read<Item>(source + i * from.column_stride));
    }
  }
}

// The lanes that permute() moves in one instruction.
template <class Item>
constexpr int kPermutedLanes =
    sizeof(Item) >= (kVectorBytes == 64 ? 2 : 4) ? kLanes<Item> : 16 / sizeof(Item);

// Closes up rows whose items are `step` items apart, a whole load at a time. Each store runs into
// the next. The last columns are left over; this returns the first of them.
template <class Item, int N = kPermutedLanes<Item>>
int64_t close_gaps(Rows from, Rows to, int64_t rows, int64_t columns, int step) {
  using V = Vector<Item, N>;
  constexpr int64_t kSize = sizeof(Item);
  const int lead = step < 0 ? N - 1 : 0, taken = (N - 1) / (step < 0 ? -step : step) + 1;
  const V sources = lane_numbers<Item, N>() * Item(step) + Item(lead);
  int64_t i = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (i = 0; i + N <= columns; i += taken) {
      prefetch_line(from[row] + i * step * kSize + (step < 0 ? -kLeadBytes : kLeadBytes));
      write(to[row] + i * kSize, permute(read<V>(from[row] + (i * step - lead) * kSize), sources));
    }
  }
  return i;
}

template <class Item, int N = kLanes<Item>>
int64_t repeat_items(Rows from, Rows to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto v = splat<N>(read<Item>(from[row]));
    for (int64_t i = 0; i + N <= columns; i += N) write(to[row] + i * sizeof(Item), v);
  }
  return columns / N * N;
}

// Alternates between two vectors, from lane `First` of each H on.
template <int N, int H, int First>
constexpr auto interleaved = [](int i) { return i % 2 * N + i / H * H + First + i % H / 2; };

// Interleaving the two halves of H rows, log2(H) times over, transposes each square of H lanes.
// If a vector holds two squares, they come from rows that are H apart.
template <class Item, int N>
PSM_INLINE void transpose_block(Rows from, Rows to) {
  constexpr int H = kShuffledLanes<N, N * sizeof(Item)>;
  PSM_UNROLL
  for (int first = 0; first < N; first += H) {
    Vector<Item, N> block[H], next[H];
    const auto row = [&](int i) { return read<Vector<Item, H>>(from[i] + first * sizeof(Item)); };
    PSM_UNROLL
    for (int i = 0; i < H; ++i) {
      if constexpr (H == N) {
        block[i] = row(i);
      } else {
        block[i] = shuffle<N, [](int j) { return j; }>(row(i), row(i + H));
      }
    }
    PSM_UNROLL
    for (int round = 0; round < __builtin_ctz(H); ++round) {
      PSM_UNROLL
      for (int i = 0; i < H / 2; ++i) {
        const auto x = block[i], y = block[i + H / 2];
        next[2 * i] = shuffle<N, interleaved<N, H, 0>>(x, y);
        next[2 * i + 1] = shuffle<N, interleaved<N, H, H / 2>>(x, y);
      }
      PSM_UNROLL
      for (int i = 0; i < H; ++i) block[i] = next[i];
    }
    PSM_UNROLL
    for (int i = 0; i < H; ++i) write(to[first + i], block[i]);
  }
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

// Transposes between a few long rows and one that has their items in turns. The last vectors
// overlap the ones before.
template <class Item, bool kWeaves, int... I>
void transpose_few(Rows rows, char* woven, int64_t length, std::integer_sequence<int, I...>) {
  constexpr int N = kPermutedLanes<Item>;
  using V = Vector<Item, N>;
  for (int64_t i = 0; i < length; i += N) {
    const int64_t at = lesser(i, length - N) * sizeof(Item);
    char* const together = woven + at * sizeof...(I);
    const V given[] = {read<V>(kWeaves ? rows[I] + at : together + I * sizeof(V))...};
    if constexpr (kWeaves) {
      (write(together + I * sizeof(V), weave<N, I>(given)), ...);
    } else {
      (write(rows[I] + at, unweave<N, I>(given)), ...);
    }
  }
}

// Returns false unless there are Count such rows. `to` has contiguous rows, and `from` columns.
template <class Item, int Count>
bool transposes_few(Rows from, Rows to, int64_t rows, int64_t columns) {
  constexpr auto kEach = std::make_integer_sequence<int, Count>{};
  constexpr int64_t kWovenStride = Count * sizeof(Item), N = kPermutedLanes<Item>;
  if (rows == Count && from.stride == kWovenStride && columns >= N) {
    transpose_few<Item, false>(to, from.data, columns, kEach);
  } else if (columns == Count && to.stride == kWovenStride && rows >= N) {
    transpose_few<Item, true>(from, to.data, rows, kEach);
  } else {
    return false;
  }
  return true;
}

template <class Item>
void copy_strided(Grid from, Grid to, int64_t rows, int64_t columns) {
  if constexpr (std::is_integral_v<Item>) {
    constexpr int64_t kSize = sizeof(Item), N = kPermutedLanes<Item>;
    const Rows source{from.data, from.row_stride}, target{to.data, to.row_stride};
    const int64_t step = from.column_stride / kSize;
    // A load must bring three items to beat moving them one by one.
    const bool is_close = from.column_stride % kSize == 0 && 2 * step < N && -2 * step < N;
    const bool transposes = from.row_stride == kSize && to.column_stride == kSize;
    const Rows turned{from.data, from.column_stride};
    if (kVectorBytes > 16 && transposes &&
        (transposes_few<Item, 2>(turned, target, rows, columns) ||
         transposes_few<Item, 3>(turned, target, rows, columns))) {
      return;
    }
    if (to.column_stride == kSize && is_close && columns >= 2 * N && kVectorBytes > 16) {
      const int64_t done = step == 0 ? repeat_items<Item>(source, target, rows, columns)
                                     : close_gaps<Item>(source, target, rows, columns, step);
      from.data += done * from.column_stride, to.data += done * kSize, columns -= done;
    } else if (transposes) {
      return transpose<Item>(turned, target, rows, columns);
    }
  }
  copy_items<Item>(from, to, rows, columns);
}

}  // namespace

void stream_bytes(const char* from, char* to, int64_t bytes) {
  const int64_t begin = lesser<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLineBytes, bytes);
  const int64_t end = bytes - (bytes - begin) % kLineBytes;
  memcpy(to, from, begin);
  for (int64_t i = begin; i < end; i += kVectorBytes) {
    stream(to + i, read<Vector<uint8_t, kVectorBytes>>(from + i));
  }
  memcpy(to + end, from + end, bytes - end);
  finish_streaming();
}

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
