// The kernel for neighbouring rows that share their columns, as in meshes and nearly dense
// matrices.
//
// A team (see schedule.h) takes a stack of four rows. Each lane holds one 16-byte vector of each in
// registers, so one load of `b` serves up to four entries. A mask beside each column says which
// rows have it; the others skip it, so an absent entry never meets a NaN.
#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

template <class T>
constexpr int kRegisters = sizeof(T) == 4 ? 80 : 128;
constexpr int kRegisterFile = 1 << 16;

template <class T>
struct Operands {
  const uint32_t* columns;
  const Vector<T, kStackRows>* values;
  const int64_t* row_offsets;
  const char* b;
  uint32_t row_bytes, rows;
  bool prefetches;
};

// Asks L2 for a team's whole piece of `array`, so that only its first step waits for memory.
template <class T>
__device__ void prefetch_piece(const Task& task, const T* array) {
  constexpr int kPerLine = kLineBytes / sizeof(T);
  const int size = task.seat.lanes * task.seat.share;
#pragma unroll 1
  for (int i = (threadIdx.x & (size - 1)) * kPerLine; i < task.piece.length; i += size * kPerLine) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(array + task.piece.begin + i));
  }
}

template <class Reducer>
__global__ void __maxnreg__(kRegisters<typename Reducer::Value>)
    stacks_kernel(const __grid_constant__ Schedule schedule,
                  const Operands<typename Reducer::Value> in,
                  const __grid_constant__ Output<Reducer> output) {
  using T = typename Reducer::Value;
  using Columns = Vector<uint32_t, kQuad>;
  constexpr int N = kVectorLength<T>;
  const Task task = find_task(schedule);
  const Span<N, 1> span(task.seat, output.n, true);
  const char* b = in.b + span.read_from(0) * sizeof(T);

  const int stride = kQuad * task.seat.share, skipped = kQuad * task.seat.group;
  int left = span.is_live() ? task.piece.length - skipped : 0;
  const uint32_t* columns = in.columns + (task.piece.begin + skipped);
  const auto* values = in.values + (task.piece.begin + skipped);
  Columns next{};
  if (left > 0) next = *reinterpret_cast<const Columns*>(columns);
  if (in.prefetches) {
    prefetch_piece(task, in.values);
    prefetch_piece(task, in.columns);
  }
  wait_for_earlier_kernels();

  Accumulators<Reducer, N> result[kStackRows];
  clear<Reducer>(result);
#pragma unroll 1
  for (; left > 0; values += stride) {
    const Columns column = next;
    Vector<T, N> x[kQuad];
    Vector<T, kStackRows> value[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const uint32_t row = column.at[i] & ((1u << kStackMaskShift) - 1);
      x[i] = *reinterpret_cast<const Vector<T, N>*>(b + uint64_t{row} * in.row_bytes);
      value[i] = values[i];
    }
    left -= stride;
    columns += stride;
    if (left > 0) next = *reinterpret_cast<const Columns*>(columns);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
#pragma unroll
      for (int r = 0; r < kStackRows; ++r) {
        if (column.at[i] & 1u << (kStackMaskShift + r))
          add_scaled(output.reducer, result[r], value[i].at[r], x[i]);
      }
    }
  }

  merge_team<Reducer>(task.seat, result);
  if (!task.is_real || task.seat.group > 0) return;
#pragma unroll
  for (int r = 0; r < kStackRows; ++r) {
    const uint32_t row = task.piece.target * kStackRows + r;
    if (row >= in.rows) break;
    const int64_t terms = output.counts_terms ? in.row_offsets[row + 1] - in.row_offsets[row] : 1;
    output.store(row, terms, span.first, 1, result[r]);
  }
}

}  // namespace

void multiply_by_stacks(StreamQueue& queue, const SparseOperand& a, const Product& job) {
  const Stacks& stacks = *plan_of(a).stacks;
  queue.reads(stacks.offsets);
  queue.reads(stacks.columns);
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    using T = typename Reducer::Value;
    constexpr int N = kVectorLength<T>;
    constexpr int kResidentThreads = kRegisterFile / kRegisters<T> / 256 * 256;
    constexpr int kMergedBytes = kStackRows * sizeof(Accumulators<Reducer, N>);
    constexpr int kMostLaneBits = is_16_bit_float<T> ? 4 : 5;
    static_assert((kMaxTeamThreads / kWarp << kMostLaneBits) * kMergedBytes <= kDefaultSharedBytes);
    Demand demand = demand_for(divide_up(job.n, N), kMostLaneBits, kResidentThreads);
    demand.extra_chain_bits = 1;
    const Schedule schedule = make_schedule(queue, stacks.list, demand);
    // Narrower groups are in teams that read whole lines anyway.
    const bool prefetches =
        a.packed->bytes > queue.hardware.l2_bytes / 2 && job.n * sizeof(T) >= kLineBytes;
    const Operands<T> in{stacks.columns->as<uint32_t>(),
                         a.packed->as<Vector<T, kStackRows>>(),
                         plan_of(a).list.offsets,
                         static_cast<const char*>(job.b.data),
                         static_cast<uint32_t>(job.b.row_stride * sizeof(T)),
                         static_cast<uint32_t>(a.structure.rows),
                         prefetches};
    launch(queue, stacks_kernel<Reducer>, grid_of(schedule, kMergedBytes), schedule, in,
           Output<Reducer>(queue.hardware, job, a.structure.rows, {}));
  });
}

}  // namespace psm::gpu
