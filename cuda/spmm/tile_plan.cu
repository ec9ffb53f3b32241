// Cuts rows where they pass from one tile to the next, sorts each tile's pieces by length, and
// interleaves those that a warp takes together.
#include <bit>

#include "cuda/copy.h"
#include "cuda/launch.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

constexpr int kLengthBits = 11;
// A piece costs about ten entries to start, merge and write.
constexpr int64_t kMinMeanPiece = 24;
// Lanes with fewer entries of a piece would mostly start and merge.
constexpr int64_t kMinMeanChain = 8;
// Costs count steps, in each of which every lane of a warp reads a line. A line takes about four
// times as long to come from L2.
constexpr int kBundleCost = 3, kLineLoadCost = 4;
// A longer chain of float32 additions would lose too much.
constexpr int64_t kMaxChain = 512;

int64_t tile_count(const Device& device, const Structure& csr) {
  const int64_t most =
      std::min<int64_t>({device.shared_bytes / kLineBytes, (1 << kLengthBits) - 1});
  return divide_up(csr.columns, most);
}

// The lanes that share a piece, from two to a warp: the fewest that give enough bundles.
int team_bits(const Structure& csr, const Tiles& tiles, int64_t longest_row) {
  const int64_t pieces = csr.rows * tiles.count;
  const int64_t to_fill = divide_up(kBundlesPerChunk * tiles.chunks * kWarp, pieces);
  const int64_t worthwhile = std::bit_floor<uint64_t>(csr.nnz / pieces / kMinMeanChain);
  const int64_t for_accuracy = divide_up(std::min<int64_t>(longest_row, tiles.height), kMaxChain);
  const int64_t lanes = std::max(std::min(to_fill, worthwhile), for_accuracy);
  return std::bit_width<uint64_t>(std::clamp<int64_t>(lanes, 2, kWarp) - 1);
}

Buffer sorted_pieces(StreamQueue& queue, const Structure& csr, const Tiles& tiles) {
  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const auto* columns = static_cast<const int32_t*>(csr.minor.data);
  const int32_t rows = csr.rows, count = tiles.count, height = tiles.height;
  const int32_t per_tile = tiles.bundles_per_tile * (kWarp >> tiles.team_bits),
                total = per_tile * count;
  const Buffer unsorted = queue.allocate_for<Piece>(total),
               result = queue.allocate_for<Piece>(total);
  Buffer keys = queue.allocate_for<uint64_t>(total), order = queue.allocate_for<int64_t>(total);
  Piece *from = unsorted->as<Piece>(), *to = result->as<Piece>();
  uint64_t* key = keys->as<uint64_t>();
  int64_t* index = order->as<int64_t>();
  for_each(queue, total, [=] __device__(int32_t i) {
    const int32_t tile = i / per_tile, row = i % per_tile;
    const auto cut = [&](int64_t tile) {
      const int32_t* first = columns + offsets[row];
      return offsets[row] + first_where<int32_t>(offsets[row + 1] - offsets[row], [&](int32_t i) {
               return first[i] >= tile * height;
             });
    };
    Piece piece{0, 0, kNoTarget};
    if (row < rows) {
      const int64_t begin = cut(tile);
      piece = {begin, static_cast<int32_t>(cut(tile + 1) - begin),
               count > 1 ? ~(tile * rows + row) : row};
    }
    from[i] = piece;
    key[i] = uint64_t(tile + 1 << kLengthBits) - 1 - piece.length;
    index[i] = i;
  });
  sort_pairs(queue, keys, order, total, 0, kLengthBits + std::bit_width<uint32_t>(count - 1));
  queue.gather(from, order->as<int64_t>(), total, sizeof(Piece), to);
  return result;
}

// The longest bundle follows the totals, so that one wait brings both to the host.
struct Ending {
  Bundle totals;
  uint32_t longest_steps;
};

