// A Schedule as its kernel sees it.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/schedule.h"

namespace psm::gpu {

// `merged_bytes` is what each lane merges with the rest of its team.
inline Grid grid_of(const Schedule& schedule, int merged_bytes) {
  const bool spans_warps = 1 << (schedule.lane_bits + schedule.bands[0].share_bits) > kWarp;
  const int slots = spans_warps ? schedule.threads / kWarp << schedule.lane_bits : 0;
  return {{schedule.blocks, schedule.slices}, schedule.threads, slots * merged_bytes};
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

  // Neighbouring groups that are narrower than a cache line should read the two halves of a line in
  // opposite orders, to use different banks.
  __device__ bool swaps_runs() const {
    return threadIdx.x & lanes & (kLineBytes / kVectorBytes - 1);
  }

  int lanes, share, lane, group, team, teams;
};

// A team with nothing to do gets an empty piece, and stays for the block's barrier.
struct Task {
  Seat seat;
  Piece piece;
  bool is_real;
};

__device__ inline Task find_task(const Schedule& schedule) {
  int index = 0;
  while (index < schedule.last_band && blockIdx.x >= schedule.bands[index + 1].first_block) ++index;
  const Schedule::Band& band = schedule.bands[index];
  const Seat seat(schedule.lane_bits, band.share_bits);
  const uint32_t wanted = (blockIdx.x - band.first_block) * seat.teams + seat.team;
  const uint32_t position = min(wanted, band.count - 1);
  Task task{seat, {}, wanted < band.count};
  if (index < schedule.last_band) {
    task.piece = schedule.pieces[band.first + position];
  } else {
    const int64_t* offset = schedule.offsets + position;
    const int64_t length = offset[1] - offset[0];
    task.piece = {offset[0], static_cast<int32_t>(length), static_cast<int32_t>(position)};
    task.is_real &= length <= schedule.ordinary_length;
  }
  if (!task.is_real) task.piece.length = 0;
  return task;
}

}  // namespace psm::gpu
