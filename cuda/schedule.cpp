// Chooses chains and block sizes. Short chains hide latency, but each costs a start and a merge.
#include "cuda/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace psm::gpu {
namespace {

// From one load of entries, to what float32 can add up without losing accuracy.
constexpr int kMinChainBits = 2, kMaxChainBits = 8;
constexpr int kWarpBits = 5, kSmallBlockBits = 7, kBlockBits = 8, kLargeBlockBits = 9;
static_assert(1 << kLargeBlockBits == kMaxTeamThreads);
static_assert(kLengthClasses - 1 - (kBlockBits - kWarpBits) <= kMaxChainBits + 1,
              "a block of the widest groups must keep the longest piece to chains of 512");

Schedule deal(const RowList& list, const Demand& demand, int thread_bits, int chain_bits) {
  Schedule schedule;
  schedule.offsets = list.offsets;
  schedule.pieces = list.pieces ? list.pieces->as<Piece>() : nullptr;
  schedule.ordinary_length = list.ordinary_length;
  schedule.lane_bits = demand.lane_bits;
  schedule.slices = demand.slices;
  schedule.threads = 1 << thread_bits;

  const int group_bits = thread_bits - demand.lane_bits;
  const auto share_bits = [&](int length_class) -> uint32_t {
    return std::clamp(length_class - chain_bits, 0, group_bits);
  };
  Schedule::Band* band = schedule.bands;
  uint32_t first = 0;
  for (int length_class = kLengthClasses - 1; length_class >= 0; --length_class) {
    const uint32_t count = list.class_counts[length_class], bits = share_bits(length_class);
    if (count == 0) continue;
    if (first == 0 || band[-1].share_bits != bits) *band++ = {0, first, 0, bits};
    band[-1].count += count;
    first += count;
  }
  // The longest ordinary row is a few times the mean, and its chains must stay accurate too.
  *band = {0, 0, static_cast<uint32_t>(list.rows),
           share_bits(std::max(class_of(list.ordinary_mean),
                               class_of(list.ordinary_length) - 1 - kMaxChainBits + chain_bits))};
  schedule.last_band = band - schedule.bands;

  schedule.blocks = 0;
  for (band = schedule.bands; band <= schedule.bands + schedule.last_band; ++band) {
    band->first_block = schedule.blocks;
    schedule.blocks += ((band->count - 1) >> (group_bits - band->share_bits)) + 1;
  }
  return schedule;
}

// With many waves of blocks, latency is hidden anyway. Narrow groups still want large teams, which
// read the entries in whole cache lines.
int steady_chain_bits(const Demand& demand) {
  return std::min(3 + demand.lane_bits * 4 / 3 + demand.extra_chain_bits, kMaxChainBits);
}

// A few narrow groups would use only part of each sector of entries that they load.
int coalescing_chain_bits(const Demand& demand, int length_class) {
  if (demand.lane_bits > 1) return kMaxChainBits;
  return std::max(length_class - (demand.lane_bits == 0 ? 3 : 1), kMinChainBits + 1);
}

// Equal blocks do best when they just fill the GPU once.
Schedule deal_even(const Device& device, const RowList& list, const Demand& demand) {
  const double wave = static_cast<double>(device.multiprocessors) * demand.resident_threads;
  const double unshared = static_cast<double>(list.rows) * (demand.slices << demand.lane_bits);
  const int length_class = class_of(list.ordinary_mean);
  const int most = std::min(coalescing_chain_bits(demand, length_class), kMaxChainBits);
  if (unshared > wave) {
    const int within_a_warp = length_class + demand.lane_bits - kWarpBits;
    return deal(list, demand, kBlockBits,
                std::min(std::max(steady_chain_bits(demand), within_a_warp), most));
  }
  const auto chain_bits_within = [&](double threads) {
    return std::clamp(length_class - std::ilogb(threads / unshared), kMinChainBits, most);
  };
  // Large blocks that fill every place cannot be spread unevenly, as small ones can.
  const Schedule large = deal(list, demand, kLargeBlockBits, chain_bits_within(wave));
  const int64_t places = device.multiprocessors * (demand.resident_threads >> kLargeBlockBits);
  const int64_t blocks = large.blocks * demand.slices;
  if (blocks <= places && 4 * blocks > 3 * places) return large;
  // A wave that spills over a little does better than one that is half empty.
  const int chain_bits = chain_bits_within(wave * std::numbers::sqrt2);
  const int team_bits = demand.lane_bits + class_of(list.ordinary_length) - chain_bits;
  return deal(list, demand, team_bits > kSmallBlockBits ? kBlockBits : kSmallBlockBits, chain_bits);
}

// The chain with which the work fills the GPU about once.
int filling_chain_bits(const Device& device, const RowList& list, const Demand& demand) {
  const double wave = static_cast<double>(device.multiprocessors) * demand.resident_threads;
  const double work = static_cast<double>(list.entries + 1) * (demand.slices << demand.lane_bits);
  return std::ilogb(work / wave * std::numbers::sqrt2);
}

// Unequal blocks even out over a wave or two, since the longest start first.
Schedule deal_uneven(const Device& device, const RowList& list, const Demand& demand) {
  const int most = std::max(steady_chain_bits(demand), 4);
  const int chain_bits = std::clamp(filling_chain_bits(device, list, demand), kMinChainBits, most);
  const Schedule schedule = deal(list, demand, kBlockBits, chain_bits);
  // A few long rows fill the GPU only with larger teams.
  const bool is_thin = (schedule.blocks * demand.slices << kBlockBits) <
                       device.multiprocessors * demand.resident_threads;
  const bool is_cramped = class_of(list.longest) + demand.lane_bits - chain_bits > kBlockBits;
  return is_thin && is_cramped ? deal(list, demand, kLargeBlockBits, chain_bits) : schedule;
}

}  // namespace

Demand demand_for(int64_t vectors, int most_lane_bits, int resident_threads) {
  const int lane_bits = std::min<int>(class_of(vectors), most_lane_bits);
  return {lane_bits, ((std::max<int64_t>(vectors, 1) - 1) >> lane_bits) + 1, resident_threads};
}

Schedule make_schedule(StreamQueue& queue, const RowList& list, Demand demand) {
  if (list.pieces) queue.reads(list.pieces);
  const int64_t pieces = list.rows - list.cut_count + list.slot_count;
  // A row goes to one block, so a few rows reach every multiprocessor only in narrower slices.
  while (kVectorBytes << demand.lane_bits > kLineBytes &&
         pieces * demand.slices < 3 * queue.hardware.multiprocessors / 2) {
    --demand.lane_bits;
    demand.slices *= 2;
  }

  return (list.pieces ? deal_uneven : deal_even)(queue.hardware, list, demand);
}

// Short chains cost nothing here, and small blocks spread best.
Schedule schedule_without_merging(StreamQueue& queue, const RowList& list, Demand demand) {
  if (list.pieces) queue.reads(list.pieces);
  demand.slices = 1;
  const int chain_bits = std::clamp(filling_chain_bits(queue.hardware, list, demand) - 1,
                                    kMinChainBits, steady_chain_bits(demand));
  // A long row of wide groups needs a larger block, or it finishes last.
  const bool is_small =
      class_of(list.longest) + demand.lane_bits - kSmallBlockBits <= chain_bits + 2;
  return deal(list, demand, is_small ? kSmallBlockBits : kBlockBits, chain_bits);
}

}  // namespace psm::gpu