// Sets `bundles`, `bounds`, `slots` and `longest_steps`.
void measure_bundles(StreamQueue& queue, Tiles& tiles) {
  const int32_t per_tile = tiles.bundles_per_tile, total = per_tile * tiles.count;
  const int32_t team = 1 << tiles.team_bits, chunks = tiles.chunks;
  tiles.bundles = queue.allocate_filled(total * sizeof(Bundle) + sizeof(Ending), 0);
  tiles.bounds = queue.allocate_for<int32_t>(chunks + 1);
  const Piece* pieces = tiles.pieces->as<Piece>();
  Bundle* bundles = tiles.bundles->as<Bundle>();
  Ending* ending = reinterpret_cast<Ending*>(bundles + total);
  int32_t* bounds = tiles.bounds->as<int32_t>();
  const int load_cost = kLineLoadCost * tiles.height / kWarp;
  for_each(queue, total + 1, [=] __device__(int32_t i) {
    const uint32_t steps =
        i < total ? divide_up<int32_t>(pieces[i * (kWarp / team)].length, team) : 0;
    if (i % per_tile == 0) atomicMax(&ending->longest_steps, steps);
    bundles[i] = {divide_up<uint32_t>(steps, kQuad),
                  steps + kBundleCost + (i % per_tile == 0 && i > 0 ? load_cost : 0)};
  });
  exclusive_sum(queue, tiles.bundles->as<int64_t>(), total + 1);
  for_each(queue, chunks + 1, [=] __device__(int64_t chunk) {
    const int64_t start = bundles[total].cost_before * chunk / chunks;
    bounds[chunk] = first_where<int32_t>(total, [&](int32_t i) {
      return (int64_t{bundles[i].cost_before} + bundles[i + 1].cost_before) / 2 >= start;
    });
  });
  const Ending found = queue.read(ending);
  tiles.slots = int64_t{found.totals.quads_before} * kWarp * kQuad;
  tiles.longest_steps = found.longest_steps;
}

// Writes each lane's entries in the order that it reads them: read(slot, tile), or `absent`.
template <class T, class Read>
Buffer interleave(StreamQueue& queue, const Tiles& tiles, T absent, Read read) {
  Buffer result = queue.allocate_for<T>(tiles.slots);
  auto* quads = result->as<Vector<T, kQuad>>();
  const Piece* pieces = tiles.pieces->as<Piece>();
  const Bundle* bundles = tiles.bundles->as<Bundle>();
  const int32_t per_tile = tiles.bundles_per_tile, team_bits = tiles.team_bits;
  for_each(queue, int64_t{per_tile} * tiles.count * kWarp, [=] __device__(int64_t thread) {
    const int32_t bundle = thread / kWarp, team = 1 << team_bits;
    const Piece piece = pieces[thread >> team_bits];
    int32_t entry = thread % team;
    for (int64_t q = bundles[bundle].quads_before; q < bundles[bundle + 1].quads_before; ++q) {
      Vector<T, kQuad> quad;
#pragma unroll
      for (int i = 0; i < kQuad; ++i, entry += team) {
        quad.at[i] = entry < piece.length ? read(piece.begin + entry, bundle / per_tile) : absent;
      }
      quads[q * kWarp + thread % kWarp] = quad;
    }
  });
  return result;
}

struct ReadColumn {
  const int32_t* columns;
  int32_t height;
  __device__ uint16_t operator()(int64_t slot, int32_t tile) const {
    return columns[slot] - tile * height;
  }
};

template <class T>
struct ReadValue {
  const T* values;
  __device__ T operator()(int64_t slot, int32_t) const { return values[slot]; }
};

}  // namespace

bool suits_tiles(const Device& device, const Structure& csr) {
  if (csr.nnz == 0 || csr.nnz > INT32_MAX) return false;
  // With fewer entries than lines to load, not even hundreds of columns would repay the loads.
  const int64_t count = tile_count(device, csr);
  return csr.nnz >= kMinMeanPiece * csr.rows * count &&
         csr.nnz * count >= csr.columns * device.multiprocessors;
}

std::optional<Tiles> plan_tiles(StreamQueue& queue, const Structure& csr, int64_t longest) {
  Tiles tiles;
  tiles.count = tile_count(queue.hardware, csr);
  tiles.height = divide_up(csr.columns, tiles.count);
  tiles.chunks = queue.hardware.multiprocessors;
  tiles.team_bits = team_bits(csr, tiles, longest);
  tiles.bundles_per_tile = divide_up(csr.rows, kWarp >> tiles.team_bits);
  tiles.pieces = sorted_pieces(queue, csr, tiles);
  measure_bundles(queue, tiles);
  tiles.columns = interleave(queue, tiles, kNoColumn,
                             ReadColumn{static_cast<const int32_t*>(csr.minor.data), tiles.height});
  return tiles;
}

Buffer pack_tiles(StreamQueue& queue, const SparseOperand& a, int item_size) {
  const Tiles& tiles = *plan_of(a).tiles;
  queue.reads(tiles.pieces);
  queue.reads(tiles.bundles);
  Buffer packed;
  dispatch_item(item_size, [&]<class T>(T) {
    packed = interleave(queue, tiles, T{}, ReadValue<T>{static_cast<const T*>(a.values)});
  });
  return packed;
}

}  // namespace psm::gpu
