// Deals a plan's rows out to teams of threads.
//
// A group of `lanes` neighbouring threads spans one slice of the dense columns. A team is `share`
// neighbouring groups, which take turns at the entries of one row. Longer rows get larger teams, up
// to a whole block, so that every group has about as many entries. All of a block's teams are
// alike.
#pragma once

#include <bit>

#include "core/error.h"
#include "cuda/launch.cuh"
#include "cuda/plan.h"

namespace psm::gpu {

constexpr int kMaxTeamThreads = 1024;

// All sizes are powers of two, and are given as their logarithms.
struct TeamShape {
  int lane_bits;
  int thread_bits;  // Of a block.
  int chain_bits;   // The entries that a group should get.
  int64_t slices;
};

struct Schedule {
  // Blocks with one team size. The last band takes the ordinary rows; the others, listed pieces.
  struct Band {
    uint32_t first_block, first, count, share_bits;
  };

  const int64_t* offsets;
  const Piece* pieces;
  int32_t ordinary_length;
  int32_t lane_bits, band_count;
  uint32_t blocks;
  int32_t minor_bits, rounds;
  Band bands[kLengthClasses];
};

inline Schedule make_schedule(StreamQueue& queue, const SparseOperand& a, const TeamShape& shape) {
  const auto& plan = static_cast<const RowPlan&>(*a.plan);
  Schedule schedule{static_cast<const int64_t*>(a.structure.major.data), nullptr,
                    plan.ordinary_length, shape.lane_bits};
  if (plan.pieces) {
    queue.reads(plan.pieces);
    schedule.pieces = plan.pieces->as<Piece>();
  }
  schedule.rounds = knob("ROUNDS", 1);
  schedule.minor_bits = knob("MAJOR", 1) ? 0 : std::countr_zero<uint64_t>(shape.slices);
  const int group_bits = shape.thread_bits - shape.lane_bits;
  const auto share_bits = [&](int length_class) -> uint32_t {
    return std::clamp(length_class - shape.chain_bits, 0, group_bits);
  };
  Schedule::Band* band = schedule.bands;
  uint32_t first = 0;
  for (int length_class = kLengthClasses - 1; length_class >= 0; --length_class) {
    const uint32_t count = plan.class_counts[length_class], bits = share_bits(length_class);
    if (count == 0) continue;
    if (first == 0 || band[-1].share_bits != bits) *band++ = {0, first, 0, bits};
    band[-1].count += count;
    first += count;
  }
  *band++ = {0, 0, static_cast<uint32_t>(a.structure.rows),
             share_bits(std::bit_width<uint32_t>(std::max(plan.ordinary_mean, 1) - 1))};
  schedule.band_count = band - schedule.bands;

  int64_t blocks = 0;
  for (band = schedule.bands; band < schedule.bands + schedule.band_count; ++band) {
    band->first_block = blocks;
    blocks += divide_up<int64_t>(band->count, schedule.rounds << (group_bits - band->share_bits));
  }
  if (blocks * shape.slices > INT32_MAX) fail(PSM_VALUE_ERROR, "the result is too large for a GPU");
  schedule.blocks = blocks;
  return schedule;
}

// A thread's place in its team.
struct Seat {
  __device__ Seat(int lane_bits, int share_bits)
      : lanes(1 << lane_bits),
        share(1 << share_bits),
        lane(threadIdx.x & (lanes - 1)),
        group(threadIdx.x >> lane_bits & (share - 1)),
        team(threadIdx.x >> (lane_bits + share_bits)),
        teams(blockDim.x >> (lane_bits + share_bits)) {}

  int lanes, share, lane, group, team, teams;
};

// Calls work(seat, slice, piece, is_real) in every thread of the block, so that it may synchronise.
// A team with nothing to do gets an empty piece.
template <bool kLoop, class Work>
__device__ void for_own_piece(const Schedule& schedule, Work&& work) {
  const uint32_t block = blockIdx.x >> schedule.minor_bits;
  const uint32_t slice =
      blockIdx.y << schedule.minor_bits | blockIdx.x & ((1 << schedule.minor_bits) - 1);
  const int rounds = kLoop ? schedule.rounds : 1;
  const int last = schedule.band_count - 1;
  int index = last;
  while (block < schedule.bands[index].first_block) --index;
  const Schedule::Band& band = schedule.bands[index];
  const Seat seat(schedule.lane_bits, band.share_bits);
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    const uint32_t position =
        ((block - band.first_block) * rounds + round) * seat.teams + seat.team;
    Piece piece{};
    bool is_real = position < band.count;
    if (is_real && index < last) {
      piece = schedule.pieces[band.first + position];
    } else if (is_real) {
      const int64_t* offset = schedule.offsets + position;
      const int64_t length = offset[1] - offset[0];
      is_real = length <= schedule.ordinary_length;
      piece = {offset[0], is_real ? static_cast<int32_t>(length) : 0,
               static_cast<int32_t>(position)};
    }
    work(seat, slice, piece, is_real);
  }
}

}  // namespace psm::gpu
