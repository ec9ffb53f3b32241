// index_add and index_copy of single numbers, or a few, with one integer atomic for most terms.
//
// The first kernel checks the index, finds the terms' exponents and clears the targets' limbs (see
// limbs.cuh). The second combines the terms with them, and the third puts them in the table. If the
// limbs cannot hold every term, the last two do nothing. A thread keeps to one element of a slice.
#include <bit>
#include <cfloat>

#include "cuda/index/limbs.cuh"

namespace psm::gpu {
namespace {

constexpr int kMaxWidth = 4;  // Elements of a slice.
constexpr int kDepth = 4;     // Terms that a thread has in flight.
// More would be cleared and read in vain.
constexpr int64_t kMaxTargetsPerEntry = 4;
// With more of either, a copy does better with positions alone, most of which need no atomic.
constexpr int64_t kMaxCopiesPerTarget = 4, kMaxCopiedBytes = 8;
// The limbs that a block keeps in shared memory: the first to ask, and so those that are busy.
constexpr int kKeptLimbs = 2048;

struct Finding {
  template <class T>
  PSM_INLINE bool allows_work(int bits) const {
    return fault.position() < 0 && exponents.fit<T>(bits);
  }

  FirstFault fault;
  Exponents exponents;
};

struct Work {
  Targets job;
  const char* list;
  char* table;
  int64_t list_stride, table_stride;
  uint32_t width, lane_bits, elements;  // The last counts those of the table.
  Offsets offsets[kMaxWidth];
  int bits;  // Of a limb: so few that a sum of all entries cannot overflow.
  Finding* finding;
  Limb* limbs;  // [limb][element][part]
};

// Calls visit(position, index, element of the slice, parts) for each term of this thread.
template <class T, class Visit>
__device__ void for_each_term(const Work& work, Visit&& visit) {
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x, count = work.job.count;
  const uint32_t step = gridDim.x * blockDim.x >> work.lane_bits;
  const uint32_t lane = thread & ((1 << work.lane_bits) - 1);
  if (lane >= work.width) return;
  const char* const list = work.list + work.offsets[lane].from;
#pragma unroll 1
  for (uint32_t first = thread >> work.lane_bits; first < count; first += kDepth * step) {
    int64_t indices[kDepth];
    Parts<T> terms[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      const uint32_t position = min(first + d * step, count - 1);
      indices[d] = work.job.index[position];
      terms[d] = parts_at<T>(list + position * work.list_stride);
    }
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (first + d * step < count) visit(first + d * step, indices[d], lane, terms[d]);
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kLoneThreads)
    prepare_kernel(const __grid_constant__ Work work, Sender<Finding> sender) {
  using Pair = Vector<Limb, 2>;
  __shared__ Exponents of_warp[kWarp];
  Finding& finding = sender.open();
  Exponents own{};
  wait_for_earlier_kernels();
  for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
       2 * i < work.elements * Limbs<T>::kParts * Limbs<T>::kLimbs; i += gridDim.x * blockDim.x) {
    reinterpret_cast<Pair*>(work.limbs)[i] = {};
  }
  for_each_term<T>(work, [&](uint32_t position, int64_t index, int, const Parts<T>& term) {
    if (index < work.job.lowest || index >= work.job.extent) finding.fault.report(position);
    if constexpr (Limbs<T>::kIsFloat) {
      for (const auto part : term.at) own.include(part);
    }
  });
  const auto join_lanes = [&] {
    for (int mask = 1; mask < kWarp; mask *= 2) {
      own.join({shuffle_xor(own.highest, mask), shuffle_xor(own.depth, mask)});
    }
  };
  join_lanes();
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = own;
  __syncthreads();
  if (threadIdx.x < kWarp) own = of_warp[threadIdx.x], join_lanes();
  if (threadIdx.x == 0) {
    atomicMax(&finding.exponents.highest, own.highest);
    atomicMax(&finding.exponents.depth, own.depth);
  }
  sender.send();
}

// Atomics on one address in the L2 cache queue up. Those in shared memory take 32 bits at a time.
struct KeptLimbs {
  __device__ bool keeps(uint32_t number) {
    const uint32_t owner = atomicCAS(owners + number % kKeptLimbs, 0, number + 1);
    return owner == 0 || owner == number + 1;
  }
  __device__ void add(Limb* limbs, uint32_t number, Limb value) {
    if (!keeps(number)) return void(atomicAdd(limbs + number, value));
    const uint32_t low = value, carry = atomicAdd(lows + number % kKeptLimbs, low) > ~low;
    atomicAdd(highs + number % kKeptLimbs, uint32_t(value >> 32) + carry);
  }
  // Keeps the position alone.
  __device__ void copy(Limb* limbs, uint32_t number, uint32_t entry, Copied word) {
    if (keeps(number)) return void(atomicMax(highs + number % kKeptLimbs, entry));
    atomicMax(limbs + number, Limb{entry} << 32 | uint32_t(word));
  }

