// Merges the partial results of rows that were computed in parts. A team, as in teams.cuh, takes a
// row: its lanes span the columns, and its groups take turns at the slots.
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
__global__ void merge_kernel(PartedRows rows, const __grid_constant__ Output<Reducer> output,
                             int lane_bits, int share_bits, uint32_t slices) {
  constexpr int N = kVectorLength<typename Reducer::Value>;
  using Result = Accumulators<Reducer, N>;
  const Seat seat(lane_bits, share_bits);
  const int32_t index = blockIdx.x / slices * seat.teams + seat.team;
  const int64_t first = (int64_t{blockIdx.x % slices} * seat.lanes + seat.lane) * N;
  const bool is_real = index < rows.count && first < output.n;
  CutRow row{};
  if (is_real) row = rows.listed ? rows.listed[index] : CutRow{index, index, rows.most_slots};
  const int64_t terms = rows.offsets[row.row + 1] - rows.offsets[row.row];
  const int32_t spacing = rows.listed ? 1 : rows.count;
  wait_for_earlier_kernels();

  Result total = identities<Reducer, N>();
  for (int32_t slot = seat.group; slot < row.slots;) {
    Result chain = identities<Reducer, N>();
    for (int link = 0; link < kChain && slot < row.slots; link += kBatch) {
      Result batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i, slot += seat.share) {
        batch[i] = identities<Reducer, N>();
        if (slot < row.slots) {
          batch[i] = *reinterpret_cast<const Result*>(
              output.partial(row.first_slot + slot * spacing, first));
        }
      }
#pragma unroll
      for (const Result& part : batch) merge_into<Reducer>(chain, part);
    }
    merge_into<Reducer>(total, chain);
  }
  merge_team<Reducer>(seat, total);
  if (is_real && seat.group == 0) output.store(row.row, terms, first, 1, total);
}

}  // namespace

void merge_partials(StreamQueue& queue, const PartedRows& rows, const Product& job,
                    const Partials& partials) {
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    constexpr int N = kVectorLength<typename Reducer::Value>;
    const uint64_t vectors = partials.stride / N;
    const int lane_bits = std::min<int>(std::bit_width(vectors - 1), kMaxLaneBits);
    const int wanted_bits = std::bit_width<uint32_t>((rows.most_slots - 1) / kBatch);
    const int share_bits = rows.listed ? std::min(wanted_bits, kThreadBits - lane_bits) : 0;
    const uint32_t slices = divide_up<uint64_t>(vectors, 1 << lane_bits);
    const uint32_t blocks = divide_up(rows.count, 1 << (kThreadBits - lane_bits - share_bits));
    launch(queue, merge_kernel<Reducer>,
           {blocks * slices, 1 << kThreadBits,
            team_bytes<Reducer, N>(1 << kThreadBits, 1 << lane_bits)},
           rows, Output<Reducer>(job, partials), lane_bits, share_bits, slices);
  });
}

}  // namespace psm::gpu
