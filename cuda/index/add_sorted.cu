// index_add for any index, as a sum over each run of equal targets in the sorted index.
//
// threadIdx.x spans the units of a slice that are close in memory. Each threadIdx.y is a group,
// with the same number of consecutive entries whatever the lengths of the runs, so skew costs
// nothing. A group adds the runs that lie within its entries to the table. A run that spans groups
// is finished by the one in which it ends, from sums left in shared memory. A run that spans blocks
// leaves a carry in each; the carries are a far shorter sorted list, which goes the same way.
#include <bit>
#include <utility>

#include "cuda/index/sums.cuh"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

constexpr int kDepth = 4;  // Entries that a thread has in flight.
// The entries of a group: in a GPU that is full, and where one block then takes the whole list.
constexpr int kMaxEntries = 32, kMaxLoneEntries = 16;
// So many units, at kMaxEntries to a thread, about fill a GPU.
constexpr int64_t kMinBusyUnits = 1 << 22;
// Wider slices are taken a sheet at a time, so that the carries do not grow with the data.
constexpr int64_t kMaxCarryBytes = 16 << 20;
// Below this, the terms are in the cache wherever they are.
constexpr int64_t kMinCarriedTerms = 1 << 16;
// Positions of 32 bits are unsigned, and need room for the blocks that run past the last.
constexpr int64_t kMaxNarrowCount = int64_t{3} << 30;

// One pass, over units [first_unit, first_unit + units) of each slice.
struct Pass {
  Axes axes;
  int64_t first_unit, units;
  int64_t count;
  const void *targets, *positions;  // Words. Without positions, the list is in order, and packed.
  const char* list;
  char* table;
  int64_t list_stride, table_stride;
  int group_entries;
  unsigned entry_tiles;
  // Two for each block: of the run that it starts in, and of the one that it ends in.
  int64_t* carry_targets;
  char* carries;
};

// As many blocks to a multiprocessor as leave a thread the registers that it needs.
constexpr int resident_blocks(int unit_length, int total_bytes, int word_bytes) {
  return unit_length > 4 || word_bytes > 4 ? 2 : unit_length * total_bytes > 4 ? 3 : 4;
}

template <class T, class Term, int N, class Word>
__global__ void __launch_bounds__(kIndexThreads, resident_blocks(N, sizeof(Total<T>), sizeof(Word)))
    add_kernel(const __grid_constant__ Pass pass, const Scale<T> scale) {
  using Sums = Vector<Total<T>, N>;
  using Slots = Unit<T, N>;
  __shared__ Sums open_sums[kIndexThreads], inherited_sums[kIndexThreads];
  __shared__ Word open_targets[kIndexThreads];
  const unsigned tile = blockIdx.x % pass.entry_tiles, group = threadIdx.y;
  const unsigned own = group * blockDim.x + threadIdx.x;
  const int64_t unit = int64_t{blockIdx.x / pass.entry_tiles} * blockDim.x + threadIdx.x;
  const Offsets offsets = offsets_of(pass.axes, pass.axes.count, pass.first_unit + unit);
  const char* const list = pass.list + (pass.positions ? offsets.from : unit * sizeof(Term));
  using Entry = std::make_unsigned_t<Word>;
  using Words = Vector<Word, kDepth>;
  const Entry count = pass.count, block_begin = Entry{tile} * blockDim.y * pass.group_entries;
  const Entry block_end = min(block_begin + blockDim.y * pass.group_entries, count);
  const Entry begin = block_begin + group * pass.group_entries;
  const Entry end = unit < pass.units ? min(begin + pass.group_entries, block_end) : 0;
  const auto target_at = [&](Entry entry) -> Word {
    return entry < count ? static_cast<const Word*>(pass.targets)[entry] : kNoTarget;
  };
  // An entry beyond the end has no target, and the first position.
  const auto load_entries = [&](Entry first, Words& targets, Words& positions) {
    const Entry quad = min(first, count - 1) / kDepth;
    targets = static_cast<const Words*>(pass.targets)[quad];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) positions.at[d] = first + d;
    if (pass.positions) positions = static_cast<const Words*>(pass.positions)[quad];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (first + d >= count) targets.at[d] = kNoTarget, positions.at[d] = 0;
    }
  };
  const auto slots_of = [&](Entry target) {
    return reinterpret_cast<Slots*>(pass.table + offsets.to + target * pass.table_stride);
  };
  const auto update = [&](int64_t target, Slots slots, const Sums& sums) {
    *slots_of(target) = scale.updated(slots, sums);
  };
  wait_for_earlier_kernels();

  const Word inherited = target_at(begin - 1);
  Word open_target = kNoTarget;
  Sums sums{};
  bool ends_inherited = false;
  Words next_targets, next_positions;
  load_entries(begin, next_targets, next_positions);
