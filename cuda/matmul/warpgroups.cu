// Large 16-bit products on Hopper. A block stays on its multiprocessor and takes tile after tile.
// One thread has the copy engine fill a ring of stages; each of the other warpgroups multiplies 64
// rows of the tile straight from there. The ring fills for the next tile while this one is stored.
#include <cudaTypedefs.h>

#include <array>

#include "core/error.h"
#include "cuda/matmul/hopper.cuh"

namespace psm::gpu {
namespace {

// Groups warpgroups multiply, each with so many Instructions side by side.
template <int Groups, int Instructions>
struct BlockShape {
  static constexpr int kGroups = Groups, kInstructions = Instructions;
  static constexpr int kHeight = Groups * kBoxSide, kWidth = Instructions * kInstructionWidth;
  static constexpr int kBoxes = (kHeight + kWidth) / kBoxSide;
  static constexpr int kStages = 24 / kBoxes;  // So many boxes fit in shared memory.
  static constexpr int kThreads = (Groups + 1) * kWarpgroup;
};

// The most that fits in the registers, and the least that one instruction covers.
using Large = BlockShape<2, 2>;
using Small = BlockShape<1, 1>;
// A large tile is four small ones, and takes as long as this many.
constexpr double kLargeCost = 3.4;
// Storing and adding up the parts of a split takes as long as a few thousand terms.
constexpr int64_t kLeastSplitDepth = 4096, kLeastPartDepth = 512;

// A warp's 16 rows pass through shared memory 32 columns at a time, and leave as whole vectors.
constexpr int kStripRows = 16, kStripColumns = 32, kRun = 8;
using Strip = float[kStripRows][kStripColumns + 8];  // Padded, for writes to different banks.

template <class Shape>
struct Shared {
  Box stages[Shape::kStages][Shape::kBoxes];  // Those of a, then those of b.
  Strip strips[Shape::kGroups * 4];
  uint64_t filled[Shape::kStages], emptied[Shape::kStages];
};

template <class T>
struct Work {
  CUtensorMap a, b;
  Results<T> results;
  TileOrder order;
  int part_depth;
  Walks walks;

