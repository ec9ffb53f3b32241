// The kernel for matrices that use each row of `b` many times, such as pruned weights and counts.
//
// A block fills shared memory with a tile of `b`: one 128-byte line from each of up to 1,816 rows.
// Each warp then takes bundles of pieces of about equal length that lie in that tile. A lane takes
// entries of its own and keeps the whole line of sums in registers, so no entry is broadcast and
// nearly all that shared memory delivers is `b`. One block runs on each multiprocessor; the slices,
// laid end to end, are cut evenly among them. A row that crosses tiles is merged afterwards.
#include <cuda_pipeline.h>

#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
constexpr int kLineVectors = kLineBytes / kVectorBytes;

// A quad as whole words. The compiler would wait for a load early, to split it into 16-bit parts.
template <class T>
using Words = Vector<uint32_t, kQuad * sizeof(T) / sizeof(uint32_t)>;

template <class T>
struct TileJob {
  const Piece* pieces;
  const Bundle* bundles;
  const int32_t* bounds;
  const Words<uint16_t>* columns;
  const Words<T>* values;
  Dense b;
  int32_t k, height, bundles_per_tile, slices, team_bits;
  bool is_padded;
};

template <class T>
__device__ void start_loading(const TileJob<T>& job, int32_t n, int32_t top, int32_t left,
                              uint4* tile) {
  constexpr int N = kVectorLength<T>;
  const int32_t column = left + threadIdx.x % kLineVectors * N;
  const int vectors = column < n ? min(job.height, job.k - top) * kLineVectors : 0;
  const int64_t step = kThreads / kLineVectors * job.b.row_stride;
  const T* from = static_cast<const T*>(job.b.data) +
                  (top + threadIdx.x / kLineVectors) * job.b.row_stride +
                  column * job.b.column_stride;
  if (job.is_padded) {
    for (int i = threadIdx.x; i < vectors; i += kThreads, from += step)
      __pipeline_memcpy_async(tile + i, from, kVectorBytes);
  } else {
#pragma unroll 4
    for (int i = threadIdx.x; i < vectors; i += kThreads, from += step) {
      Vector<T, N> vector;
#pragma unroll
      for (int e = 0; e < N; ++e) vector.at[e] = from[min(e, n - 1 - column) * job.b.column_stride];
      tile[i] = reinterpret<uint4>(vector);
    }
  }
  __pipeline_commit();
}

// One lane's place in a bundle, and the entries there.
template <class T>
struct Cursor {
  __device__ Cursor(const TileJob<T>& job, int32_t bundle, int32_t stop) {
    if (bundle >= stop) return;
    const int lane = threadIdx.x % kWarp;
    const Piece& piece = job.pieces[(int64_t{bundle} * kWarp + lane) >> job.team_bits];
    target = piece.target;
    length = piece.length;
    quad = job.bundles[bundle].quads_before * kWarp + lane;
    end = job.bundles[bundle + 1].quads_before * kWarp;
  }

  __device__ void fetch(const TileJob<T>& job) {
    if (quad >= end) return;
    columns = job.columns[quad];
    values = job.values[quad];
  }

  int32_t target = kNoTarget, length = 0;
  uint32_t quad = 0, end = 0;
  Words<uint16_t> columns{};
  Words<T> values{};
};

template <class Reducer>
using Line = Accumulators<Reducer, kVectorLength<typename Reducer::Value>>[kLineVectors];

// Slot v of a lane's line gathers vector (v ^ lane) % 8. So the eight lanes that shared memory
// serves together always read different banks, whatever their columns.
template <class Reducer, class T>
__device__ void multiply_bundle(const TileJob<T>& job, const Reducer& reducer, const uint4* tile,
                                Cursor<T>& cursor, Line<Reducer>& line) {
  const uint32_t turn = threadIdx.x % kLineVectors * kVectorBytes;
#pragma unroll 1
  while (cursor.quad < cursor.end) {
    const auto columns = reinterpret<Vector<uint16_t, kQuad>>(cursor.columns);
    const auto values = reinterpret<Vector<T, kQuad>>(cursor.values);
    cursor.quad += kWarp;
    cursor.fetch(job);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (columns.at[i] == kNoColumn) continue;
      const uint32_t place = columns.at[i] * kLineBytes + turn;
#pragma unroll
      for (int v = 0; v < kLineVectors; ++v) {
        const char* address = reinterpret_cast<const char*>(tile) + (place ^ v * kVectorBytes);
        add_scaled(reducer, line[v], values.at[i],
                   *reinterpret_cast<const Vector<T, kVectorLength<T>>*>(address));
      }
    }
  }
}

