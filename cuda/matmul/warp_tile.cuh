// The sums that one warp of the tiled kernel keeps: how it adds a stage to them, and stores them.
#pragma once

#include "cuda/matmul/stages.cuh"

namespace psm::gpu {

constexpr int kFragmentRows = 16, kFragmentColumns = 8;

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

  __device__ void add(const Input& left, const Input& right, const Words& words) {
    for_each_fragment([&](Unit& unit, int i, int j) {
      const auto a = [&](int at) { return left.conjugated(words.a[i][at]); };
      unit.add({a(0), a(1), a(2), a(3)}, right.conjugated(words.b[j][0]),
               right.conjugated(words.b[j][1]));
    });
  }

  template <class Stage>
  __device__ void add_plainly(const Input& left, const Input& right, const Stage& stage,
                              WarpPlace place) {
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
            unit.add(at, left.conjugated(a), right.conjugated(b));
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

}  // namespace psm::gpu
