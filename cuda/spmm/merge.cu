// Merges the partial results of rows that were computed in parts. A team, as in schedule.h, takes a
// row: its lanes span the columns, and its groups take turns at the slots.
#include <bit>

#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

constexpr int kThreadBits = 8;
constexpr int kMaxLaneBits = 3;
// Slots that a thread loads at once; it gets no more while the block has threads to share them.
constexpr int kBatch = 8;
// A longer chain of float32 additions would lose too much.
constexpr int kChain = 256;

template <class Reducer>
__global__ void merge_kernel(PartedRows rows, const int64_t* offsets,
                             const __grid_constant__ Output<Reducer> output, int lane_bits,
                             int share_bits) {
  constexpr int N = kVectorLength<typename Reducer::Value>;
  using Result = Accumulators<Reducer, N>;
  const Seat seat(lane_bits, share_bits);
  const Span<N, 1> span(seat, output.n, true);
  const int32_t index = blockIdx.x * seat.teams + seat.team;
  const bool is_real = index < rows.count && span.is_live();
  CutRow row{};
  if (is_real) row = rows.listed ? rows.listed[index] : CutRow{index, index, rows.most_slots};
  const int64_t terms = output.counts_terms ? offsets[row.row + 1] - offsets[row.row] : 1;
  const int32_t spacing = rows.listed ? 1 : rows.count;
  wait_for_earlier_kernels();

  Result total[1], chain[1], batch[kBatch];
  clear<Reducer>(total);
  for (int32_t slot = seat.group; slot < row.slots;) {
    clear<Reducer>(chain);
#pragma unroll 1
    for (int link = 0; link < kChain && slot < row.slots; link += kBatch) {
      clear<Reducer>(batch);
#pragma unroll
      for (int i = 0; i < kBatch; ++i, slot += seat.share) {
        if (slot >= row.slots) continue;
        batch[i] = *reinterpret_cast<const Result*>(
            output.partial(row.first_slot + slot * spacing, span.first));
      }
#pragma unroll
      for (const Result& part : batch) merge_into<Reducer>(chain[0], part);
    }
    merge_into<Reducer>(total[0], chain[0]);
  }
  merge_team<Reducer>(seat, total);
  if (is_real && seat.group == 0) output.store(row.row, terms, span.first, 1, total[0]);
}

}  // namespace

Buffer allocate_partials(StreamQueue& queue, const Product& job, int64_t slots, Partials& result) {
  if (slots == 0) return nullptr;
  return dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    result.stride = round_up(job.n, kVectorLength<T>);
    const int64_t bytes = slots * result.stride * sizeof(Accumulator<T>);
    Buffer memory = queue.allocate(bytes);
    result.data = memory->data;
    return memory;
  });
}

void merge_partials(StreamQueue& queue, const SparseOperand& a, const PartedRows& rows,
                    const Product& job, const Partials& partials) {
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    constexpr int N = kVectorLength<typename Reducer::Value>;
    const Demand demand = {
        std::min<int>(std::bit_width<uint64_t>(partials.stride / N - 1), kMaxLaneBits),
        divide_up(partials.stride / N, 1 << kMaxLaneBits)};
    const int group_bits = kThreadBits - demand.lane_bits;
    const int wanted_bits = std::bit_width<uint32_t>((rows.most_slots - 1) / kBatch);
    const int share_bits = rows.listed ? std::min(wanted_bits, group_bits) : 0;
    const unsigned blocks = divide_up(rows.count, 1 << (group_bits - share_bits));
    constexpr int kSharedBytes =
        ((1 << kThreadBits) / kWarp << kMaxLaneBits) * sizeof(Accumulators<Reducer, N>);
    launch(queue, merge_kernel<Reducer>,
           {{blocks, static_cast<unsigned>(demand.slices)}, 1 << kThreadBits, kSharedBytes}, rows,
           plan_of(a).list.offsets,
           Output<Reducer>(queue.hardware, job, a.structure.rows, partials), demand.lane_bits,
           share_bits);
  });
}

}  // namespace psm::gpu
