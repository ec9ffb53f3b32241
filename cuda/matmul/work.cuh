// A Contraction as kernels take it: where each position is, and how a sum becomes a result.
#pragma once

#include "cuda/arithmetic.cuh"
#include "cuda/matmul/copies.cuh"
#include "cuda/matmul/schedules.h"

namespace psm::gpu {

// A place in each operand, or a step, in elements.
struct Position {
  int64_t in[kOperands];
};

// An AxisGroup. Most have one axis, so the others are kept apart, in a table that all share.
struct Walk {
  int64_t size;
  Position outer_strides;
  int first, count;
};

struct Walks {
  explicit Walks(const Contraction& job) {
    int used = 0;
    const auto add = [&](const AxisGroup& group) {
      const auto strides = [](const Axis& axis) { return reinterpret<Position>(axis.strides); };
      const Walk walk{group.size, strides(group.axes[0]), used, group.count - 1};
      for (const Axis* axis = &group.inner(); axis != group.begin(); --axis) {
        inner[used++] = {uint64_t(axis->length), UINT64_MAX / axis->length, strides(*axis)};
      }
      return walk;
    };
    batch = add(job.batch), rows = add(job.rows), columns = add(job.columns),
    depth = add(job.depth);
  }

  __device__ Position find(const Walk& walk, uint64_t position) const {
    Position offsets{};
#pragma unroll 1
    for (int i = walk.first; i < walk.first + walk.count; ++i) {
      // The estimate of the quotient is at most 1 too low.
      uint64_t outer = __umul64hi(position, inner[i].reciprocal);
      uint64_t index = position - outer * inner[i].length;
      if (index >= inner[i].length) index -= inner[i].length, ++outer;
      for (int x = 0; x < kOperands; ++x) offsets.in[x] += index * inner[i].strides.in[x];
      position = outer;
    }
    for (int x = 0; x < kOperands; ++x) offsets.in[x] += position * walk.outer_strides.in[x];
    return offsets;
  }

  Walk batch, rows, columns, depth;
  struct {
    uint64_t length, reciprocal;
    Position strides;
  } inner[2 * PSM_MAX_AXES];  // Innermost first.
};

template <class T>
struct Results {
  using Acc = Accumulator<T>;

  // A kernel that can, stores `run` neighbouring columns at once.
  Results(const Contraction& job, int64_t parts, int run = 1)
      : data(job.data[kOut]),
        part_stride(job.batch.size * job.rows.size * job.columns.size),
        scaling(job.alpha, job.beta),
        is_wide(is_16_bit_float<T> && parts > 1),
        takes_runs(scaling.is_plain() && !is_wide && has_runs(job, kOut, job.columns, run)) {}

  __device__ void store(int64_t offset, Acc sum) const {
    if constexpr (is_16_bit_float<T>) {
      if (is_wide) return void(static_cast<Acc*>(data)[offset] = sum);
    }
    T& target = static_cast<T*>(data)[offset];
    target = scaling(sum, scaling.adds ? target : T{});
  }

  template <int N>
  __device__ void store_run(int64_t offset, const Vector<Acc, N>& sums) const {
    Vector<T, N> run;
#pragma unroll
    for (int i = 0; i < N; ++i) run.at[i] = cast<T>(with_plain_nan(sums.at[i]));
    *reinterpret_cast<Vector<T, N>*>(static_cast<T*>(data) + offset) = run;
  }

  void* data;
  int64_t part_stride;
  Scaling<T> scaling;
  bool is_wide, takes_runs;
};

// Numbers the tiles of all parts of all members of a batch.
struct TileOrder {
  // Tiles go down bands of this height, so those at work together share operands in the L2 cache.
  static constexpr uint32_t kBand = 8;

  struct Tile {
    uint32_t member, part, row, column;
  };

  TileOrder(const Contraction& job, int height, int width, int64_t parts)
      : down(divide_up(job.rows.size, height)),
        across(divide_up(job.columns.size, width)),
        parts(parts),
        count(job.batch.size * parts * down * across) {}

  __device__ Tile operator[](uint32_t index) const {
    Tile tile{};
    if (count > down * across) {
      tile.member = index / (down * across), index -= tile.member * down * across;
      if (parts > 1) tile.part = tile.member % parts, tile.member /= parts;
    }
    tile.row = index;
    if (across > 1) {
      const uint32_t top = index / (kBand * across) * kBand, height = min(kBand, down - top);
      index -= top * across;
      tile.row = top + index % height, tile.column = index / height;
    }
    return tile;
  }

  uint32_t down, across, parts, count;
};

template <class Kernel>
void allow_shared_bytes(Kernel kernel, int bytes) {
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
}

}  // namespace psm::gpu