#pragma unroll 1
  for (Entry entry = begin; entry < end; entry += kDepth) {
    Word targets[kDepth + 1];
    Unit<Term, N> terms[kDepth];
    Slots old[kDepth] = {};
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      targets[d] = next_targets.at[d];
      const char* term = list + Entry(next_positions.at[d]) * pass.list_stride;
      terms[d] = *reinterpret_cast<const Unit<Term, N>*>(term);
    }
    load_entries(entry + kDepth, next_targets, next_positions);
    targets[kDepth] = next_targets.at[0];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (targets[d] != targets[d + 1] && targets[d] != kNoTarget) old[d] = *slots_of(targets[d]);
    }
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (targets[d] == kNoTarget) continue;
      add_to(sums, terms[d]);
      if (targets[d] == targets[d + 1]) continue;
      if (targets[d] == inherited) {
        inherited_sums[own] = sums;
        ends_inherited = true;
      } else {
        update(targets[d], old[d], sums);
      }
      sums = {};
    }
    open_target = targets[kDepth] == targets[kDepth - 1] ? targets[kDepth] : kNoTarget;
  }

  open_sums[own] = sums;
  if (threadIdx.x == 0) open_targets[group] = open_target;
  __syncthreads();
  if (begin >= end) return;
  const auto with_earlier_groups = [&](Word target, Sums sums) {
    for (int other = group - 1; other >= 0 && open_targets[other] == target; --other) {
      add_to(sums, open_sums[other * blockDim.x + threadIdx.x]);
    }
    return sums;
  };
  const Word before = target_at(block_begin - 1);
  Sums* const carries = reinterpret_cast<Sums*>(pass.carries) + 2 * tile * pass.units + unit;
  if (ends_inherited) {
    const Sums whole = with_earlier_groups(inherited, inherited_sums[own]);
    if (inherited == before) {
      carries[0] = whole;
    } else {
      update(inherited, *slots_of(inherited), whole);
    }
  }
  if (end < block_end || !pass.carries) return;
  // The next pass loads even the carries that have no target.
  const bool continues = before != kNoTarget && before == target_at(block_begin);
  if (!continues || open_target == before) carries[0] = {};
  carries[pass.units] = open_target == kNoTarget ? Sums{} : with_earlier_groups(open_target, sums);
  if (unit > 0) return;
  pass.carry_targets[2 * tile] = continues ? before : kNoTarget;
  pass.carry_targets[2 * tile + 1] = open_target;
}

// Longer groups leave fewer carries, but spread a warp's entries over more cache lines, which
// counts where it has few lanes. A short list makes do with one block; a longer one wants many.
int entries_per_group(int64_t count, int64_t units, int64_t lanes) {
  const int64_t in_one_block = divide_up(count, kIndexThreads / lanes * kDepth) * kDepth;
  if (in_one_block <= kMaxLoneEntries) return in_one_block;
  return lanes == 1 || count * units < kMinBusyUnits ? kDepth : kMaxEntries;
}

