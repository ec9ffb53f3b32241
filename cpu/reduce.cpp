// Dense reductions: cuts the results into blocks whose totals fit in the L1 cache. Threads take
// whole blocks, so their number has no bearing on the order of a sum.
#include "cpu/reduce.h"

#include <numeric>

#include "cpu/host.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Additions in one chain. It is half of kMaxChain because the errors of the passes add up.
constexpr int64_t kChain = kMaxChain / 2;
constexpr int64_t kBlockBytes = kBlockResults * sizeof(Complex<double>) + kLineBytes;
// A part of wide columns ends at about this size, to leave pieces for all threads.
constexpr int64_t kMaxPartBytes = 1 << 20;
// Narrower rows of columns leave too many lanes empty, and are read several abreast.
constexpr int64_t kMinRowVectors = 4;
// So that joining the rows that were read abreast is a small part of the work.
constexpr int64_t kMinAbreastRows = 32;
// Up to this many terms of narrow columns, starting each member costs more than regrouping them.
constexpr int64_t kMaxRegroupedTerms = 4;
// Up to a huge page, mapping a fresh buffer of results would cost more than filling it.
constexpr int64_t kMaxKeptBytes = 2 << 20;

// Lanes span the terms or the results, whichever are closer. A stride of 0 counts as far.
bool takes_rows(const Reduction& job) {
  const int size = item_size(job.how.from);
  if (job.term_stride == size || (job.width_stride() == size && job.width() > 1))
    return job.term_stride == size;
  return job.width() == 1 || uint64_t(job.term_stride - 1) <= uint64_t(job.width_stride() - 1);
}

// Whether each block is first copied to scratch, where its lanes are side by side.
bool gathers(const Reduction& job) {
  const int size = item_size(job.how.from);
  if (takes_rows(job)) return job.term_stride != size;
  return job.width_stride() != size || (job.kept.count > 1 && job.terms <= kMaxRegroupedTerms &&
                                        job.width() * size < kernels().vector_bytes);
}

bool has_columns(const Reduction& job) { return !takes_rows(job); }

// The same task on a copy. Columns of many members become those of one.
ReduceTask gathered(const Reduction& job, const ReduceTask& task) {
  const int size = item_size(job.how.from);
  const int64_t row_bytes = task.width * size;
  char* const from = const_cast<char*>(task.from);
  char* const to = thread_scratch(task.batch * task.terms * row_bytes + kLineBytes);
  ReduceTask copy{to,         task.batch, task.terms * row_bytes, task.terms, row_bytes,
                  task.width, task.totals};
  if (takes_rows(job)) {
    kernels().copy({from, task.batch_stride, task.term_stride}, {to, copy.batch_stride, size},
                   task.batch, task.terms, size);
  } else if (task.batch < task.terms) {
    for (int64_t i = 0; i < task.batch; ++i) {
      kernels().copy({from + i * task.batch_stride, task.term_stride, job.width_stride()},
                     {to + i * copy.batch_stride, row_bytes, size}, task.terms, task.width, size);
    }
  } else {
    copy.batch = 1, copy.width *= task.batch, copy.term_stride *= task.batch;
    for (int64_t i = 0; i < task.terms; ++i) {
      kernels().copy({from + i * task.term_stride, task.batch_stride, job.width_stride()},
                     {to + i * copy.term_stride, row_bytes, size}, task.batch, task.width, size);
    }
  }
  return copy;
}

// Kept axes that are broadcast have the least stride, and so come last, but lanes cannot span them.
bool ends_in_repeats(const Reduction& job) {
  return job.width_stride() == 0 && job.kept[0].strides[kFrom] != 0;
}

Reduction with_repeats_first(Reduction job) {
  Axes::Axis *const begin = job.kept.axes, *const end = begin + job.kept.count;
  std::rotate(begin, std::find_if(begin, end, [](auto& axis) { return !axis.strides[kFrom]; }),
              end);
  return job;
}

// Whether the results are stored in another order than the kept axes are read in.
bool transposes_results(const Reduction& job) {
  return !std::ranges::is_sorted(job.kept, std::greater{},
                                 [](const auto& axis) { return std::abs(axis.strides[kTo]); });
}

// The same with results at `to`, without gaps and in that order. More axes may then merge.
Reduction in_reading_order(Reduction job, char* to) {
  Axes packed = std::exchange(job.kept, {});
  packed.pack(kTo, item_size(job.how.to));
  for (const auto& axis : packed) job.kept.append(axis);
  job.to = to;
  return job;
}

// A block is a strip of the last kept axis, if that holds columns, times a batch from the one
// before.
struct Blocks {
  explicit Blocks(const Reduction& job)
      : outer_axes(job.kept.count - 1 - has_columns(job)),
        width(has_columns(job) ? job.width() : 1),
        columns(std::min(width, kBlockResults)),
        strips(divide_up(width, columns)),
        row_bytes(columns * item_size(job.how.from)),
        to_stride(has_columns(job) ? job.kept.inner().strides[kTo] : item_size(job.how.to)) {
    if (outer_axes < 0) {
      outer_axes = 0;
      return;
    }
    length = job.kept[outer_axes].length;
    step = {job.kept[outer_axes].strides[kFrom], job.kept[outer_axes].strides[kTo]};
    const int64_t most =
        std::min(kBlockResults / columns, kGrainBytes / (row_bytes * job.part_terms));
    batch = std::clamp<int64_t>(most, 1, length);
    batches = divide_up(length, batch);
  }

  int outer_axes;
  int64_t width, columns, strips, row_bytes, to_stride;
  int64_t length = 1, batch = 1, batches = 1;
  Offsets step{};
};

