// The general kernel: it reads the CSR arrays in place, and `b` through the caches.
//
// A team (see schedule.h) takes a row, or a piece of a cut one. Each lane holds one or two 16-byte
// vectors of the result in registers. A group loads a few entries, then their rows of `b` all at
// once, and meanwhile the columns of its next entries. The team merges in a fixed order.
#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

// Each lane has `kRuns` runs of `kRun` columns, and `kBatch` entries in flight.
template <int kRunLength, int kRunCount, int kBatchLength, int kRegisterCount>
struct Form {
  static constexpr int kRun = kRunLength, kRuns = kRunCount, kBatch = kBatchLength;
  static constexpr int kRegisters = kRegisterCount;
  static constexpr bool kStreams = false;
};

// The float32 kernels run best at these occupancies; wider entries need more registers.
template <class T, int kNarrow>
constexpr int kRegistersFor = sizeof(T) == 4 ? kNarrow : 64;

template <class T>
struct ColumnForm : Form<1, 1, kQuad, kRegistersFor<T, 40>> {};
// Entries that L2 cannot keep for the next product leave it first, and the vectors stay.
template <class T>
struct StreamingColumnForm : ColumnForm<T> {
  static constexpr bool kStreams = true;
};
template <class T>
using UsualForm = Form<kVectorLength<T>, 1, kQuad, kRegistersFor<T, 48>>;
// Half the threads and half the entries: for rows that are short or wait on main memory, and for
// values that cost as much to load as a vector of `b`.
template <class T>
using PairedForm = Form<kVectorLength<T>, 2, 2, kRegistersFor<T, 48>>;

constexpr int kResidentThreads = 1024;
constexpr int kShortRowLength = 8;
// A longer row needs more groups than a block of full warps has, or it finishes last.
constexpr int kLongRowLength = 1024;

template <class T>
struct Operands {
  const int32_t* columns;
  const T* values;
  Dense b;
  uint32_t row_bytes;
};

template <bool kStreams, class E>
__device__ Vector<E, kQuad> load_quad(const E* from) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kStreams) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    uint4 words;
    asm volatile("ld.global.L2::cache_hint.v4.b32 {%0,%1,%2,%3}, [%4], %5;"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(from), "l"(policy));
    return reinterpret<Vector<E, kQuad>>(words);
  }
#endif
  return *reinterpret_cast<const Vector<E, kQuad>*>(from);
}

// Quads are aligned, so they may include entries before the piece or after it.
template <class Form, class E, int kBatch = Form::kBatch>
__device__ Vector<E, kBatch> load_entries(const E* from, int slot, int length) {
  Vector<E, kBatch> result{};
  if constexpr (kBatch == kQuad) {
    if (slot < length) result = load_quad<Form::kStreams>(from);
  } else {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (slot + i < length) result.at[i] = from[i];
    }
  }
  return result;
}

// The run that starts at column `first` of a row of `b`; `start` is that of row 0.
template <int N, bool kPadded, class T, class Span>
__device__ Vector<T, N> load_run(const Operands<T>& in, const T* start, uint32_t row,
                                 const Span& span, int32_t first) {
  if constexpr (kPadded) {
    return *reinterpret_cast<const Vector<T, N>*>(reinterpret_cast<const char*>(start) +
                                                  uint64_t{row} * in.row_bytes);
  } else {
    Vector<T, N> run{};
    const T* element = start + row * in.b.row_stride;
#pragma unroll
    for (int i = 0; i < N; ++i, element += span.step * in.b.column_stride) {
      if (i == 0 || first + i * span.step < span.n) run.at[i] = *element;
    }
    return run;
  }
}

