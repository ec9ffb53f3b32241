// Sampled products. A team (see schedule.h) takes a row, and each lane keeps two 16-byte vectors of
// that row of `x` in registers. A group takes four entries at a time: it loads their rows of `y`
// all at once, and adds its lanes' sums by shuffles. Rows too wide for a warp take several passes.
#include "cuda/arithmetic.cuh"
#include "cuda/copy.h"
#include "cuda/teams.cuh"

namespace psm::gpu {
namespace {

// Vectors that a lane takes of each row, unless a row is no more than a sector.
constexpr int kMostRuns = 2;
constexpr int kResidentThreads = 1024;
// The passes that a lane adds in one chain; more would cost float32 its accuracy.
constexpr int kChainPasses = 256;

struct Samples {
  const int32_t* columns;
  const int64_t* entries;
  int64_t rows;
  Sampling job;
};

template <class T>
using Sums = Vector<Accumulator<T>, kQuad>;

// What a lane reads of a row in one pass. Every form reads the same columns, to give the same bits.
template <class T, bool kPadded, int kRuns, class Index>
struct Share {
  static constexpr int N = kVectorLength<T>;
  using Runs = Vector<T, N>[kRuns];

  __device__ Share(const Seat& seat, Index start, Index n) : n(n) {
#pragma unroll
    for (int w = 0; w < kRuns; ++w)
      first[w] = start + ((w ^ (kRuns > 1 && seat.swaps_runs())) * seat.lanes + seat.lane) * N;
  }

  // A run past the row's end is never used.
  __device__ void load(const Dense& x, uint32_t row, Runs& runs) const {
    const T* data = static_cast<const T*>(x.data);
#pragma unroll
    for (int w = 0; w < kRuns; ++w) {
      if constexpr (kPadded) {
        const char* start = reinterpret_cast<const char*>(data + (first[w] < n ? first[w] : 0));
        runs[w] = *reinterpret_cast<const Vector<T, N>*>(
            start + uint64_t{row} * static_cast<uint32_t>(x.row_stride * sizeof(T)));
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          runs[w].at[i] =
              first[w] + i < n ? data[row * x.row_stride + (first[w] + i) * x.column_stride] : T{};
        }
      }
    }
  }

  __device__ Sums<T> multiply(const Runs& x, const Dense& y,
                              const Vector<uint32_t, kQuad>& rows) const {
    using Acc = Accumulator<T>;
    Runs right[kQuad];
#pragma unroll
    for (int e = 0; e < kQuad; ++e) load(y, rows.at[e], right[e]);
    Sums<T> sums;
#pragma unroll
    for (int e = 0; e < kQuad; ++e) {
      Acc parts[kMostRuns] = {};
#pragma unroll
      for (int i = 0; i < kRuns * N; ++i) {
        const int w = i / N;
        parts[w] =
            multiply_add(cast<Acc>(x[w].at[i % N]), cast<Acc>(right[e][w].at[i % N]), parts[w]);
      }
      sums.at[e] = (first[0] < n ? parts[0] : Acc{}) + (first[kRuns - 1] < n ? parts[1] : Acc{});
    }
    return sums;
  }