// Merges the lines of the lanes that share a piece, and turns them so that eight neighbouring lanes
// write one whole: lane l gets its own vector from slot v of lane l ^ v.
template <class Reducer, class T>
__device__ void deliver_bundle(const Output<Reducer>& output, int team, const Cursor<T>& piece,
                               int32_t left, Line<Reducer>& line) {
#pragma unroll
  for (int mask = 1; mask < kLineVectors; mask *= 2) {
    if (mask >= team) break;
#pragma unroll
    for (int v = 0; v < kLineVectors; v += 2 * mask)
      merge_into<Reducer>(line[v], shuffle_xor(line[v + mask], mask));
  }
#pragma unroll 1
  for (int mask = kLineVectors; mask < team; mask *= 2)
    merge_into<Reducer>(line[0], shuffle_xor(line[0], mask));

  const int32_t first = left + threadIdx.x % kLineVectors * kVectorLength<T>;
  const bool writes = (threadIdx.x & (team - 1)) < kLineVectors;
  // Teams have at least two lanes.
#pragma unroll
  for (int v = 0; v < kLineVectors; v += 2) {
    if (v & (team - 1)) continue;
    const auto result = v ? shuffle_xor(line[v], v) : line[0];
    const int32_t target = v ? shuffle_xor(piece.target, v) : piece.target;
    const int32_t terms = v && output.counts_terms ? shuffle_xor(piece.length, v) : piece.length;
    if (writes && target != kNoTarget) output.deliver(target, terms, first, 1, result);
  }
}

template <class Reducer>
__global__ void __launch_bounds__(kThreads, 1)
    tiles_kernel(const __grid_constant__ TileJob<typename Reducer::Value> job,
                 const __grid_constant__ Output<Reducer> output) {
  using T = typename Reducer::Value;
  extern __shared__ __align__(kLineBytes) uint4 tile[];
  const int chunks = gridDim.x;
  for (int unit = blockIdx.x * job.slices, last_unit = unit + job.slices; unit < last_unit;) {
    const int chunk = unit % chunks, taken = min(last_unit - unit, chunks - chunk);
    const int32_t left = unit / chunks * kLineVectors * kVectorLength<T>;
    unit += taken;
    for (int32_t first = job.bounds[chunk], last = job.bounds[chunk + taken]; first < last;) {
      const int index = first / job.bundles_per_tile;
      const int32_t stop = min(last, (index + 1) * job.bundles_per_tile);
      int32_t bundle = first + threadIdx.x / kWarp;
      Cursor<T> cursor(job, bundle, stop);
      wait_for_earlier_kernels();
      __syncthreads();
      start_loading(job, output.n, index * job.height, left, tile);
      cursor.fetch(job);
      __pipeline_wait_prior(0);
      __syncthreads();
      while (bundle < stop) {
        bundle += kWarps;
        Cursor<T> next(job, bundle, stop);
        Line<Reducer> line;
        clear<Reducer>(line);
        multiply_bundle(job, output.reducer, tile, cursor, line);
        next.fetch(job);
        deliver_bundle(output, 1 << job.team_bits, cursor, left, line);
        cursor = next;
      }
      first = stop;
    }
  }
}

}  // namespace

void multiply_by_tiles(StreamQueue& queue, const SparseOperand& a, const Product& job,
                       bool padded) {
  const Tiles& tiles = *plan_of(a).tiles;
  const int32_t rows = a.structure.rows;
  for (const Buffer* buffer : {&tiles.pieces, &tiles.bundles, &tiles.columns, &tiles.bounds})
    queue.reads(*buffer);
  Partials partials;
  const Buffer scratch =
      allocate_partials(queue, job, tiles.count > 1 ? int64_t{tiles.count} * rows : 0, partials);
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    using T = typename Reducer::Value;
    once_per_device<bool>(queue.device, [&] {
      check_cuda(cudaFuncSetAttribute(tiles_kernel<Reducer>,
                                      cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      queue.hardware.shared_bytes));
      return true;
    });
    const TileJob<T> work{tiles.pieces->as<Piece>(),
                          tiles.bundles->as<Bundle>(),
                          tiles.bounds->as<int32_t>(),
                          tiles.columns->as<Words<uint16_t>>(),
                          a.packed->as<Words<T>>(),
                          job.b,
                          static_cast<int32_t>(a.structure.columns),
                          tiles.height,
                          tiles.bundles_per_tile,
                          static_cast<int32_t>(divide_up(job.n * sizeof(T), kLineBytes)),
                          tiles.team_bits,
                          padded};
    launch(queue, tiles_kernel<Reducer>,
           {static_cast<unsigned>(tiles.chunks), kThreads, tiles.height * kLineBytes}, work,
           Output<Reducer>(queue.hardware, job, rows, partials));
  });
  if (scratch) merge_partials(queue, a, {rows, tiles.count, nullptr}, job, partials);
}

}  // namespace psm::gpu
