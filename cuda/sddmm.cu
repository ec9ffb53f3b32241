// Sampled products. Teams take rows as in schedule.h. A group takes four entries at a time: its
// lanes walk the row of `x` and the four rows of `y` side by side, so that each load of `x` serves
// all four, and then add their sums by shuffles.
#include "cuda/arithmetic.cuh"
#include "cuda/convert.h"
#include "cuda/teams.cuh"

namespace psm::gpu {
namespace {

constexpr int kBatch = 4;
// The vectors that a lane adds in one chain; more would cost float32 its accuracy.
constexpr int kChainVectors = 64;

struct Samples {
  const int32_t* columns;
  const int64_t* entries;
  int64_t rows;
  Sampling job;
};

// Zero past the row's end. Both forms give a lane the same columns, and so the same bits.
template <class T, bool kPadded>
__device__ auto load_vector(const T* row, int64_t stride, int64_t first, int64_t n) {
  Vector<T, kVectorLength<T>> result{};
  if constexpr (kPadded) {
    result = *reinterpret_cast<const decltype(result)*>(row + first);
  } else {
#pragma unroll
    for (int i = 0; i < kVectorLength<T>; ++i) {
      if (first + i < n) result.at[i] = row[(first + i) * stride];
    }
  }
  return result;
}

// One lane's part of the products of a row of `x` with kBatch rows of `y`.
template <class T, bool kPadded>
__device__ auto multiply_rows(const Sampling& job, const Seat& seat, const T* x,
                              const T* (&y)[kBatch]) {
  using Acc = Accumulator<T>;
  constexpr int N = kVectorLength<T>;
  Vector<Acc, kBatch> total{};
  for (int64_t first = seat.lane * N; first < job.n;) {
    Acc chain[kBatch] = {};
    for (int link = 0; link < kChainVectors && first < job.n; ++link, first += seat.lanes * N) {
      const auto left = load_vector<T, kPadded>(x, job.x.column_stride, first, job.n);
#pragma unroll
      for (int e = 0; e < kBatch; ++e) {
        const auto right = load_vector<T, kPadded>(y[e], job.y.column_stride, first, job.n);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          chain[e] = multiply_add(cast<Acc>(left.at[i]), cast<Acc>(right.at[i]), chain[e]);
        }
      }
    }
#pragma unroll
    for (int e = 0; e < kBatch; ++e) total.at[e] = total.at[e] + chain[e];
  }
  return total;
}

template <class T, bool kPadded>
__global__ void __launch_bounds__(kMaxTeamThreads, 2)
    sddmm_kernel(const __grid_constant__ Schedule schedule,
                 const __grid_constant__ Samples samples) {
  const Sampling& job = samples.job;
  const Task task = find_task(schedule);
  const Seat& seat = task.seat;
  const Piece& piece = task.piece;
  const auto ends_later = [&](int32_t row) { return schedule.offsets[row + 1] > piece.begin; };
  const int32_t row =
      piece.target >= 0 ? piece.target : first_past<int32_t>(0, samples.rows, ends_later);
  const T* x = static_cast<const T*>(job.x.data) + row * job.x.row_stride;
  const int32_t* columns = samples.columns + piece.begin;
  wait_for_earlier_kernels();
  for (int start = seat.group * kBatch; __any_sync(kAllLanes, start < piece.length);
       start += seat.share * kBatch) {
    Vector<Accumulator<T>, kBatch> sums{};
    if (start < piece.length) {
      const T* y[kBatch];
#pragma unroll
      for (int e = 0; e < kBatch; ++e) {
        y[e] = static_cast<const T*>(job.y.data) +
               columns[min(start + e, piece.length - 1)] * job.y.row_stride;
      }
      sums = multiply_rows<T, kPadded>(job, seat, x, y);
    }
    // Each exchange halves the sums that a lane holds, until it has one.
    int held = kBatch, own = 0;
#pragma unroll
    for (int half = kBatch / 2, mask = 1; half > 0; half /= 2, mask *= 2) {
      if (mask >= seat.lanes) break;
      const bool is_upper = seat.lane & mask;
#pragma unroll
      for (int e = 0; e < half; ++e) {
        const auto kept = is_upper ? sums.at[e + half] : sums.at[e];
        sums.at[e] = kept + shuffle_xor(is_upper ? sums.at[e] : sums.at[e + half], mask);
      }
      held = half;
      own += is_upper ? half : 0;
    }
    for (int mask = kBatch; mask < seat.lanes; mask *= 2)
      sums.at[0] = sums.at[0] + shuffle_xor(sums.at[0], mask);
#pragma unroll
    for (int e = 0; e < kBatch; ++e) {
      if (e >= held || seat.lane >= kBatch || start + own + e >= piece.length) break;
      const int64_t slot = piece.begin + start + own + e;
      static_cast<T*>(job.out)[samples.entries ? samples.entries[slot] : slot] =
          cast<T>(sums.at[e]);
    }
  }
}

}  // namespace

void StreamQueue::sddmm(const SparseOperand& a, const Sampling& given) {
  const int size = item_size(given.dtype);
  Sampling job = given;
  Buffer copies[2];
  bool padded = has_vector_rows(job.x, job.n, size) && has_vector_rows(job.y, job.n, size);
  if (!padded && knob("PAD", is_worth_padding(job.y, a.structure.rows + a.structure.columns, job.n,
                                              a.structure.nnz))) {
    job.x = pad_rows(*this, job.x, a.structure.rows, job.n, size, copies[0]);
    job.y = pad_rows(*this, job.y, a.structure.columns, job.n, size, copies[1]);
    padded = true;
  }
  Demand demand = demand_for(divide_up<int64_t>(job.n * size, kVectorBytes), 3, 1024);
  demand.slices = 1;
  const Schedule schedule = make_schedule(*this, plan_of(a).list, demand);
  const Samples samples{static_cast<const int32_t*>(a.structure.minor.data), a.entries,
                        a.structure.rows, job};
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    launch(*this, padded ? sddmm_kernel<T, true> : sddmm_kernel<T, false>, grid_of(schedule, 0),
           schedule, samples);
  });
}

}  // namespace psm::gpu
