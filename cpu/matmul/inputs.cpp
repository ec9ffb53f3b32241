#include "cpu/matmul/inputs.h"

#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Up to this many rows read each element of b too seldom to repay packing it.
constexpr int64_t kMaxUnpackedRows = 16;
// A block of b up to this size stays in the L1 cache, so it needs no cutting into panels.
constexpr int64_t kMaxUncutBytes = 32 << 10;
// So many terms of a stay in the L1 cache however far apart they are, so they need no packing.
constexpr int64_t kCacheWays = 8;
// Rows of b that are dealt out to the panels at a time, so that they are read nearly in order.
constexpr int64_t kDealtRows = 8;
// Of short rows there are more, up to this size, to repay working out their places.
constexpr int64_t kDealtBytes = 16 << 10;
// Shorter rows of a batch are converted faster once their gaps are closed.
constexpr int64_t kMinConvertedRun = 16;

// Room for so many bytes, and for a kernel's last vector to reach past them.
int64_t room(int64_t bytes) { return round_up(bytes, kLineBytes) + kLineBytes; }

void prefetch_rows(Rows rows, Range some, int64_t first_byte, int64_t bytes) {
  for (int64_t row = some.begin; row < some.end(); ++row) {
    for (int64_t i = 0; i < bytes; i += kLineBytes) prefetch_line(rows[row] + first_byte + i);
  }
}

}  // namespace

Inputs::Inputs(const Contraction& job, const Blocking& blocking)
    : job_(job),
      blocking_(blocking),
      as_dots_(blocking.kernel == DenseKernel::dots),
      as_sweeps_(blocking.kernel == DenseKernel::sweeps || blocking.kernel == DenseKernel::strips),
      as_pairs_(blocking.kernel == DenseKernel::pairs),
      total_type_(item_size(job.dtype) < blocking.total_size ? PSM_FLOAT32 : job.dtype),
      a_(job, kA, job.rows, job.depth),
      b_(job, kB, as_dots_ ? job.columns : job.depth, as_dots_ ? job.depth : job.columns),
      a_bytes_(room(blocking.members * blocking.band * blocking.depth * blocking.total_size)),
      b_bytes_(
          room(blocking.members * blocking.depth * blocking.total_size *
               (blocking.members > 1 ? blocking.width : round_up(blocking.width, blocking.panel)))),
      raw_bytes_(std::max(a_bytes_, b_bytes_) / 2) {}

psm_dtype Inputs::type_for_kernel(Operand x) const {
  const psm_dtype own = job_.type_of(x);
  const psm_dtype widened = kind_of(own) == Kind::real ? PSM_FLOAT32 : PSM_INT32;
  const bool is_narrow = own != PSM_BOOL && item_size(own) < 4;
  return (x == kA ? as_dots_ : as_sweeps_) && is_narrow && widened == total_type_ ? own
                                                                                  : total_type_;
}

void Inputs::pack(Operand x, const Block& block, Stack to, char* scratch) const {
  const View& view = x == kA ? a_ : b_;
  if (is_ready(x)) return view.read(block, to);
  const int64_t rows = block.rows.size, columns = block.columns.size, members = block.members.size;
  const std::optional<Stack> own = view.in_place(block);
  const bool stays = own && (members == 1 || columns >= kMinConvertedRun ||
                             own->member_stride == rows * columns * item_size(job_.type_of(x)));
  Stack from = stays ? *own : view.packed(block, scratch + a_bytes_ + b_bytes_);
  if (rows == 1) from.first.stride = from.member_stride;
  if (as_pairs_) return kernels().pair_rows(from.first, to.first, rows, columns);
  const bool is_flat = from.member_stride == rows * from.first.stride;
  for (int member = 0; member < (is_flat ? 1 : members); ++member) {
    kernels().cast_numbers(job_.type_of(x), from[member], total_type_, to[member],
                           is_flat ? members * rows : rows, columns);
  }
}