template <class T>
void add_as(StreamQueue& queue, const Indexing& job, const SortedIndex& sorted) {
  constexpr int N = kPackLength<T>;
  // The order of the sums follows from the strides. The addresses only decide how they are read.
  const bool has_packs = widest_unit(job) >= N * sizeof(T);
  const Units ideal(job, has_packs ? N * sizeof(T) : sizeof(T));
  const int64_t close = even_share(ideal.close, kWarp);
  const int group_entries = entries_per_group(job.count, ideal.count, close);
  const unsigned groups = std::min(kIndexThreads / close, divide_up(job.count, group_entries));
  const unsigned lanes = kIndexThreads / groups / close * close;

  const int pack = aligned_unit(job) >= N * sizeof(T) && !sorted.wide ? N : 1;
  const Units elements(job, sizeof(T)), units(job, pack * sizeof(T));
  const Scale<T> scale(job.alpha);
  const auto tiles_for = [&](int64_t count, int entries) {
    return block_count(divide_up(count, groups * entries));
  };
  const int64_t unit_carry_bytes =
      2 * sizeof(Total<T>) * pack * tiles_for(job.count, group_entries);
  const int64_t sheet = divide_up(kMaxCarryBytes, unit_carry_bytes * lanes) * lanes;

  for (int64_t first = 0; first < units.count; first += sheet) {
    Pass pass{units.axes,
              first,
              std::min(sheet, units.count - first),
              job.count,
              sorted.targets->data,
              sorted.positions->data,
              job.list,
              job.table,
              job.list_stride,
              job.table_stride,
              group_entries};
    if (sorted.carries_terms) {
      pass.list = static_cast<const char*>(std::exchange(pass.positions, nullptr));
      pass.list_stride = job.run() * sizeof(T);
    }
    auto kernel = sorted.wide ? add_kernel<T, T, 1, int64_t>
                  : pack > 1  ? add_kernel<T, T, N, int32_t>
                              : add_kernel<T, T, 1, int32_t>;
    Buffer read;
    for (int width = pack;; width = 1) {
      pass.entry_tiles = tiles_for(pass.count, pass.group_entries);
      const int64_t count = 2 * int64_t{pass.entry_tiles};
      const int64_t stride = pass.units * width * sizeof(Total<T>);
      const Buffer written =
          count > 2 ? queue.allocate(count * (sizeof(int64_t) + stride)) : nullptr;
      pass.carry_targets = written ? written->as<int64_t>() : nullptr;
      pass.carries = written ? written->as<char>() + count * sizeof(int64_t) : nullptr;
      const int64_t blocks = divide_up(pass.units, lanes) * pass.entry_tiles;
      launch(queue, kernel, {block_count(blocks), {lanes, groups}}, pass, scale);
      if (!written) break;
      pass = {elements.axes,
              pass.first_unit * width,
              pass.units * width,
              count,
              pass.carry_targets,
              nullptr,
              pass.carries,
              job.table,
              stride,
              job.table_stride,
              2 * kDepth};
      kernel = add_kernel<T, Total<T>, 1, int64_t>;
      read = written;
    }
  }
}

template <class Word>
void fill_pairs(const StreamQueue& queue, const Indexing& job, const SortedIndex& sorted) {
  Word *const targets = sorted.targets->as<Word>(), *const positions = sorted.positions->as<Word>();
  const Targets index = job;
  const char* const terms = sorted.carries_terms ? job.list : nullptr;
  const int64_t stride = job.list_stride, words = sorted.positions->bytes / sorted.targets->bytes;
  for_each(queue, job.count, [=] __device__(int64_t i) {
    targets[i] = index.target(i);
    if (!terms) positions[i] = i;
    for (int word = 0; terms && word < words; ++word) {
      positions[i * words + word] = reinterpret_cast<const int32_t*>(terms + i * stride)[word];
    }
  });
}

}  // namespace

SortedIndex sort_index(StreamQueue& queue, const Indexing& job) {
  const bool wide = job.count > kMaxNarrowCount || job.extent > INT32_MAX;
  const int64_t bytes = job.count * (wide ? sizeof(int64_t) : sizeof(int32_t));
  const int64_t slice_bytes = job.run() * item_size(job.dtype);
  const bool carries_terms = !wide && job.count > kMinCarriedTerms && job.slice.size == job.run() &&
                             item_size(job.dtype) >= 4 && slice_bytes <= 8;
  SortedIndex sorted{queue.allocate(bytes),
                     queue.allocate(carries_terms ? job.count * slice_bytes : bytes), wide,
                     carries_terms};
  (wide ? fill_pairs<int64_t> : fill_pairs<int32_t>)(queue, job, sorted);
  const int bits = std::bit_width<uint64_t>(std::max<int64_t>(job.extent - 1, 1));
  if (wide) {
    sort_pairs(queue, sorted.targets, sorted.positions, job.count, 0, bits);
  } else {
    sort_narrow_pairs(queue, sorted.targets, sorted.positions, job.count, bits);
  }
  return sorted;
}

void add_sorted(StreamQueue& queue, const Indexing& job, const SortedIndex& sorted) {
  dispatch_summand(job.dtype, [&]<class T>(T) { add_as<T>(queue, job, sorted); });
}

}  // namespace psm::gpu