  uint32_t owners[kKeptLimbs], lows[kKeptLimbs], highs[kKeptLimbs];
};

template <class T>
__global__ void __launch_bounds__(kLoneThreads) combine_kernel(const __grid_constant__ Work work) {
  constexpr int kParts = Limbs<T>::kParts;
  __shared__ KeptLimbs kept;
  for (int i = threadIdx.x; i < kKeptLimbs; i += blockDim.x) {
    kept.owners[i] = kept.lows[i] = kept.highs[i] = 0;
  }
  __syncthreads();
  wait_for_earlier_kernels();
  const Finding finding = *work.finding;
  if (!finding.allows_work<T>(work.bits)) return;

  for_each_term<T>(work, [&](uint32_t position, int64_t index, int lane, const Parts<T>& term) {
    const uint32_t element =
        uint32_t(index < 0 ? index + work.job.extent : index) * work.width + lane;
    if constexpr (std::is_same_v<T, Copied>) {
      kept.copy(work.limbs, element, position + 1, term.at[0]);
    } else {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        finding.exponents.cut(term.at[part], work.bits, [&](int i, Limb limb) {
          if (limb) kept.add(work.limbs, (i * work.elements + element) * kParts + part, limb);
        });
      }
    }
  });
  __syncthreads();
  for (int i = threadIdx.x; i < kKeptLimbs; i += blockDim.x) {
    if (kept.owners[i] == 0) continue;
    const uint32_t number = kept.owners[i] - 1;
    const Limb high = Limb{kept.highs[i]} << 32;
    if constexpr (std::is_same_v<T, Copied>) {
      const char* const slice = work.list + (kept.highs[i] - 1) * work.list_stride;
      atomicMax(work.limbs + number, high | *reinterpret_cast<const uint32_t*>(
                                                slice + work.offsets[number % work.width].from));
    } else {
      atomicAdd(work.limbs + number, high | kept.lows[i]);
    }
  }
}

// An element whose limbs are all zero is left alone, as it may not be indexed.
template <class T>
__global__ void __launch_bounds__(kIndexThreads)
    table_kernel(const __grid_constant__ Work work, const Scale<T> scale) {
  using L = Limbs<T>;
  const uint32_t element = min(blockIdx.x * blockDim.x + threadIdx.x, work.elements);
  const uint32_t target = work.width > 1 ? element / work.width : element;
  T* const place = reinterpret_cast<T*>(work.table + target * work.table_stride +
                                        work.offsets[element - target * work.width].to);
  wait_for_earlier_kernels();
  if (element == work.elements) return;
  const Finding finding = *work.finding;
  Limb limbs[L::kParts][L::kLimbs], any = 0;
#pragma unroll
  for (int i = 0; i < L::kParts * L::kLimbs; ++i) {
    const int part = i % L::kParts, limb = i / L::kParts;
    any |= limbs[part][limb] = work.limbs[(limb * work.elements + element) * L::kParts + part];
  }
  if (any == 0 || !finding.allows_work<T>(work.bits)) return;
  if constexpr (std::is_same_v<T, Copied>) {
    *place = Copied(uint32_t(any));
  } else {
    Parts<T> sums;
#pragma unroll
    for (int part = 0; part < L::kParts; ++part) {
      sums.at[part] = finding.exponents.joined<typename L::Part>(limbs[part], work.bits);
    }
    *place = scale.apply(*place, reinterpret<Total<T>>(sums));
  }
}

template <class T>
std::optional<int64_t> run(StreamQueue& queue, const Indexing& job, const Scale<T>& scale) {
  const Units units(job, sizeof(T));
  if (units.count > kMaxWidth) return std::nullopt;
  const uint32_t width = units.count, elements = job.extent * width;
  const int64_t bytes = int64_t{elements} * Limbs<T>::kParts * Limbs<T>::kLimbs * sizeof(Limb);
  // All but the lowest of several limbs take an atomic for most terms, and should stay in L2.
  constexpr int kLimbs = Limbs<T>::kLimbs;
  if (bytes / kLimbs * std::max(kLimbs - 1, 1) > queue.hardware.l2_bytes * 2 / 3)
    return std::nullopt;
  const Buffer memory = queue.allocate(sizeof(Finding) + round_up(bytes, kVectorBytes));
  Work work{job,
            job.list,
            job.table,
            job.list_stride,
            job.table_stride,
            width,
            static_cast<uint32_t>(std::bit_width(width - 1)),
            elements,
            {},
            63 - static_cast<int>(std::bit_width<uint64_t>(job.count)),
            memory->as<Finding>(),
            reinterpret_cast<Limb*>(memory->as<Finding>() + 1)};
  for (int i = 0; i < width; ++i) work.offsets[i] = offsets_of(units.axes, units.axes.count, i);
  const unsigned blocks = divide_up(
      std::min(job.count << work.lane_bits, resident_threads(queue.hardware)), kLoneThreads);
  Mailbox mailbox(queue);
  launch(queue, prepare_kernel<T>, {blocks, kLoneThreads}, work,
         Sender<Finding>{mailbox.address, work.finding});
  launch(queue, combine_kernel<T>, {blocks, kLoneThreads}, work);
  launch(queue, table_kernel<T>, {divide_up<unsigned>(elements, kIndexThreads), kIndexThreads},
         work, scale);
  const Finding found = receive<Finding>(mailbox);
  if (found.fault.position() < 0 && !found.exponents.fit<T>(work.bits)) return std::nullopt;
  return found.fault.position();
}

bool has_suitable_index(const Targets& job) {
  return job.extent > 0 && job.count < kMaxGroupedCount / kMaxWidth &&
         job.extent <= kMaxTargetsPerEntry * job.count;
}

}  // namespace

std::optional<int64_t> add_by_atomics(StreamQueue& queue, const Indexing& job) {
  std::optional<int64_t> fault;
  // An infinite alpha would have to turn a sum of zero into NaN.
  if (has_suitable_index(job) && std::abs(job.alpha.real) + std::abs(job.alpha.imag) <= FLT_MAX) {
    dispatch_summand(job.dtype, [&]<class T>(T) { fault = run(queue, job, Scale<T>(job.alpha)); });
  }
  return fault;
}

std::optional<int64_t> copy_by_atomics(StreamQueue& queue, const Indexing& job) {
  const int64_t bytes = job.slice.size * item_size(job.dtype);
  if (!has_suitable_index(job) || job.count > kMaxCopiesPerTarget * job.extent ||
      bytes > kMaxCopiedBytes || job.extent * bytes > queue.hardware.l2_bytes / 5 ||
      aligned_unit(job) < sizeof(Copied)) {
    return std::nullopt;
  }
  return run(queue, job, Scale<Copied>());
}

}  // namespace psm::gpu
