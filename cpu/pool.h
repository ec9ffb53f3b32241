// The one parallel loop.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/integers.h"

namespace psm::cpu {

// Larger requests are cut to this; it bounds the pool's tables.
inline constexpr int kMaxThreads = 1024;

using PieceFunction = void (*)(const void* body, int64_t piece);
void run_pieces(int64_t pieces, PieceFunction function, const void* body);

// Calls body(piece) for each piece in [0, pieces), on this thread and the pool's, with IEEE
// rounding and subnormals. A single piece stays on this thread. An exception is rethrown here.
template <class Body>
void parallel_for(int64_t pieces, const Body& body) {
  run_pieces(
      pieces, [](const void* self, int64_t piece) { (*static_cast<const Body*>(self))(piece); },
      &body);
}

// Where part `i` starts when `count` things are cut into `parts` even parts.
constexpr int64_t share(int64_t count, int64_t parts, int64_t i) {
  return count / parts * i + count % parts * i / parts;
}

// Calls body(begin, end) on even ranges that cover [0, count), of at least `grain` if several.
template <class Body>
void parallel_ranges(int64_t count, int64_t grain, const Body& body) {
  if (count == 0) return;
  const int64_t pieces = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1, 1 << 20);
  parallel_for(pieces,
               [&](int64_t i) { body(share(count, pieces, i), share(count, pieces, i + 1)); });
}

// A pass over this many bytes takes a few microseconds, which repays handing it to a thread.
inline constexpr int64_t kGrainBytes = 128 << 10;

}  // namespace psm::cpu
