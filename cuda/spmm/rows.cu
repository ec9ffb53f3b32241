#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

template <class T>
struct Operands {
  const int32_t* columns;
  const T* values;
  Dense b;
  uint32_t row_bytes;
};

// N columns per vector, W vectors per lane, U entries in flight.
template <class Reducer, int N, int W, bool kPadded, int U, bool kQuads, bool kLoop = false,
          int kRegs = 64, bool kSelect = true>
__global__ void __maxnreg__(kRegs) rows_kernel(const __grid_constant__ Schedule schedule,
                                               const Operands<typename Reducer::Value> in,
                                               const __grid_constant__ Output<Reducer> output) {
  using T = typename Reducer::Value;
  using Acc = typename Reducer::Acc;
  for_own_piece<kLoop>(
      schedule, [&](const Seat& seat, uint32_t slice, const Piece& piece, bool is_real) {
        const int step = kPadded ? 1 : seat.lanes;
        const int span = seat.lanes * N;
        const int first = slice * span * W + seat.lane * (kPadded ? N : 1);
        const int live = output.n - first;
        const T* b = static_cast<const T*>(in.b.data) + first * (kPadded ? 1 : in.b.column_stride);

        int slot = seat.group * U - (kQuads ? piece.begin & 3 : 0);
        const int32_t* columns = (in.columns + (piece.begin + slot));
        const T* values = (in.values + (piece.begin + slot));
        const int length = live > 0 ? piece.length : 0;
        const int stride = (U * seat.share);
        const auto load = [&](auto* from, int start, auto& to) {
          using E = std::remove_cvref_t<decltype(*from)>;
#pragma unroll
          for (int u = 0; u < U; u += kQuads ? 4 : 1) {
            if (start + u >= length) continue;
            if constexpr (kQuads) {
              const auto quad = *reinterpret_cast<const Vector<E, 4>*>(from + u);
#pragma unroll
              for (int i = 0; i < 4; ++i) to[u + i] = quad.at[i];
            } else {
              to[u] = from[u];
            }
          }
        };

        int32_t column[U] = {};
        load(columns, slot, column);
        wait_for_earlier_kernels();

        Accumulators<Reducer, N> result[W];
#pragma unroll
        for (auto& part : result) part = identities<Reducer, N>();
#pragma unroll 1
        for (; slot < length; slot += stride, values += stride) {
          bool is_stored[U];
          Vector<T, N> x[U][W] = {};
#pragma unroll
          for (int u = 0; u < U; ++u) {
            is_stored[u] = static_cast<unsigned>(slot + u) < static_cast<unsigned>(length);
#pragma unroll
            for (int w = 0; w < W; ++w) {
              if constexpr (kPadded) {
                const uint32_t index = !kSelect || is_stored[u] ? column[u] : 0;
                const char* row =
                    reinterpret_cast<const char*>(b + (w > 0 && w * span < live ? w * span : 0)) +
                    uint64_t{index} * in.row_bytes;
                if (kSelect || is_stored[u]) x[u][w] = *reinterpret_cast<const Vector<T, N>*>(row);
              } else {
                const T* row = b + column[u] * in.b.row_stride;
#pragma unroll
                for (int i = 0; i < N; ++i) {
                  const int offset = w * span + i * step;
                  if (is_stored[u] && (offset == 0 || offset < live))
                    x[u][w].at[i] = row[offset * in.b.column_stride];
                }
              }
            }
          }
          T value[U] = {};
          load(values, slot, value);
          columns += stride;
          load(columns, slot + stride, column);
#pragma unroll
          for (int u = 0; u < U; ++u) {
            if (!is_stored[u]) continue;
#pragma unroll
            for (int w = 0; w < W; ++w) {
#pragma unroll
              for (int i = 0; i < N; ++i) {
                result[w].at[i] =
                    output.reducer.add(result[w].at[i], cast<Acc>(value[u]), x[u][w].at[i]);
              }
            }
          }
        }
#pragma unroll
        for (int w = 0; w < W; ++w) {
          if (seat.share > 1) merge_team<Reducer>(seat, result[w]);
          if (is_real && seat.group == 0)
            output.deliver(piece.target, piece.length, first + w * span, step, result[w]);
        }
      });
}

}  // namespace

