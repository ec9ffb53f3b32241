// A short index is checked and grouped by one launch, which compares every entry with every other.
//
// Each block copies the whole index to shared memory, so the first can mail the verdict at once.
// Its lanes then take one run of 32 entries, and its warps share out the runs to compare them with.
// After a fault, every entry is left out, so the kernel that follows writes nothing.
#include "cuda/index/schedules.cuh"

namespace psm::gpu {
namespace {

// The comparisons then take about as long as two launches.
constexpr int kMaxShortCount = 8192;
constexpr int32_t kPadding = INT32_MAX;

using Quad = Vector<int32_t, kVectorLength<int32_t>>;

// Either sorts the entries by target, or leaves in `positions` a slot of Groups for each entry.
template <bool kSorts>
__global__ void __launch_bounds__(kLoneThreads)
    compare_kernel(const __grid_constant__ Targets job, int32_t* sorted_targets, int32_t* positions,
                   Sender<FirstFault> sender) {
  __shared__ alignas(Quad) int32_t targets[kMaxShortCount];
  __shared__ int32_t counts[kWarp];
  const int count = job.count, lane = threadIdx.x % kWarp, runs = gridDim.x;
  FirstFault& fault = sender.open_in_block();
  if (threadIdx.x < kWarp) counts[lane] = 0;
  wait_for_earlier_kernels();
  int64_t given[kMaxShortCount / kLoneThreads];
#pragma unroll
  for (int i = threadIdx.x; int64_t& index : given) {
    index = i < count ? job.index[i] : 0;
    i += kLoneThreads;
  }
#pragma unroll
  for (int i = threadIdx.x; const int64_t index : given) {
    if (i < count && (index < job.lowest || index >= job.extent)) fault.report(i);
    targets[i] = i >= count ? kPadding : index < 0 ? index + job.extent : index;
    i += kLoneThreads;
  }
  __syncthreads();
  if (blockIdx.x == 0) sender.send_from_block();

  const int position = blockIdx.x * kWarp + lane;
  const int32_t own = targets[position];
  int found = 0;
  for (int run = threadIdx.x / kWarp + (kSorts ? 0 : blockIdx.x + 1); run < runs;
       run += blockDim.x / kWarp) {
    // Of equal targets, those in earlier runs come first.
    const uint32_t bound = uint32_t(own) + (run < blockIdx.x);
#pragma unroll
    for (int i = 0; i < kWarp; i += kVectorLength<int32_t>) {
#pragma unroll
      for (const int32_t other : Quad(reinterpret_cast<const Quad&>(targets[run * kWarp + i])).at)
        found += kSorts ? (other - bound) >> 31 : other == own;
    }
  }
  atomicAdd(counts + lane, found);
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  const unsigned equals = __match_any_sync(kAllLanes, own);
  const bool is_bad = fault.position() >= 0;
  if (position >= count) return;
  if constexpr (kSorts) {
    const int place = is_bad ? position : counts[lane] + __popc(equals & ((1u << lane) - 1));
    sorted_targets[place] = is_bad ? kNoTarget : own;
    positions[place] = position;
  } else {
    positions[position] = is_bad || counts[lane] > 0 || equals >> lane > 1 ? 0 : position + 1;
  }
}

template <bool kSorts>
void compare(StreamQueue& queue, const Targets& job, int32_t* targets, int32_t* positions,
             const Mailbox& mailbox) {
  const unsigned runs = divide_up(job.count, kWarp);
  launch(queue, compare_kernel<kSorts>, {runs, std::min<unsigned>(runs * kWarp, kLoneThreads)}, job,
         targets, positions, Sender<FirstFault>{mailbox.address});
}

}  // namespace

bool is_short(const Targets& job) { return job.count <= kMaxShortCount && job.extent < kPadding; }

int64_t move_short(StreamQueue& queue, const Indexing& job) {
  const Buffer slots = queue.allocate_for<int32_t>(job.count);
  Groups groups(job, Grouping::last);
  groups.is_hashed = true, groups.count = job.count, groups.slots = slots->as<int32_t>();
  Mailbox mailbox(queue);
  compare<false>(queue, job, nullptr, groups.slots, mailbox);
  move_last(queue, job, groups, nullptr);
  return receive<FirstFault>(mailbox).position();
}

int64_t add_short(StreamQueue& queue, const Indexing& job) {
  const SortedIndex sorted{queue.allocate_for<int32_t>(job.count),
                           queue.allocate_for<int32_t>(job.count), false, false};
  Mailbox mailbox(queue);
  compare<true>(queue, job, sorted.targets->as<int32_t>(), sorted.positions->as<int32_t>(),
                mailbox);
  add_sorted(queue, job, sorted);
  return receive<FirstFault>(mailbox).position();
}

}  // namespace psm::gpu
