// index_add. The slices for one target are summed in their own order, and then added to the table.
#include <array>
#include <bit>
#include <numeric>

#include "cpu/index/shares.h"

namespace psm::cpu {
namespace {

// A pass of the sort writes to as many places at once, which the L2 cache holds.
constexpr int kMaxDigitBits = 11;
// Each target has its own totals if they take no more than this, or all fit in an L2 cache.
constexpr int64_t kMaxTargetBytes = 64, kMaxCachedBytes = 1 << 20;
// The totals of the longest run of the narrowest floats.
constexpr int64_t kMaxTotalsBytes = kMaxRunBytes / sizeof(Half) * sizeof(double);

// An entry repays clearing and scanning the totals of so many targets, if that spares it the sort:
// of numbers that are cached, of numbers that are not, and of short runs.
constexpr int64_t kMaxCachedPerEntry = 16, kMaxNumbersPerEntry = 3, kMaxShortRunsPerEntry = 2;
// The same for an ascending index, which has no sort to be spared.
constexpr int64_t kMaxTargetsIfAscending = 3;

// Totals in whole vectors would be mostly padding for runs up to this long.
constexpr int64_t kMaxUnpaddedElements = 4;

// Of one run.
int64_t totals_bytes(const Indexing& job, int64_t most_unpadded) {
  const int64_t run = std::min(run_bytes(job), kMaxRunBytes);
  const bool is_exact = kind_of(job.dtype) <= Kind::integer;
  const int64_t bytes = is_exact ? run : run / alignment_of(job.dtype) * sizeof(double);
  return job.run() <= most_unpadded ? bytes : round_up(bytes, kernels().vector_bytes);
}

// It must not depend on the share, since only the sort adds a total of zero.
bool adds_by_totals(const Indexing& job) {
  const int64_t stride = totals_bytes(job, kMaxUnpaddedElements);
  const bool is_cached = job.extent <= kMaxCachedBytes / stride;
  if (goes_across(job) || run_bytes(job) > kMaxRunBytes) return false;
  if (job.run() == 1) {
    return job.extent <= job.count * (is_cached ? kMaxCachedPerEntry : kMaxNumbersPerEntry);
  }
  const int64_t most = job.count * (job.run() <= kMaxUnpaddedElements ? kMaxShortRunsPerEntry : 1);
  return job.slice.count == 1 && job.extent <= most && (stride <= kMaxTargetBytes || is_cached);
}

// Adds each slice of the share to its row of `runs.table`, which has accumulators.
void accumulate(const Share& share, const Runs& runs) {
  const Indexing& job = share.job;
  if (share.takes_words() && job.run() == 1) return kernels().add_elements_to_totals(job, runs);
  Picked picked = scratch_entries(kBatchEntries);
  for (int64_t first = 0; first < share.end; first += kBatchEntries) {
    picked.count = 0;
    share.pick(first, std::min(first + kBatchEntries, share.end), picked);
    kernels().add_to_totals(job, picked, runs);
  }
}

// A short run counts as that many runs of one element.
void split_short_run(const Indexing& job, Runs& runs) {
  if (job.run() > kMaxUnpaddedElements) return;
  runs.count = job.run(), runs.list_step = runs.table_step = runs.bytes /= job.run();
}

// Integers add up alike in any order, so the table can be its own totals.
bool adds_in_place(const Indexing& job) {
  return kind_of(job.dtype) == Kind::integer && equals(job.alpha, 1) &&
         job.run() <= kMaxUnpaddedElements && !goes_across(job);
}

// Reads the list in order, and adds each slice to its target's totals.
void add_by_totals(const Share& share) {
  const Indexing& job = share.job;
  const int64_t stride = totals_bytes(job, kMaxUnpaddedElements),
                bytes = (share.high - share.low) * stride;
  alignas(kLineBytes) char few[kMaxTotalsBytes];
  const Buffer memory = bytes > kMaxTotalsBytes ? allocate(bytes) : nullptr;
  char* const start = static_cast<char*>(memset(memory ? memory->data : few, 0, bytes));
  const Rows totals{start - share.low * stride, stride};
  share.for_each_run([&](Runs& runs) {
    split_short_run(job, runs);
    const int64_t parts = runs.count;
    Runs to_totals = runs;
    to_totals.table_step = stride / parts;
    to_totals.table = totals, to_totals.table_lead = 0;
    if (share.takes_words() && job.run() == 1) to_totals.prefetch = bytes > kMaxCachedBytes;
    accumulate(share, to_totals);
    const bool is_flat = runs.table.stride == parts * runs.bytes;
    if (is_flat) runs.table.stride = runs.bytes;
    const int64_t scale = is_flat ? parts : 1;
    for (int64_t part = 0; part < parts / scale; ++part, runs.table.data += runs.bytes) {
      kernels().add_totals(job, share.low * scale, share.high * scale, runs,
                           {totals.data + part * to_totals.table_step, stride / scale});
    }
  });
}

// Calls visit(a few keys), all loaded before it stores anything; kernels/slices.h says why.
template <class Visit>
void for_each_group(const uint64_t* keys, int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) visit(std::array{keys[i], keys[i + 1], keys[i + 2], keys[i + 3]});
  for (; i < count; ++i) visit(std::array{keys[i]});
}

// A stable radix sort by the bits of `keys` from `first_bit` on. It swaps the two arrays as it
// goes.
void sort_keys(uint64_t*& keys, uint64_t*& spare, int64_t count, int first_bit, int bits) {
  const int most = std::clamp<int>(std::bit_width<uint64_t>(count), 1, kMaxDigitBits);
  const int passes = divide_up(bits, most), digit = passes ? divide_up(bits, passes) : 0;
  const uint64_t mask = (uint64_t{1} << digit) - 1;
  for (int pass = 0, shift = first_bit; pass < passes; ++pass, shift += digit) {
    int64_t starts[1 << kMaxDigitBits];
    std::fill_n(starts, mask + 1, 0);
    const uint64_t* const from = keys;
    uint64_t* const to = spare;
    for_each_group(from, count, [&](const auto& group) {
      for (const uint64_t key : group) ++starts[key >> shift & mask];
    });
    std::exclusive_scan(starts, starts + mask + 1, starts, int64_t{0});
    for_each_group(from, count, [&](const auto& group) {
      auto places = group;
      for (uint64_t& place : places) place = starts[place >> shift & mask]++;
      for (size_t i = 0; i < group.size(); ++i) to[places[i]] = group[i];
    });
    std::swap(keys, spare);
  }
}

// Sums each stretch of equal targets, run by run.
void add_stretches(const Share& share, const Picked& picked) {
  picked.targets[picked.count] = -1;
  alignas(kLineBytes) char totals[kMaxTotalsBytes];
  const int64_t stride = totals_bytes(share.job, 1), most = kMaxTotalsBytes / stride;
  memset(totals, 0, (goes_across(share.job) ? std::min(most, share.run_count()) : 1) * stride);
  const auto add = [&](Runs& runs) {
    if (share.run_count() == 1) runs.list_lead = 0;
    kernels().add_sorted(share.job, picked, runs, stride, totals);
  };
  share.for_each_run(add, std::min(most, kMaxRunsAcross));
}

// Sorts the entries [begin, end) by target, each packed in one word, and adds them.
void add_in_order(const Share& share, int64_t begin, int64_t end) {
  const int position_bits = std::bit_width<uint64_t>(end - begin - 1);
  const int64_t room = end - begin + 1, low = share.low;
  const Buffer memory = room > kBatchEntries ? allocate<uint64_t>(2 * room) : nullptr;
  uint64_t few[2 * kBatchEntries];
  uint64_t* keys = memory ? memory->as<uint64_t>() : few;
  uint64_t* spare = keys + room;
  int64_t count = 0;
  Picked picked = scratch_entries(kBatchEntries);
  for (int64_t first = begin; first < end; first += kBatchEntries, count += picked.count) {
    picked.count = 0;
    share.pick(first, std::min(first + kBatchEntries, end), picked);
    for (int64_t i = 0, n = picked.count; i < n; ++i) {
      keys[count + i] =
          uint64_t(picked.targets[i] - low) << position_bits | (picked.positions[i] - begin);
    }
  }
  sort_keys(keys, spare, count, position_bits, std::bit_width<uint64_t>(share.high - low - 1));

  picked = {count, reinterpret_cast<int64_t*>(keys), reinterpret_cast<int64_t*>(spare)};
  for (int64_t i = 0; i < count; ++i) {
    spare[i] = (keys[i] >> position_bits) + low;
    keys[i] = (keys[i] & ((uint64_t{1} << position_bits) - 1)) + begin;
  }
  add_stretches(share, picked);
}

bool ascends(const Indexing& job) {
  constexpr int64_t kFirstSteps = 16;  // Most indices that do not ascend show it within these.
  for (int64_t i = 0, steps = kFirstSteps; i + 1 < job.count; i += steps, steps = kBatchEntries) {
    if (!kernels().ascend(job.index, i, std::min(i + steps, job.count - 1))) return false;
  }
  return job.index[0] >= 0;
}

// An ascending index needs no sort. It goes in batches, which end where the target changes.
void add_ascending(const Share& share) {
  const Indices index = share.job.index;
  const auto first_from = [&](int64_t target, int64_t begin, int64_t end) {
    return begin + first_where(end - begin, [&](int64_t i) { return index[begin + i] >= target; });
  };
  const int64_t end = first_from(share.high, 0, share.job.count);
  for (int64_t first = first_from(share.low, 0, end), last; first < end; first = last) {
    const int64_t limit = first + kBatchEntries;
    last = limit < end ? first_from(index[limit], first, limit) : end;
    if (last > first) {
      Picked picked = scratch_entries(kBatchEntries);
      share.pick(first, last, picked);
      add_stretches(share, picked);
    } else {  // One target has more entries than a batch.
      Share busy = share;
      busy.low = index[first], busy.high = busy.low + 1;
      last = first_from(busy.high, limit, end);
      add_in_order(busy, first, last);
    }
  }
}

}  // namespace

void add_slices(const Share& share) {
  const Indexing& job = share.job;
  if (adds_in_place(job)) {
    return share.for_each_run(
        [&](Runs& runs) { split_short_run(job, runs), accumulate(share, runs); });
  }
  const bool by_totals = adds_by_totals(job);
  const bool is_sparse = job.extent > job.count * kMaxTargetsIfAscending;
  if ((is_sparse || !by_totals) && ascends(job)) return add_ascending(share);
  if (by_totals) return add_by_totals(share);
  // As many entries as can share a word with their target: in practice, all.
  const int64_t most = int64_t{1} << (62 - std::bit_width<uint64_t>(job.extent));
  for (int64_t first = 0; first < job.count; first += most) {
    add_in_order(share, first, std::min(first + most, job.count));
  }
}

}  // namespace psm::cpu
