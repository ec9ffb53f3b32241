// The tiled kernel, for every type and layout. A block computes one tile of the result over one
// part of the depth, while the next stages of both operands arrive in shared memory. Each warp
// keeps a rectangle of fragments in registers. Lines past an edge repeat the last one, so only the
// stores check the edges.
#pragma once

#include "cuda/matmul/warp_tile.cuh"

namespace psm::gpu {

// A rectangle of warps, or of fragments.
template <int Down, int Across>
struct By {
  static constexpr int kDown = Down, kAcross = Across;
};

// A tile too small to share out may have several Slices of warps, each with its own part of the
// depth.
template <class WarpGrid, class FragmentGrid, int Slices = 1>
struct TileShape {
  using Warps = WarpGrid;
  using Fragments = FragmentGrid;
  static constexpr int kSlices = Slices;
  static constexpr int kWarpHeight = Fragments::kDown * kFragmentRows;
  static constexpr int kWarpWidth = Fragments::kAcross * kFragmentColumns;
  static constexpr int kHeight = Warps::kDown * kWarpHeight, kWidth = Warps::kAcross * kWarpWidth;
  static constexpr int kLines = kHeight + kWidth;
  static constexpr bool kIsTall = kHeight >= 4 * kWidth;
  static constexpr int kSliceWarps = Warps::kDown * Warps::kAcross;
  static constexpr int kThreads = kSliceWarps * kSlices * kWarp;
};

template <class T>
struct TileWork {
  Input a, b;
  Results<T> results;
  TileOrder order;
  int64_t part_depth;
  int even_steps;  // So many stages in a row are evenly spaced.
  bool out_runs_down;
  Walks walks;
};

// Without the padding, which adds at most half as much.
template <class T, class Shape>
constexpr int kStageBytes = Shape::kLines * Shape::kSlices * kSliceWords * sizeof(Word<T>);

// Enough to hide the latency of memory: the larger a stage, the longer it lasts.
template <class T, class Shape>
constexpr int kStageCount = kStageBytes<T, Shape> > (16 << 10)  ? 2
                            : kStageBytes<T, Shape> > (4 << 10) ? 3
                                                                : 4;

template <class T, class Shape, Loading kLoadingA, Loading kLoadingB>
struct Loaders {
  using A = Loader<T, kA, kLoadingA, Shape::kHeight, Shape::kSlices, Shape::kThreads>;
  using B = Loader<T, kB, kLoadingB, Shape::kWidth, Shape::kSlices, Shape::kThreads>;
  static constexpr bool kIsByWords = kLoadingA == Loading::by_words;
  struct Stage {
    typename A::Stage a;
    typename B::Stage b;
  };
};

// Each line's offset in its input and in `out`; first the rows, then the columns.
template <class Shape>
struct LineOffsets {
  // Lines past an edge repeat the last multiple of their operand's grain.
  __device__ void fill(const Walks& walks, TileOrder::Tile tile, int row_grain, int column_grain) {
    for (int line = threadIdx.x; line < Shape::kLines; line += Shape::kThreads) {
      const bool is_row = line < Shape::kHeight;
      const Walk& walk = is_row ? walks.rows : walks.columns;
      const int64_t position = is_row
                                   ? int64_t{tile.row} * Shape::kHeight + line
                                   : int64_t{tile.column} * Shape::kWidth + line - Shape::kHeight;
      const int64_t last = (walk.size - 1) & -(is_row ? row_grain : column_grain);
      const Position member = walks.find(walks.batch, tile.member);
      const Position own = walks.find(walk, position < walk.size ? position : last);
      input[line] = is_row ? member.in[kA] + own.in[kA] : member.in[kB] + own.in[kB];
      out[line] = own.in[kOut] + (is_row ? member.in[kOut] : 0);
    }
    __syncthreads();
  }

