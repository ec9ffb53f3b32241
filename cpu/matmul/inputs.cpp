#include "cpu/matmul/inputs.h"

#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Up to this many rows read each element of b too seldom to repay packing it.
constexpr int64_t kMaxUnpackedRows = 16;
// A block of b up to this size stays in the L1 cache, so it needs no cutting into panels.
constexpr int64_t kMaxUncutBytes = 32 << 10;
// Rows of b that are dealt out to the panels at a time, so that they are read nearly in order.
constexpr int64_t kDealtRows = 8;

// Room for so many bytes, and for a kernel's last vector to reach past them.
int64_t room(int64_t bytes) { return round_up(bytes, kLineBytes) + kLineBytes; }

}  // namespace

Inputs::Inputs(const Contraction& job, const Blocking& blocking)
    : job_(job),
      blocking_(blocking),
      a_(job, kA, job.rows, job.depth),
      b_(job, kB, blocking.as_dots ? job.columns : job.depth,
         blocking.as_dots ? job.depth : job.columns),
      widens_(item_size(job.dtype) < blocking.total_size),
      a_bytes_(room(blocking.members * blocking.band * blocking.depth * blocking.total_size)),
      b_bytes_(
          room(blocking.members * blocking.depth * blocking.lanes * blocking.total_size *
               (blocking.members > 1 ? blocking.width : round_up(blocking.width, blocking.panel)))),
      raw_bytes_(std::max(a_bytes_, b_bytes_) / 2) {}

// A complex element of b becomes the 2 x 2 real matrix that multiplies (real, imaginary) of a,
// transposed for dot products. Conjugating either only changes its signs.
void Inputs::pack(const View& view, const Block& block, bool spreads, Stack to,
                  char* scratch) const {
  if (!spreads) return view.read(block, to);
  const std::optional<Stack> own = view.in_place(block);
  const Stack from = own ? *own : view.packed(block, scratch + a_bytes_ + b_bytes_);
  const int8_t of_a = job_.conjugate[kA] ? -1 : 1, of_b = job_.conjugate[kB] ? -1 : 1;
  SpreadTask task{{},
                  {},
                  int(block.rows.size),
                  int(block.columns.size),
                  {{1, of_b}, {int8_t(-of_a * of_b), of_a}}};
  if (blocking_.as_dots) std::swap(task.signs[0][1], task.signs[1][0]);
  const bool is_flat = from.member_stride == task.rows * from.first.stride;
  if (is_flat) task.rows *= block.members.size;
  for (int member = 0; member < (is_flat ? 1 : block.members.size); ++member) {
    task.from = from[member], task.to = to[member];
    kernels().spread(job_.dtype, task);
  }
}

void Inputs::load_a(Range members, Range rows, Range depth, char* scratch, DenseTask& task) const {
  const Block block{members, rows, depth};
  task.rows = rows.size;
  if (const auto own = a_.in_place(block); own && !widens_) {
    task.a = *own;
  } else {
    task.a = Stack::without_gaps(scratch, rows.size, depth.size * blocking_.total_size);
    pack(a_, block, widens_, task.a, scratch);
  }
}

void Inputs::load_b(Range members, Range depth, Range columns, char* scratch,
                    DenseTask& task) const {
  const int lanes = blocking_.lanes;
  const bool as_dots = blocking_.as_dots, spreads = widens_ || lanes > 1;
  const Block block{members, as_dots ? columns : depth, as_dots ? depth : columns};
  const int64_t row_bytes = block.columns.size * blocking_.total_size;
  const int64_t rows = block.rows.size * lanes,
                panel_bytes = blocking_.panel * blocking_.total_size;
  task.members = members.size, task.depth = depth.size * lanes, task.columns = columns.size * lanes;
  task.as_dots = as_dots, task.panel_stride = panel_bytes;

  const int slack = as_dots ? 0 : -row_bytes & (kernels().vector_bytes - 1);
  if (const auto own = spreads ? std::nullopt : b_.in_place(block, slack)) {
    const bool is_compact = rows * std::abs(own->first.stride) <= kMaxUncutBytes;
    if (as_dots || is_compact || blocking_.height <= kMaxUnpackedRows) return void(task.b = *own);
  }
  char* const memory = scratch + a_bytes_;
  if (as_dots || row_bytes <= panel_bytes || rows * row_bytes <= kMaxUncutBytes) {
    task.b = Stack::without_gaps(memory, rows, row_bytes);
    return pack(b_, block, spreads, task.b, scratch);
  }

  task.b = Stack::without_gaps(memory, rows, panel_bytes);
  task.panel_stride = rows * panel_bytes;
  in_steps(depth, job_.runs_along_depth(kB) ? depth.size : kDealtRows, [&](Range terms) {
    Stack to = task.b;
    to.first.data += (terms.begin - depth.begin) * lanes * panel_bytes;
    in_steps(columns, blocking_.panel, [&](Range panel) {
      pack(b_, {members, terms, panel}, spreads, to, scratch);
      to.first.data += task.panel_stride;
    });
  });
}

}  // namespace psm::cpu