  __device__ int steps(uint32_t part) const {
    return divide_up<int>(min(part_depth, int(walks.depth.size) - int(part) * part_depth),
                          kBoxSide);
  }
};

// A place in the ring, and the parity of its barriers on this lap.
template <int kStages>
struct Turn {
  __device__ void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
  int stage = 0;
  uint32_t parity = 0;
};

template <class Shape, bool kAAlongDepth, bool kBAlongDepth, class T>
__device__ void fill_stages(const Work<T>& work, Shared<Shape>& shared) {
  Turn<Shape::kStages> turn;
  for (uint32_t index = blockIdx.x; index < work.order.count; index += gridDim.x) {
    const auto tile = work.order[index];
    for (int step = 0, steps = work.steps(tile.part); step < steps; ++step, turn.advance()) {
      const int depth = tile.part * work.part_depth + step * kBoxSide;
      Box* box = shared.stages[turn.stage];
      uint64_t& filled = shared.filled[turn.stage];
      await(shared.emptied[turn.stage], turn.parity ^ 1);
      cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta,
                                           cuda::ptx::space_shared, &filled,
                                           Shape::kBoxes * kBoxBytes);
      for (int row = 0; row < Shape::kHeight; row += kBoxSide) {
        start_box<kAAlongDepth>(*box++, work.a, tile.row * Shape::kHeight + row, depth, tile.member,
                                filled);
      }
      for (int column = 0; column < Shape::kWidth; column += kBoxSide) {
        start_box<kBAlongDepth>(*box++, work.b, tile.column * Shape::kWidth + column, depth,
                                tile.member, filled);
      }
    }
  }
}

// Lane i has `row_offset` for row i % 16, of which only `height` exist.
template <class T>
__device__ void store_strip(const Work<T>& work, const Strip& strip, int64_t row_offset, int height,
                            int64_t left) {
  const Walks& walks = work.walks;
  const int lane = threadIdx.x % kWarp;
  const bool in_runs = work.results.takes_runs;
  const int column = in_runs ? lane % 4 * kRun : lane;
  const int64_t column_offset = walks.find(walks.columns, left + column).in[kOut];
  if (left + column >= walks.columns.size) height = 0;
  if (in_runs) {
#pragma unroll
    for (int row = lane / 4, i = 0; i < 2; ++i, row += 8) {
      const int64_t offset = __shfl_sync(kAllLanes, row_offset, row) + column_offset;
      const auto sums = *reinterpret_cast<const Vector<float, kRun>*>(&strip[row][column]);
      if (row < height) work.results.store_run(offset, sums);
    }
  } else {
#pragma unroll 4
    for (int row = 0; row < kStripRows; ++row) {
      const int64_t offset = __shfl_sync(kAllLanes, row_offset, row) + column_offset;
      if (row < height) work.results.store(offset, strip[row][column]);
    }
  }
}

template <class Shape, class T>
__device__ void store_tile(const Work<T>& work, TileOrder::Tile tile, Strip& strip,
                           const float (&sums)[Shape::kInstructions][kInstructionSums]) {
  const Walks& walks = work.walks;
  const int lane = threadIdx.x % kWarp;
  const int64_t top = int64_t{tile.row} * Shape::kHeight + threadIdx.x / kWarp * kStripRows;
  const int64_t row_offset = tile.part * work.results.part_stride +
                             walks.find(walks.batch, tile.member).in[kOut] +
                             walks.find(walks.rows, top + lane % kStripRows).in[kOut];
#pragma unroll 1
  for (int left = 0; left < Shape::kWidth; left += kStripColumns) {
    // Registers cannot be indexed, so each turn of the loop picks out its own.
#pragma unroll
    for (int column = 0; column < Shape::kWidth; column += 8) {
      if (column / kStripColumns * kStripColumns != left) continue;
      const float* own = sums[column / kInstructionWidth] + column % kInstructionWidth / 2;
      float* first = &strip[lane / 4][column % kStripColumns + lane % 4 * 2];
      *reinterpret_cast<float2*>(first) = {own[0], own[1]};
      *reinterpret_cast<float2*>(first + 8 * std::size(strip[0])) = {own[2], own[3]};
    }
    __syncwarp();
    store_strip(work, strip, row_offset, walks.rows.size - top,
                int64_t{tile.column} * Shape::kWidth + left);
    __syncwarp();
  }
}

template <class Shape, bool kAAlongDepth, bool kBAlongDepth, class T>
__device__ void multiply_stages(const Work<T>& work, Shared<Shape>& shared) {
  const int group = __shfl_sync(kAllLanes, threadIdx.x / kWarpgroup, 0);
  const auto release = [&](int stage) {
    if (threadIdx.x % kWarp == 0) cuda::ptx::mbarrier_arrive(&shared.emptied[stage]);
  };
  float sums[Shape::kInstructions][kInstructionSums] = {};
  Turn<Shape::kStages> turn;
  for (uint32_t index = blockIdx.x; index < work.order.count; index += gridDim.x) {
    const auto tile = work.order[index];
    int previous = 0;
    for (auto& some : sums) pin(some);
#pragma unroll 1
    for (int step = 0, steps = work.steps(tile.part); step < steps; ++step, turn.advance()) {
      const Box *a = shared.stages[turn.stage], *b = a + Shape::kGroups;
      await(shared.filled[turn.stage], turn.parity);
      begin_products();
#pragma unroll
      for (int k = 0; k < kBoxSide / kInstructionTerms; ++k) {
#pragma unroll
        for (int i = 0; i < Shape::kInstructions; ++i) {
          start_product<T, kAAlongDepth, kBAlongDepth>(sums[i], a[group], b[2 * i], k,
                                                       step > 0 || k > 0);
        }
      }
      end_products();
      await_products<1>();
      if (step > 0) release(previous);
      previous = turn.stage;
    }
    await_products<0>();
    for (auto& some : sums) pin(some);
    release(previous);
    store_tile<Shape>(work, tile, shared.strips[threadIdx.x / kWarp], sums);
  }
}

template <class T, class Shape, bool kAAlongDepth, bool kBAlongDepth>
__global__ void __launch_bounds__(Shape::kThreads, 1)
    warpgroup_kernel(const __grid_constant__ Work<T> work) {
  extern __shared__ char memory[];
  auto& shared =
      *reinterpret_cast<Shared<Shape>*>(memory + -shared_address(memory) % kSwizzleBytes);
  if (threadIdx.x < Shape::kStages) {
    cuda::ptx::mbarrier_init(&shared.filled[threadIdx.x], 1);
    cuda::ptx::mbarrier_init(&shared.emptied[threadIdx.x], Shape::kGroups * 4);
    cuda::ptx::fence_proxy_async();
  }
  __syncthreads();
  wait_for_earlier_kernels();
  if (threadIdx.x < Shape::kGroups * kWarpgroup) {
    // The filling warpgroup gives up its registers to the others.
    if (Shape::kGroups > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply_stages<Shape, kAAlongDepth, kBAlongDepth>(work, shared);
  } else {
    if (Shape::kGroups > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % kWarpgroup == 0) fill_stages<Shape, kAAlongDepth, kBAlongDepth>(work, shared);
  }
}

// An operand as the copy engine sees it: three axes, of which the first is contiguous.
struct Tensor {
  Tensor(const Contraction& job, Operand x) : data(job.data[x]) {
    const bool along_depth = job.runs_along_depth(x);
    const AxisGroup* groups[] = {along_depth ? &job.depth : &job.side(x),
                                 along_depth ? &job.side(x) : &job.depth, &job.batch};
    fits = reinterpret_cast<uintptr_t>(data) % kVectorBytes == 0;
    for (int i = 0; i < 3; ++i) {
      const AxisGroup own = groups[i]->only(x);
      const int64_t bytes = own.size > 1 ? own.inner().strides[x] * 2 : kVectorBytes;
      lengths[i] = own.size, strides[i] = bytes;
      fits &= own.count == 1 && (i == 0 ? bytes == 2 : bytes > 0 && bytes % kVectorBytes == 0);
    }
  }

  CUtensorMap map() const {
    static const Lazy<PFN_cuTensorMapEncodeTiled_v12000> once;
    const auto encode = once.get([] {
      void* function;
      check_cuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                                  cudaEnableDefault));
      return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
    });
    constexpr cuuint32_t kBox[] = {kBoxSide, kBoxSide, 1}, kEveryElement[] = {1, 1, 1};
    CUtensorMap result;
    const CUresult error =
        encode(&result, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, data, lengths, strides + 1, kBox,
               kEveryElement, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (error) fail(PSM_RUNTIME_ERROR, "CUDA failed to describe an operand, with code ", error);
    return result;
  }

  void* data;
  cuuint64_t lengths[3], strides[3];
  bool fits;
};

template <class T, class Shape>
void run(StreamQueue& queue, const Contraction& given, int64_t parts) {
  constexpr int kBytes = sizeof(Shared<Shape>) + kSwizzleBytes;
  constexpr std::array kKernels{
      warpgroup_kernel<T, Shape, false, false>, warpgroup_kernel<T, Shape, false, true>,
      warpgroup_kernel<T, Shape, true, false>, warpgroup_kernel<T, Shape, true, true>};
  const auto kernel = kKernels[2 * given.runs_along_depth(kA) + given.runs_along_depth(kB)];
  allow_shared_bytes(kernel, kBytes);  // It also gives this thread the context that map() needs.
  const Split split = split_depth(given, parts, kBoxSide);
  const Destination destination(queue, given, split.parts);
  const Contraction& job = destination.job();
  const Work<T> work{
      Tensor(job, kA).map(),         Tensor(job, kB).map(),
      {job, split.parts, kRun},      {job, Shape::kHeight, Shape::kWidth, split.parts},
      static_cast<int>(split.depth), Walks(job)};
  const unsigned blocks = std::min<unsigned>(work.order.count, queue.hardware.multiprocessors);
  launch(queue, kernel, {blocks, Shape::kThreads, kBytes}, work);
  destination.finish();
}

}  // namespace

void multiply_in_warpgroups(StreamQueue& queue, Contraction job) {
  Buffer copies[2];
  for (const Operand x : {kA, kB}) {
    if (!Tensor(job, x).fits) copies[x] = realign(queue, job, x);
  }
  const int64_t processors = queue.hardware.multiprocessors;
  const int64_t large_tiles = TileOrder(job, Large::kHeight, Large::kWidth, 1).count;
  const int64_t small_tiles = TileOrder(job, Small::kHeight, Small::kWidth, 1).count;
  const bool large =
      kLargeCost * divide_up(large_tiles, processors) < divide_up(small_tiles, processors);
  const auto multiply = job.dtype == PSM_FLOAT16 ? (large ? run<Half, Large> : run<Half, Small>)
                        : large                  ? run<BFloat16, Large>
                                                 : run<BFloat16, Small>;
  const bool splits = !large && job.depth.size >= kLeastSplitDepth;
  multiply(queue, job,
           splits ? std::min(processors / small_tiles, job.depth.size / kLeastPartDepth) : 1);
}

}  // namespace psm::gpu