template <class Reducer, class Form, bool kPadded>
__global__ void __maxnreg__(kPadded ? Form::kRegisters : 64)
    rows_kernel(const __grid_constant__ Schedule schedule,
                const Operands<typename Reducer::Value> in,
                const __grid_constant__ Output<Reducer> output) {
  using T = typename Reducer::Value;
  constexpr int N = Form::kRun, W = Form::kRuns, U = Form::kBatch;

  const Task task = find_task(schedule);
  const Span<N, W> span(task.seat, output.n, kPadded);
  const T* b[W];
#pragma unroll
  for (int w = 0; w < W; ++w) {
    b[w] =
        static_cast<const T*>(in.b.data) + span.read_from(w) * (kPadded ? 1 : in.b.column_stride);
  }

  const int length = span.is_live() ? task.piece.length : 0, stride = U * task.seat.share;
  int slot = task.seat.group * U - (U == kQuad ? task.piece.begin % kQuad : 0);
  const int32_t* columns = in.columns + (task.piece.begin + slot);
  const T* values = in.values + (task.piece.begin + slot);
  auto column = load_entries<Form>(columns, slot, length);
  wait_for_earlier_kernels();

  Accumulators<Reducer, N> result[W];
  clear<Reducer>(result);
#pragma unroll 1
  for (; slot < length; slot += stride, values += stride) {
    bool is_stored[U];
    Vector<T, N> x[U][W];
#pragma unroll
    for (int u = 0; u < U; ++u) {
      is_stored[u] = static_cast<unsigned>(slot + u) < static_cast<unsigned>(length);
      // Loading row 0 in vain is cheaper than a conditional load.
      const uint32_t row = U < kQuad || is_stored[u] ? column.at[u] : 0;
#pragma unroll
      for (int w = 0; w < W; ++w)
        x[u][w] = load_run<N, kPadded>(in, b[w], row, span, span.read_from(w));
    }
    const auto value = load_entries<Form>(values, slot, length);
    columns += stride;
    column = load_entries<Form>(columns, slot + stride, length);
#pragma unroll
    for (int u = 0; u < U; ++u) {
#pragma unroll
      for (int w = 0; w < W; ++w) {
        if (is_stored[u]) add_scaled(output.reducer, result[w], value.at[u], x[u][w]);
      }
    }
  }

  span.straighten(result);
  merge_team<Reducer>(task.seat, result);
  if (!task.is_real || task.seat.group > 0) return;
#pragma unroll
  for (int w = 0; w < W; ++w) {
    output.deliver(task.piece.target, task.piece.length, span.first + w * span.width, span.step,
                   result[w]);
  }
}

template <class Reducer, class Form>
void run(StreamQueue& queue, const SparseOperand& a, const Product& job, const Partials& partials,
         bool padded, int most_lane_bits) {
  using T = typename Reducer::Value;
  const Schedule schedule = make_schedule(
      queue, plan_of(a).list,
      demand_for(divide_up(job.n, Form::kRun * Form::kRuns), most_lane_bits, kResidentThreads));
  const Operands<T> in{static_cast<const int32_t*>(a.structure.minor.data),
                       static_cast<const T*>(a.values), job.b,
                       static_cast<uint32_t>(job.b.row_stride * sizeof(T))};
  // A single column is padded, whatever its alignment.
  auto kernel = rows_kernel<Reducer, Form, true>;
  if constexpr (!std::is_base_of_v<ColumnForm<T>, Form>) {
    if (!padded) kernel = rows_kernel<Reducer, Form, false>;
  }
  launch(queue, kernel, grid_of(schedule, Form::kRuns * sizeof(Accumulators<Reducer, Form::kRun>)),
         schedule, in, Output<Reducer>(queue.hardware, job, a.structure.rows, partials));
}

}  // namespace

void multiply_by_rows(StreamQueue& queue, const SparseOperand& a, const Product& job, bool padded) {
  const RowList& list = plan_of(a).list;
  const int64_t row_bytes = job.n * item_size(job.dtype);
  const bool has_short_rows = list.entries <= kShortRowLength * list.rows;
  const bool outgrows_l2 = a.structure.columns * row_bytes > queue.hardware.l2_bytes;
  Partials partials;
  const Buffer scratch = allocate_partials(queue, job, list.slot_count, partials);
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    using T = typename Reducer::Value;
    if (job.n == 1 && has_short_stride(job.b, sizeof(T))) {
      if constexpr (std::is_same_v<Reducer, Sum<float>>) {
        const int64_t bytes =
            list.entries * (sizeof(int32_t) + sizeof(T)) + list.rows * sizeof(int64_t);
        if (bytes > queue.hardware.l2_bytes / 2)
          return run<Reducer, StreamingColumnForm<T>>(queue, a, job, partials, true, 0);
      }
      return run<Reducer, ColumnForm<T>>(queue, a, job, partials, true, 0);
    }
    if constexpr (std::is_same_v<Reducer, Sum<T>>) {
      const bool has_wide_values = sizeof(T) == kVectorBytes && row_bytes >= kLineBytes;
      if (has_wide_values ||
          (has_short_rows ? row_bytes >= kLineBytes : outgrows_l2 && row_bytes > kLineBytes)) {
        // Slices of two lines keep more of a large `b` in L2.
        return run<Reducer, PairedForm<T>>(queue, a, job, partials, padded,
                                           has_short_rows || has_wide_values ? 4 : 3);
      }
    }
    const int most_lane_bits = outgrows_l2 ? 3 : list.longest > kLongRowLength ? 4 : 5;
    run<Reducer, UsualForm<T>>(queue, a, job, partials, padded, most_lane_bits);
  });
  if (!scratch) return;
  queue.reads(list.cut_rows);
  merge_partials(queue, a, {list.cut_count, list.most_slots, list.cut_rows->as<CutRow>()}, job,
                 partials);
}

}  // namespace psm::gpu