void multiply_by_rows(StreamQueue& queue, const SparseOperand& a, const Product& job, bool padded) {
  const auto& plan = static_cast<const RowPlan&>(*a.plan);
  Partials partials;
  const Buffer scratch = allocate_partials(queue, job, plan.slot_count, partials);
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    using T = typename Reducer::Value;
    constexpr int N = kVectorLength<T>;
    constexpr bool kTuned = std::is_same_v<Reducer, Sum<float>>;
    const uint64_t vectors = divide_up<int64_t>(job.n, N);
    const int wide = kTuned && padded && vectors > 1 ? knob("W", 1) : 1;
    const int lane_bits =
        std::min<int>(std::bit_width(divide_up<uint64_t>(vectors, wide) - 1), knob("LANES", 3));
    const TeamShape shape{lane_bits, static_cast<int>(knob("THREADS", 8)),
                          static_cast<int>(knob("CHAIN", 5)),
                          divide_up<int64_t>(vectors, wide << lane_bits)};
    const Schedule schedule = make_schedule(queue, a, shape);
    const Operands<T> in{static_cast<const int32_t*>(a.structure.minor.data),
                         static_cast<const T*>(a.values), job.b,
                         static_cast<uint32_t>(job.b.row_stride * sizeof(T))};
    const unsigned threads = 1 << shape.thread_bits;
    auto kernel = padded ? rows_kernel<Reducer, N, 1, true, 4, true>
                         : rows_kernel<Reducer, N, 1, false, 4, true>;
    const bool single = job.n == 1 && job.b.row_stride >= 0 && job.b.row_stride < (1 << 26);
    if (single) kernel = rows_kernel<Reducer, 1, 1, true, 4, true>;
    if constexpr (kTuned) {
      const int mode = knob("MODE", 0);
      if (single) {
        if (mode == 1) kernel = rows_kernel<Reducer, 1, 1, true, 8, true>;
        if (mode == 2) kernel = rows_kernel<Reducer, 1, 1, true, 4, false>;
        if (mode == 3) kernel = rows_kernel<Reducer, 1, 1, true, 4, true, false, 32>;
      } else if (padded && wide == 1) {
        kernel = rows_kernel<Reducer, N, 1, true, 4, true, false, 48>;
        if (mode == 1) kernel = rows_kernel<Reducer, N, 1, true, 8, true>;
        if (mode == 2) kernel = rows_kernel<Reducer, N, 1, true, 4, false, false, 48>;
        if (mode == 3) kernel = rows_kernel<Reducer, N, 1, true, 2, false, false, 40>;
        if (mode == 4) kernel = rows_kernel<Reducer, N, 1, true, 4, true, false, 56>;
        if (mode == 5) kernel = rows_kernel<Reducer, N, 1, true, 4, true, false, 56, false>;
        if (schedule.rounds > 1) kernel = rows_kernel<Reducer, N, 1, true, 4, true, true>;
      } else if (padded) {
        kernel = rows_kernel<Reducer, N, 2, true, 4, true>;
        if (mode == 1) kernel = rows_kernel<Reducer, N, 2, true, 4, true, false, 80>;
        if (mode == 3) kernel = rows_kernel<Reducer, N, 2, true, 2, false, false, 48>;
        if (schedule.rounds > 1) kernel = rows_kernel<Reducer, N, 2, true, 4, true, true, 80>;
      }
    }
    launch(queue, kernel,
           {{schedule.blocks << schedule.minor_bits,
             static_cast<unsigned>(shape.slices >> schedule.minor_bits)},
            threads,
            team_bytes<Reducer, N>(threads, 1 << lane_bits)},
           schedule, in, Output<Reducer>(job, partials));
  });
  if (!scratch) return;
  queue.reads(plan.cut_rows);
  merge_partials(queue,
                 {static_cast<const int64_t*>(a.structure.major.data), plan.cut_count,
                  plan.most_slots, plan.cut_rows->as<CutRow>()},
                 job, partials);
}

}  // namespace psm::gpu
