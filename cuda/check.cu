// Checks sparse indices. For a borrowed operand, the same kernel surveys the rows and converts the
// arrays that products cannot read in place, so the host waits once.
#include "cuda/survey.cuh"

namespace psm::gpu {
namespace {

constexpr int kDepth = 4;  // Indices that a thread has in flight, a band apart.

struct FirstFaults {
  Faults positions() const { return {major.position(), minor.position()}; }

  FirstFault major, minor;
};

// Reports the first of a thread's positions for which is_wrong(position, index) holds.
template <class Word, class Test>
__device__ void look_through(Indices indices, int64_t count, int64_t first, Word* copy,
                             FirstFault& fault, Test is_wrong) {
  const int64_t band = divide_up(count, kDepth);
  if (first >= band) return;
  int64_t seen[kDepth], found = -1;
#pragma unroll
  for (int d = kDepth - 1; d >= 0; --d) {
    const int64_t position = min(first + d * band, count - 1);
    seen[d] = indices[position];
    if (is_wrong(position, seen[d])) found = position;
  }
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    if (copy && first + d * band < count) copy[first + d * band] = seen[d];
  }
  if (found >= 0) fault.report(found);
}

__device__ bool is_outside(int64_t index, int64_t extent) { return index < 0 || index >= extent; }

PSM_INLINE bool has_quads(Indices indices) {
  return !indices.wide &&
         reinterpret_cast<uintptr_t>(indices.data) % (kQuad * sizeof(int32_t)) == 0;
}

// As look_through, for minor indices that come in quads.
__device__ void look_through_quads(const Structure& a, int64_t first, FirstFault& fault) {
  using Quad = Vector<uint32_t, kQuad>;
  const int64_t count = a.nnz / kQuad, band = divide_up(count, kDepth);
  for (int64_t position = count * kQuad; first == 0 && position < a.nnz; ++position) {
    if (is_outside(a.minor[position], a.minor_extent())) fault.report(position);
  }
  if (first >= band) return;
  Quad quads[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d)
    quads[d] = static_cast<const Quad*>(a.minor.data)[min(first + d * band, count - 1)];
#pragma unroll
  for (int i = 0; i < kDepth * kQuad; ++i) {
    if (quads[i / kQuad].at[i % kQuad] < uint32_t(a.minor_extent())) continue;
    const int64_t position = (first + i / kQuad * band) * kQuad + i % kQuad;
    if (position < count * kQuad) fault.report(position);
  }
}

struct Check {
  PSM_INLINE int64_t majors() const { return a.format == PSM_COO ? a.nnz : a.major_extent() + 1; }
  PSM_INLINE bool takes_quads() const { return has_quads(a.minor) && !columns; }
  PSM_INLINE int64_t threads() const {
    return divide_up(std::max(majors(), divide_up(a.nnz, takes_quads() ? kQuad : 1)), kDepth);
  }

  __device__ void operator()(int64_t thread, FirstFaults& faults) const {
    if (takes_quads()) {
      look_through_quads(a, thread, faults.minor);
    } else {
      look_through(a.minor, a.nnz, thread, columns, faults.minor,
                   [&](int64_t, int64_t index) { return is_outside(index, a.minor_extent()); });
    }
    look_through(a.major, majors(), thread, offsets, faults.major, [&](int64_t i, int64_t major) {
      if (a.format == PSM_COO) return is_outside(major, a.rows);
      return (i == 0 ? major != 0 : major < a.major[i - 1]) ||
             (i == majors() - 1 && major != a.nnz);
    });
  }

  Structure a;
  // Where to copy the arrays, if anywhere.
  int64_t* offsets = nullptr;
  int32_t* columns = nullptr;
};

struct Admission {
  FirstFaults faults;
  Survey survey;
};

__global__ void __launch_bounds__(kLoneThreads)
    admit_kernel(const __grid_constant__ Check check, Sender<Admission> sender) {
  Admission& found = sender.open();
  wait_for_earlier_kernels();
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < check.threads();
       i += gridDim.x * blockDim.x) {
    check(i, found.faults);
  }
  found.survey.take(check.a.major, check.a.major_extent());
  __threadfence();  // Products read the copies without waiting for this kernel.
  sender.send();
}

struct BorrowedPlan : SparsePlan {
  Buffer offsets, columns;
};

}  // namespace

Faults StreamQueue::check(const Structure& structure) {
  const Check check{structure};
  return inquire<FirstFaults>(*this, check.threads(), check).positions();
}

Faults StreamQueue::admit(Structure& a, std::shared_ptr<const Plan>& result) {
  const auto plan = std::make_shared<BorrowedPlan>();
  Check check{a};
  if (!a.major.wide) {
    plan->offsets = allocate_for<int64_t>(check.majors());
    a.major = {check.offsets = plan->offsets->as<int64_t>(), true};
  }
  // Products load the last quad whole, for which only our own buffers have room.
  if (!has_quads(a.minor) || a.nnz % kQuad != 0) {
    plan->columns = allocate_for<int32_t>(a.nnz);
    a.minor = {check.columns = plan->columns->as<int32_t>(), false};
  }
  Mailbox mailbox(*this);
  // Its registers let half as many threads run at once.
  const int64_t threads = std::min(check.threads(), resident_threads(hardware) / 2);
  launch(*this, admit_kernel, inquiry_grid(*this, threads), check,
         Sender<Admission>{mailbox.address});
  const Admission found = receive<Admission>(mailbox);
  const Faults faults = found.faults.positions();
  if (faults.major >= 0 || faults.minor >= 0) return faults;
  plan->list = list_rows_once(*this, a, found.survey);
  if (plan->bytes() > 0) finish();  // As in plan().
  result = plan;
  return faults;
}

}  // namespace psm::gpu