  int64_t input[Shape::kLines], out[Shape::kLines];
};

// The blocks that fit on a multiprocessor if a thread has registers for its sums, for two sets of
// words, and for addresses.
template <class T, class Shape, class Load>
constexpr int kResidentBlocks = [] {
  using Sums = WarpTile<T, TensorUnit<T>, Shape::Fragments::kDown, Shape::Fragments::kAcross>;
  constexpr int kAddresses = Load::kIsByWords ? 56 : 40;
  constexpr int kRegisters = (sizeof(Sums) + 2 * sizeof(typename Sums::Words)) / 4 + kAddresses;
  // Each of four schedulers has 512 registers per lane.
  return std::max(512 / kRegisters, 2) * 4 * kWarp / Shape::kThreads;
}();

template <class T, bool kPlain, class Shape, class Load>
__global__ void __launch_bounds__(Shape::kThreads, kResidentBlocks<T, Shape, Load>)
    tile_kernel(const __grid_constant__ TileWork<T> work) {
#if __CUDA_ARCH__ >= 800
  using Unit = std::conditional_t<kPlain, PlainUnit<T>, TensorUnit<T>>;
#else
  using Unit = PlainUnit<T>;
#endif
  constexpr int kStages = kStageCount<T, Shape>, kSliceTerms = kSliceWords * kWordTerms<T>;
  extern __shared__ uint4 memory[];
  auto* const stages = reinterpret_cast<typename Load::Stage*>(memory);
  __shared__ LineOffsets<Shape> offsets;
  const Walks& walks = work.walks;
  const auto tile = work.order[blockIdx.x];
  offsets.fill(walks, tile, Load::A::kLineGrain, Load::B::kLineGrain);
  typename Load::A a(work.a, offsets.input);
  typename Load::B b(work.b, offsets.input + Shape::kHeight);

  // Finding the places may branch, so it is kept apart from
  // the copies, which can then be spread among the products.
  int64_t next = tile.part * work.part_depth;
  int remaining = min(work.part_depth, walks.depth.size - next);
  const int steps = divide_up<int>(remaining, Shape::kSlices * kSliceTerms);
  Position start{};
  int even_steps = 0;
  const auto find_next = [&] {
    start.in[kA] += Shape::kSlices * kSliceTerms * work.a.term_stride;
    start.in[kB] += Shape::kSlices * kSliceTerms * work.b.term_stride;
    if (--even_steps <= 0) start = walks.find(walks.depth, next), even_steps = work.even_steps;
    a.find(walks, next, start, remaining), b.find(walks, next, start, remaining);
  };
  const auto copy_next = [&](typename Load::Stage& stage) {
    a.copy(stage.a, remaining), b.copy(stage.b, remaining);
    next += Shape::kSlices * kSliceTerms, remaining -= Shape::kSlices * kSliceTerms;
  };
  wait_for_earlier_kernels();
#pragma unroll 1
  for (int stage = 0; stage < kStages; ++stage) {
    if (remaining > 0) find_next(), copy_next(stages[stage]);
    end_stage();
  }

  const int warp = threadIdx.x / kWarp;
  const WarpPlace place{warp % Shape::Warps::kDown * Shape::kWarpHeight,
                        warp % Shape::kSliceWarps / Shape::Warps::kDown * Shape::kWarpWidth,
                        Shape::kSlices > 1 ? warp / Shape::kSliceWarps : 0};
  WarpTile<T, Unit, Shape::Fragments::kDown, Shape::Fragments::kAcross> sums{};
  await_stage<kStages - 1>();
  // Words are read half a stage before they are multiplied, so no product waits at the barrier.
  auto first_half = sums.read(stages[0], place, 0);
#pragma unroll 1
  for (int step = 1, stage = 0; step <= steps; ++step) {
    const auto second_half = sums.read(stages[stage], place, 1);
    if constexpr (sums.kIsPlain) {
      sums.add_plainly(work.a, work.b, stages[stage], place);
    } else {
      sums.add(work.a, work.b, first_half);
    }
    find_next();
    await_stage<kStages - 2>();
    const int spent = stage;
    stage = stage + 1 < kStages && step < steps ? stage + 1 : 0;
    first_half = sums.read(stages[stage], place, 0);
    copy_next(stages[spent]);
    end_stage();
    if constexpr (!sums.kIsPlain) sums.add(work.a, work.b, second_half);
    if constexpr (requires(Unit unit) { unit.settle(); }) {
      if (step % (Unit::kMostTerms / kSliceTerms) == 0) {
        sums.for_each_fragment([](Unit& unit, int, int) { unit.settle(); });
      }
    }
  }

  Results<T> results = work.results;
  const int64_t part = int64_t{tile.part} * Shape::kSlices + place.slice;
  results.data = static_cast<Accumulator<T>*>(results.data) + part * results.part_stride;
  const auto left_of = [](const Walk& walk, int64_t index, int64_t side) {
    return static_cast<int>(min(walk.size - index * side, side));
  };
  const Window window{offsets.out + place.row, offsets.out + Shape::kHeight + place.column,
                      left_of(walks.rows, tile.row, Shape::kHeight) - place.row,
                      left_of(walks.columns, tile.column, Shape::kWidth) - place.column};
  if constexpr (Shape::kWarpWidth == kWarp) {
    using Strip = typename decltype(sums)::Strip;
    static_assert(Shape::kThreads / kWarp * sizeof(Strip) <= sizeof *stages,
                  "a launch may have one stage");
    if (!results.takes_runs && !work.out_runs_down) {
      await_stage<0>();
      return sums.store_by_rows(results, window, reinterpret_cast<Strip*>(memory)[warp]);
    }
  }
  sums.store(results, window);
}

}  // namespace psm::gpu