void Inputs::load_a(Range members, Range rows, Range depth, char* scratch, DenseTask& task) const {
  const Block block{members, rows, depth};
  const bool lacks_partner = as_pairs_ && depth.size % 2;
  task.rows = rows.size, task.a_step = blocking_.total_size;
  const bool stays_cached =
      depth.size <= kCacheWays || depth.size * std::abs(a_.step()) <= kMaxUncutBytes;
  if (blocking_.kernel == DenseKernel::tiles && is_ready(kA) && stays_cached) {
    if (const auto own = a_.evenly_spaced(block)) {
      task.a = *own, task.a_step = a_.step();
      return;
    }
  }
  if (const auto own = is_ready(kA) && !lacks_partner ? a_.in_place(block) : std::nullopt) {
    task.a = *own;
    return;
  }
  const int64_t row_bytes = steps(depth.size) * blocking_.total_size;
  task.a = Stack::without_gaps(scratch, rows.size, row_bytes);
  if (lacks_partner) memset(scratch, 0, rows.size * row_bytes);
  pack(kA, block, task.a, scratch);
}

void Inputs::load_b(Range members, Range depth, Range columns, char* scratch,
                    DenseTask& task) const {
  const Block block{members, as_dots_ ? columns : depth, as_dots_ ? depth : columns};
  const int64_t rows = steps(block.rows.size),
                row_bytes = block.columns.size * blocking_.total_size;
  const int64_t panel_bytes = blocking_.panel * blocking_.total_size;
  task.members = members.size, task.depth = steps(depth.size), task.columns = columns.size;
  task.panel_stride = panel_bytes, task.last_panel = {};
  const bool in_panels = !as_dots_ && !as_sweeps_;

  char* const memory = scratch + a_bytes_;
  if (const auto own = is_ready(kB) ? b_.in_place(block) : std::nullopt) {
    const bool is_compact = rows * std::abs(own->first.stride) <= kMaxUncutBytes;
    if (!in_panels || is_compact || blocking_.height <= kMaxUnpackedRows) {
      task.b = *own;
      const int slack = !in_panels ? 0 : -row_bytes & (kernels().vector_bytes - 1);
      if (slack == 0 || b_.in_place(block, slack)) return;
      if (members.size == 1) {
        const int64_t rest = columns.size % blocking_.panel;
        task.last_panel = b_.packed({members, depth, {columns.end() - rest, rest}}, memory).first;
        return;
      }
    }
  }
  if (!in_panels || row_bytes <= panel_bytes || rows * row_bytes <= kMaxUncutBytes ||
      rows <= kDealtRows) {
    task.b = Stack::without_gaps(memory, rows, row_bytes);
    return pack(kB, block, task.b, scratch);
  }

  task.b = Stack::without_gaps(memory, rows, panel_bytes);
  task.panel_stride = rows * panel_bytes;
  const std::optional<Stack> source = b_.evenly_spaced(block);
  const int size = item_size(job_.type_of(kB));
  const int64_t step = b_.step();
  const int64_t dealt = round_up(divide_up(kDealtBytes, row_bytes), kDealtRows);
  in_steps(depth, job_.runs_along_depth(kB) ? depth.size : dealt, [&](Range terms) {
    Stack to = task.b;
    to.first.data += steps(terms.begin - depth.begin) * panel_bytes;
    in_steps(columns, blocking_.panel, [&](Range panel) {
      const int64_t first_byte = (panel.begin - columns.begin) * step;
      // The processor does not foresee the next rows, which are far apart.
      if (source && step == size) {
        prefetch_rows(source->first, {terms.end() - depth.begin, terms.size}, first_byte,
                      panel.size * size);
      }
      if (source && is_ready(kB)) {  // Working out so small a block's place would take longer.
        kernels().copy(
            {source->first[terms.begin - depth.begin] + first_byte, source->first.stride, step},
            {to.first.data, panel_bytes, size}, terms.size, panel.size, size);
      } else {
        pack(kB, {members, terms, panel}, to, scratch);
      }
      to.first.data += task.panel_stride;
    });
  });
}

}  // namespace psm::cpu
