// The tiled kernel, for every type and layout. A block computes one tile of the result over one
// part of the depth, while the next stages of both operands arrive in shared memory. Each warp
// keeps a rectangle of fragments in registers. Lines past an edge repeat the last one, so only the
// stores check the edges.
#pragma once

#include "cuda/matmul/stages.cuh"

namespace psm::gpu {

constexpr int kFragmentRows = 16, kFragmentColumns = 8;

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

// Where in its block's tile a warp works.
struct WarpPlace {
  int row, column, slice;
};

// The offsets in `out` of a warp's rows and columns, and how many of each exist.
struct Window {
  const int64_t *rows, *columns;
  int height, width;
};

template <class T, class Unit, int kDown, int kAcross>
struct WarpTile {
  static constexpr bool kIsPlain = std::is_same_v<Unit, PlainUnit<T>>;

  // What a lane supplies to one step of the tensor cores.
  struct Words {
    Fragment<Word<T>> a[kDown];
    Word<T> b[kAcross][2];
  };

  template <class Stage>
  __device__ static Words read(const Stage& stage, WarpPlace place, int half) {
    const int g = threadIdx.x % kWarp / 4, t = threadIdx.x % 4;
    Words words;
#pragma unroll
    for (int j = 0; j < 2; ++j) {
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
        words.a[i / 2][2 * j + i % 2] =
            stage.a.read(place.row + 8 * i + g, place.slice, t, 2 * half + j);
      }
#pragma unroll
      for (int i = 0; i < kAcross; ++i) {
        words.b[i][j] = stage.b.read(place.column + 8 * i + g, place.slice, t, 2 * half + j);
      }
    }
    return words;
  }

  __device__ void add(const TileWork<T>& work, const Words& words) {
    for_each_fragment([&](Unit& unit, int i, int j) {
      const auto a = [&](int at) { return work.a.conjugated(words.a[i][at]); };
      unit.add({a(0), a(1), a(2), a(3)}, work.b.conjugated(words.b[j][0]),
               work.b.conjugated(words.b[j][1]));
    });
  }

  template <class Stage>
  __device__ void add_plainly(const TileWork<T>& work, const Stage& stage, WarpPlace place) {
    const int row = place.row + threadIdx.x % kWarp / 4,
              column = place.column + threadIdx.x % 4 * 2;
#pragma unroll 1
    for (int quad = 0; quad < kSliceWords / 4; ++quad) {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        for_each_fragment([&](Unit& unit, int i, int j) {
#pragma unroll
          for (int at = 0; at < 4; ++at) {
            const auto a =
                stage.a.read(row + i * kFragmentRows + at / 2 * 8, place.slice, word, quad);
            const auto b =
                stage.b.read(column + j * kFragmentColumns + at % 2, place.slice, word, quad);
            unit.add(at, work.a.conjugated(a), work.b.conjugated(b));
          }
        });
      }
    }
  }

  // Of row 8i + g, in fragment j.
  __device__ Vector<Accumulator<T>, 2> pair(int i, int j) const {
    return {units[i / 2][j].result(i % 2 * 2), units[i / 2][j].result(i % 2 * 2 + 1)};
  }

  // Each lane stores the sums that it has.
  __device__ void store(const Results<T>& results, const Window& window) const {
    const int g = threadIdx.x % kWarp / 4, t = threadIdx.x % 4;
    int64_t lefts[kAcross];
#pragma unroll
    for (int j = 0; j < kAcross; ++j) lefts[j] = window.columns[j * kFragmentColumns + 2 * t];
    const auto for_each_pair = [&](auto&& visit) {
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
        if (8 * i + g >= window.height) return;
        const int64_t start = window.rows[8 * i + g];
#pragma unroll
        for (int j = 0; j < kAcross; ++j) {
          if (j * kFragmentColumns + 2 * t < window.width) visit(start, j, pair(i, j));
        }
      }
    };
    if (results.takes_runs) {
      for_each_pair([&](int64_t start, int j, const auto& pair) {
        results.store_run(start + lefts[j], pair);
      });
    } else {
      for_each_pair([&](int64_t start, int j, const auto& pair) {
        const int next = j * kFragmentColumns + 2 * t + 1;
        results.store(start + lefts[j], pair.at[0]);
        if (next < window.width) results.store(start + window.columns[next], pair.at[1]);
      });
    }
  }

  // Eight rows of sums, padded so that pairs are written to different banks.
  using Strip = Vector<Accumulator<T>, 2>[8][kWarp / 2 + 4];

  // The L2 cache is several times slower to write part of a sector. So the sums change lanes in
  // shared memory, and each store covers a row.
  __device__ void store_by_rows(const Results<T>& results, const Window& window,
                                Strip& strip) const {
    const int lane = threadIdx.x % kWarp;
    const int64_t left = window.columns[lane];
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      __syncwarp();
#pragma unroll
      for (int j = 0; j < kAcross; ++j) strip[lane / 4][4 * j + lane % 4] = pair(i, j);
      __syncwarp();
      const int height = lane < window.width ? min(window.height - 8 * i, 8) : 0;
#pragma unroll 4
      for (int row = 0; row < height; ++row) {
        results.store(window.rows[8 * i + row] + left, strip[row][lane / 2].at[lane % 2]);
      }
    }
  }

  template <class Visit>
  __device__ void for_each_fragment(Visit&& visit) {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) visit(units[i][j], i, j);
    }
  }

  Unit units[kDown][kAcross];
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
      sums.add_plainly(work, stages[stage], place);
    } else {
      sums.add(work, first_half);
    }
    find_next();
    await_stage<kStages - 2>();
    const int spent = stage;
    stage = stage + 1 < kStages && step < steps ? stage + 1 : 0;
    first_half = sums.read(stages[stage], place, 0);
    copy_next(stages[spent]);
    end_stage();
    if constexpr (!sums.kIsPlain) sums.add(work, second_half);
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