// A task's prefetching, which follows the order in which tasks read memory.
ReduceTask with_leads(const Reduction& job, const Blocks& blocks) {
  // What one core reads while a request is on its way to memory, with some to spare. Processors
  // with narrow vectors have too small an L1 cache for as much.
  const int64_t lead_bytes = has_wide_vectors() ? 16 << 10 : 8 << 10;
  ReduceTask task{};
  const int64_t member_bytes = blocks.row_bytes * job.part_terms;
  const int64_t next = blocks.strips > 1 ? blocks.row_bytes
                       : job.parts > 1   ? job.part_terms * job.term_stride
                                         : blocks.step.from;
  if (member_bytes <= lead_bytes) {
    task.lead = lead_bytes / member_bytes * next;
  } else if (takes_rows(job)) {
    task.lead = lead_bytes;
  } else {
    task.last_terms = round_up(lead_bytes / blocks.row_bytes, kReduceLoads);
    task.lead = task.last_terms * job.term_stride;
    task.last_lead = task.lead + next - job.part_terms * job.term_stride;
  }
  return task;
}

void reduce_then_transpose(const Reduction& job) {
  const int size = item_size(job.how.to);
  const int64_t bytes = job.kept.size * size;
  const Buffer large = bytes > kMaxKeptBytes ? allocate(bytes) : nullptr;
  char* const results = large ? large->as<char>() : thread_scratch(bytes, Scratch::second);
  reduce(in_reading_order(job, results));
  Axes moved = job.kept;
  moved.pack(kFrom, size), moved.sort_by(kTo);
  Conversion turn{moved.count, {}, {results, job.how.to}, {job.to, job.how.to}};
  for (int i = 0; i < moved.count; ++i) {
    turn.shape[i] = moved[i].length;
    turn.from.strides[i] = moved[i].strides[kFrom], turn.to.strides[i] = moved[i].strides[kTo];
  }
  convert(turn);
}

}  // namespace

void find_totals(const Reduction& job, const ReduceTask& task) {
  const auto kernel = takes_rows(job) ? kernels().reduce_rows : kernels().reduce_columns;
  kernel(job.how, gathers(job) ? gathered(job, task) : task);
}

Cut cut(const Reduction& job) {
  if (ends_in_repeats(job)) return cut(with_repeats_first(job));
  if (transposes_results(job)) return cut(in_reading_order(job, nullptr));
  const int vector_bytes = kernels().vector_bytes;
  if (takes_rows(job)) {
    if (is_search(job.how)) return {1, job.terms};
    return {1, kChain * kReduceLoads * vector_bytes / item_size(job.how.total)};
  }
  const int64_t lanes = vector_bytes / std::min<int>(item_size(job.how.total), sizeof(float));
  const int64_t abreast = lanes / std::gcd(lanes, job.width());
  const bool widens =
      job.width() < kMinRowVectors * lanes && job.terms >= kMinAbreastRows * abreast;
  if (is_search(job.how)) return {widens ? abreast : 1, job.terms};
  const int64_t row_bytes = std::min(job.width(), kBlockResults) * item_size(job.how.from);
  return {widens ? abreast : 1, std::min(kChain * kReduceLoads,
                                         (gathers(job) ? kGrainBytes : kMaxPartBytes) / row_bytes)};
}

void reduce(const Reduction& job) {
  if (ends_in_repeats(job)) return reduce(with_repeats_first(job));
  if (job.parts == 1 && transposes_results(job)) return reduce_then_transpose(job);
  const Blocks blocks(job);
  const int to_size = item_size(job.how.to);
  const int64_t count =
      position_count(job.kept, blocks.outer_axes) * blocks.batches * job.parts * blocks.strips;
  const int64_t block_bytes = blocks.batch * blocks.row_bytes * job.part_terms;
  // A search can share out its own terms, and gets the threads if that gives them more pieces.
  const bool searches = is_search(job.how);
  const int64_t grain =
      searches && count < block_bytes / kGrainBytes ? count : kGrainBytes / block_bytes;

  parallel_ranges(count, grain, [&](int64_t begin, int64_t end) {
    alignas(kLineBytes) char totals[kBlockBytes], results[kBlockBytes];
    ReduceTask task = with_leads(job, blocks);
    task.batch_stride = blocks.step.from, task.term_stride = job.term_stride, task.totals = totals;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t column = block % blocks.strips * blocks.columns;
      const int64_t part = block / blocks.strips % job.parts,
                    rest = block / blocks.strips / job.parts;
      const int64_t first = rest % blocks.batches * blocks.batch;
      const Offsets offsets = offsets_of(job.kept, blocks.outer_axes, rest / blocks.batches);
      task.from = job.from + offsets.from + first * blocks.step.from + column * job.width_stride() +
                  part * job.part_terms * job.term_stride;
      task.batch = std::min(blocks.batch, blocks.length - first);
      task.width = std::min(blocks.columns, blocks.width - column);
      task.terms = job.terms_in(part);
      searches ? search(job, task) : find_totals(job, task);

      const Grid to{job.to + offsets.to + first * blocks.step.to + column * blocks.to_stride +
                        part * job.part_stride,
                    blocks.step.to, blocks.to_stride};
      const int64_t bytes = task.width * to_size;
      const bool is_flat =
          to.column_stride == to_size && (task.batch == 1 || to.row_stride == bytes);
      kernels().finish_totals(job.how, totals, task.batch * task.width,
                              is_flat ? to.data : results);
      if (!is_flat) kernels().copy({results, bytes, to_size}, to, task.batch, task.width, to_size);
    }
  });
}

}  // namespace psm::cpu
