// Dense products of bfloat16 by an instruction that adds two products to each float32 lane.
//
// It flushes subnormals to zero, so it gets only numbers from which none can arise.
#include "cpu/kernels/panels.h"

namespace psm::cpu::PSM_ISA {
namespace {

// From 2^-56 up, a number is a multiple of 2^-63. Sums of products are then multiples of 2^-126,
// the smallest normal float32.
constexpr uint16_t kSmallestBits = (127 - 56) << 7;

struct Pairs {
  using T = float;

  template <class V>
  PSM_INLINE static V multiply_add(V sum, V factor, V terms) {
    return add_pair_products(sum, factor, terms);
  }
};

constexpr int N = kLanes<uint16_t>;
using Numbers = Vector<uint16_t, N>;

PSM_INLINE Numbers numbers_at(const char* row, int first, int columns) {
  const char* const from = row + first * sizeof(uint16_t);
  return first + N <= columns ? read<Numbers>(from)
                              : read_first<Numbers>(from, (columns - first) * sizeof(uint16_t));
}

}  // namespace

void multiply_pairs(const DenseTask& task) {
  if constexpr (kVectorBytes == 64) multiply_in_panels<Pairs>(task);
}

bool suit_pairs(Rows numbers, int rows, int columns) {
  Numbers least = splat<N>(uint16_t{UINT16_MAX});
  for (int row = 0; row < rows; ++row) {
    for (int i = 0; i < columns; i += N) {
      const Numbers below = (numbers_at(numbers[row], i, columns) & 0x7fff) - 1;  // Zero wraps.
      least = below < least ? below : least;
    }
  }
  bool suit = true;
  for (int i = 0; i < N; ++i) suit &= least[i] >= kSmallestBits - 1;
  return suit;
}

void pair_rows(Rows from, Rows to, int rows, int columns) {
  for (int row = 0; row < rows; row += 2) {
    for (int i = 0; i < columns; i += N) {
      const Numbers x = numbers_at(from[row], i, columns);
      const Numbers y = row + 1 < rows ? numbers_at(from[row + 1], i, columns) : Numbers{};
      const Numbers halves[] = {shuffle<N, [](int j) { return j % 2 * N + j / 2; }>(x, y),
                                shuffle<N, [](int j) { return j % 2 * N + j / 2 + N / 2; }>(x, y)};
      PSM_UNROLL
      for (int j = 0; j < 2; ++j) {
        const int first = i + j * N / 2, bytes = (columns - first) * sizeof(float);
        char* const target = to[row / 2] + first * sizeof(float);
        if (bytes >= kVectorBytes) {
          write(target, halves[j]);
        } else if (bytes > 0) {
          write_first(target, halves[j], bytes);
        }
      }
    }
  }
}

}  // namespace psm::cpu::PSM_ISA