  Index n, first[kRuns];
};

template <class Acc>
__device__ void add_to(Vector<Acc, kQuad>& total, const Vector<Acc, kQuad>& part) {
#pragma unroll
  for (int e = 0; e < kQuad; ++e) total.at[e] = total.at[e] + part.at[e];
}

template <class T, bool kPadded>
__device__ Sums<T> multiply_in_passes(const Sampling& job, const Seat& seat, uint32_t row,
                                      const Vector<uint32_t, kQuad>& columns) {
  using Part = Share<T, kPadded, kMostRuns, int64_t>;
  Sums<T> total{};
  for (int64_t start = 0; start < job.n;) {
    Sums<T> chain{};
#pragma unroll 1
    for (int pass = 0; pass < kChainPasses && start < job.n;
         ++pass, start += seat.lanes * kMostRuns * Part::N) {
      const Part part(seat, start, job.n);
      typename Part::Runs x;
      part.load(job.x, row, x);
      add_to(chain, part.multiply(x, job.y, columns));
    }
    add_to(total, chain);
  }
  return total;
}

// Adds up each sum over the group's lanes. Every exchange halves the sums that a lane holds, so it
// ends with those from the returned entry on: kQuad / lanes of them, or one.
template <class Acc>
__device__ int add_lanes(const Seat& seat, Vector<Acc, kQuad>& sums) {
  int own = 0;
#pragma unroll
  for (int half = kQuad / 2, mask = 1; half > 0; half /= 2, mask *= 2) {
    if (mask >= seat.lanes) return own;
    const bool is_upper = seat.lane & mask;
#pragma unroll
    for (int e = 0; e < half; ++e) {
      const Acc kept = is_upper ? sums.at[e + half] : sums.at[e];
      sums.at[e] = kept + shuffle_xor(is_upper ? sums.at[e] : sums.at[e + half], mask);
    }
    own += is_upper ? half : 0;
  }
#pragma unroll
  for (int mask = kQuad; mask < kWarp; mask *= 2) {
    if (mask < seat.lanes) sums.at[0] = sums.at[0] + shuffle_xor(sums.at[0], mask);
  }
  return own;
}

// kLanes is the size of a group, if that is known and takes a row in one pass; else 0.
template <class T, bool kPadded, int kLanes, int kRuns = kMostRuns>
__global__ void __launch_bounds__(kMaxTeamThreads, kLanes && sizeof(T) == 4 ? 2 : 1)
    sddmm_kernel(const __grid_constant__ Schedule schedule,
                 const __grid_constant__ Samples samples) {
  using Columns = Vector<uint32_t, kQuad>;
  const Sampling& job = samples.job;
  Task task = find_task(schedule);
  Seat& seat = task.seat;
  const Piece& piece = task.piece;
  if (kLanes) seat.lanes = kLanes;

  const int32_t row =
      piece.target >= 0 ? piece.target : row_of_slot(schedule.offsets, samples.rows, piece.begin);

  // Quads are aligned, so they may include entries before the piece or after it.
  const int stride = kQuad * seat.share;
  int slot = seat.group * kQuad - piece.begin % kQuad;
  const auto fetch = [&](int slot) {
    return slot < piece.length
               ? *reinterpret_cast<const Columns*>(samples.columns + piece.begin + slot)
               : Columns{};
  };
  const auto is_stored = [&](int slot) {
    return static_cast<unsigned>(slot) < static_cast<unsigned>(piece.length);
  };
  Columns next = fetch(slot);
  wait_for_earlier_kernels();

  const Share<T, kPadded, kRuns, int32_t> share(seat, 0, job.n);
  typename decltype(share)::Runs x;
  if (kLanes) share.load(job.x, row, x);
#pragma unroll 1
  for (; __any_sync(kAllLanes, slot < piece.length); slot += stride) {
    Columns columns;
#pragma unroll
    for (int e = 0; e < kQuad; ++e) columns.at[e] = is_stored(slot + e) ? next.at[e] : 0;
    next = fetch(slot + stride);
    Sums<T> sums{};
    if (slot < piece.length) {
      sums = kLanes ? share.multiply(x, job.y, columns)
                    : multiply_in_passes<T, kPadded>(job, seat, row, columns);
    }
    const int own = slot + add_lanes(seat, sums);
#pragma unroll
    for (int e = 0; e < kQuad; ++e) {
      if (e * seat.lanes >= kQuad || seat.lane >= kQuad || !is_stored(own + e)) continue;
      const int64_t place = piece.begin + own + e;
      static_cast<T*>(job.out)[samples.entries ? samples.entries[place] : place] =
          cast<T>(with_plain_nan(sums.at[e]));
    }
  }
}

template <class T>
auto choose_kernel(const Demand& demand, int64_t vectors, bool padded) {
  if (!padded) return sddmm_kernel<T, false, 0>;
  // The shuffles and stores of a known group size take half the instructions. That is worth seven
  // more kernels for the type that networks train in.
  if constexpr (std::is_same_v<T, float>) {
    constexpr decltype(&sddmm_kernel<T, true, 0>) kernels[] = {
        sddmm_kernel<T, true, 1, 1>, sddmm_kernel<T, true, 2>,  sddmm_kernel<T, true, 4>,
        sddmm_kernel<T, true, 8>,    sddmm_kernel<T, true, 16>, sddmm_kernel<T, true, 32>};
    if (vectors == 2) return sddmm_kernel<T, true, 2, 1>;
    if (demand.slices == 1) return kernels[demand.lane_bits];
  }
  return sddmm_kernel<T, true, 0>;
}

}  // namespace

void StreamQueue::sddmm(const SparseOperand& a, const Sampling& given) {
  const int size = item_size(given.dtype);
  const Structure& shape = a.structure;
  Sampling job = given;
  Buffer copies[2];
  bool padded = job.n > 0 && is_padded(job.x, job.n, size) && is_padded(job.y, job.n, size);
  if (!padded && job.n * size < INT32_MAX &&
      is_worth_padding(job.y, shape.rows + shape.columns, job.n, shape.nnz)) {
    if (!is_padded(job.x, job.n, size))
      job.x = pad_rows(*this, job.x, shape.rows, job.n, size, copies[0]);
    if (!is_padded(job.y, job.n, size))
      job.y = pad_rows(*this, job.y, shape.columns, job.n, size, copies[1]);
    padded = true;
  }
  const int64_t vectors = divide_up(job.n * size, kVectorBytes);
  const Demand demand =
      demand_for(vectors <= 2 ? vectors : divide_up(vectors, kMostRuns), 5, kResidentThreads);
  const Samples samples{static_cast<const int32_t*>(shape.minor.data), a.entries, shape.rows, job};
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    const auto kernel = choose_kernel<T>(demand, vectors, padded);
    const Schedule schedule = schedule_without_merging(*this, plan_of(a).list, demand);
    launch(*this, kernel, grid_of(schedule, 0), schedule, samples);
  });
}

}  // namespace psm::gpu
