// Lists the flags that are set, in order. Threads count those of each piece, and then write them.
#include "core/nonzeros.h"

#include <bit>
#include <numeric>
#include <vector>

#include "cpu/host.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

constexpr int64_t kPieceFlags = 1 << 17;

constexpr uint64_t kOnes = 0x0101010101010101, kLowBits = 0x7f * kOnes;

// Calls visit(position, word), with eight flags as bytes of 0 or 1. Buffers are padded.
template <class Visit>
void for_each_word(const uint8_t* flags, int64_t count, int64_t piece, const Visit& visit) {
  static_assert(std::endian::native == std::endian::little);
  const int64_t end = std::min(count, (piece + 1) * kPieceFlags);
  for (int64_t first = piece * kPieceFlags; first < end; first += sizeof(uint64_t)) {
    uint64_t word;
    memcpy(&word, flags + first, sizeof word);
    word = ((word & kLowBits) + kLowBits | word) >> 7 & kOnes;
    visit(first, end - first < 8 ? word & ~(UINT64_MAX << 8 * (end - first)) : word);
  }
}

}  // namespace

Nonzeros locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x) {
  const int64_t pieces = divide_up(count, kPieceFlags);
  std::vector<int64_t> before(pieces + 1);
  parallel_for(pieces, [&](int64_t piece) {
    int64_t found = 0;
    // The product gathers the sum of all bytes in the highest.
    for_each_word(flags, count, piece,
                  [&](int64_t, uint64_t word) { found += word * kOnes >> 56; });
    before[piece + 1] = found;
  });
  std::partial_sum(before.begin(), before.end(), before.begin());

  const Nonzeros result(host_queue(), before.back());
  const Nonzeros::Writer writer = result.writer(width, x);
  parallel_for(pieces, [&](int64_t piece) {
    int64_t entry = before[piece];
    for_each_word(flags, count, piece, [&](int64_t first, uint64_t word) {
      for (; word; word &= word - 1) writer.write(entry++, first + std::countr_zero(word) / 8);
    });
  });
  return result;
}

}  // namespace psm::cpu
