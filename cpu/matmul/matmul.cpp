// A dense product. Each piece is a rectangle of the result, or several small members, over one
// part of the depth. It packs what it needs for itself, so threads share nothing and never wait.
#include "cpu/host.h"
#include "cpu/matmul/inputs.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

class Schedule {
 public:
  Schedule(const Contraction& job, const Blocking& blocking)
      : job_(job),
        blocking_(blocking),
        inputs_(job, blocking),
        out_(job, kOut, job.rows, job.columns),
        scaling_{
            .dtype = job.dtype, .n = 1, .reduce = PSM_SUM, .alpha = job.alpha, .beta = job.beta},
        is_plain_(equals(job.alpha, 1) && equals(job.beta, 0) &&
                  item_size(job.dtype) == blocking.total_size),
        across_(divide_up(job.columns.size, blocking.width)),
        down_(divide_up(job.rows.size, blocking.height)),
        blocks_(divide_up(job.batch.size, blocking.members) * down_ * across_),
        parts_(std::max<int64_t>(divide_up(job.depth.size, blocking.part_depth), 1)),
        band_bytes_(bytes_of(blocking.band)),
        block_bytes_(bytes_of(blocking.height)) {}

  void run() const {
    multiply_all();
    if (blocking_.mirrors) mirror();
  }

 private:
  void multiply_all() const {
    if (parts_ == 1) {
      return parallel_ranges(blocks_, blocking_.is_shared ? 1 : blocks_,
                             [&](int64_t begin, int64_t end) {
                               for (int64_t i = begin; i < end; ++i)
                                 multiply(block_at(i), 0, nullptr);
                             });
    }
    const Buffer partials = allocate(parts_ * blocks_ * block_bytes_);
    const auto partial = [&](int64_t piece) { return partials->as<char>() + piece * block_bytes_; };
    parallel_for(parts_ * blocks_, [&](int64_t piece) {
      multiply(block_at(piece % blocks_), piece / blocks_, partial(piece));
    });
    parallel_for(blocks_, [&](int64_t i) {
      const Block block = block_at(i);
      for (int64_t part = 1; part < parts_; ++part) {
        kernels().join(scaling_, partial(i), partial(part * blocks_ + i), size_of(block));
      }
      finish(block, partial(i), thread_scratch(block_bytes_));
    });
  }

  // Copies the squares below the diagonal to their places above it.
  void mirror() const {
    const View transposed(job_, kOut, job_.columns, job_.rows);
    const int64_t side = job_.rows.size, bands = divide_up(side, kMirrorSide);
    parallel_for(job_.batch.size * bands, [&](int64_t i) {
      const int64_t left = i % bands * kMirrorSide, top = left + kMirrorSide;
      char* const scratch = thread_scratch(kMirrorSide * kMirrorSide * item_size(job_.dtype));
      in_steps({top, side - top}, kMirrorSide, [&](Range rows) {
        const Block square{{i / bands, 1}, rows, {left, kMirrorSide}};
        transposed.write(square, out_.packed(square, scratch));
      });
    });
  }

  // How many of a block's columns are computed in rows that end at `bottom`.
  int64_t columns_wanted(const Block& block, int64_t bottom) const {
    if (!blocking_.mirrors) return block.columns.size;
    return std::min(block.columns.size, round_up(bottom, kMirrorSide) - block.columns.begin);
  }

  static int64_t size_of(const Block& block) {
    return block.members.size * block.rows.size * block.columns.size;
  }

  int64_t bytes_of(int64_t rows) const {
    return round_up(blocking_.members * rows * blocking_.width * blocking_.total_size, kLineBytes);
  }

  Block block_at(int64_t i) const {
    const auto range = [](int64_t index, int64_t step, const AxisGroup& group) {
      return Range{index * step, std::min(step, group.size - index * step)};
    };
    return {range(i / across_ / down_, blocking_.members, job_.batch),
            range(i / across_ % down_, blocking_.height, job_.rows),
            range(i % across_, blocking_.width, job_.columns)};
  }

  // Sums go to `partial` if it is given; else straight to `out` if they can, or through scratch.
  void multiply(const Block& block, int64_t part, char* partial) const {
    if (columns_wanted(block, block.rows.end()) <= 0) return;
    const int64_t begin = part * blocking_.part_depth;
    const Range terms{begin, std::min(blocking_.part_depth, job_.depth.size - begin)};
    const bool is_deep = terms.size > blocking_.first_depth;
    char* const old = thread_scratch(band_bytes_ + (is_deep ? block_bytes_ : band_bytes_) +
                                     inputs_.scratch_bytes());
    char* const totals = old + band_bytes_;
    char* const packing = totals + (is_deep ? block_bytes_ : band_bytes_);
    // Threads that keep updating `out` would fight over the cache lines at their borders.
    const auto own = is_plain_ && !partial && !(blocking_.streams_b && is_deep)
                         ? out_.in_place(block)
                         : std::nullopt;
    const Stack sums = own ? *own
                           : Stack::without_gaps(partial ? partial : totals, block.rows.size,
                                                 block.columns.size * blocking_.total_size);
    const bool finishes = !own && !partial;

    DenseTask task;
    task.conjugate_a = job_.conjugate[kA], task.conjugate_b = job_.conjugate[kB];
    bool are_all_true = false;
    for (Range depth{begin, 0}; depth.end() < terms.end() && (finishes || !are_all_true);) {
      // More terms change no bool that is true; the last block is there to finish them.
      depth.begin = are_all_true ? std::max(depth.end(), terms.end() - 1) : depth.end();
      depth.size = std::min(blocking_.depth_after(depth.size), terms.end() - depth.begin);
      are_all_true = job_.dtype == PSM_BOOL;
      inputs_.load_b(block.members, depth, block.columns, packing, task);
      task.adds = depth.begin > terms.begin;
      in_steps(block.rows, blocking_.band, [&](Range rows) {
        task.columns = columns_wanted(block, rows.end());
        if (task.columns <= 0) return;
        inputs_.load_a(block.members, rows, depth, packing, task);
        task.to = sums;
        // Sums that are finished at once all use the same scratch.
        if (is_deep || !finishes) task.to.first.data = sums.first[rows.begin - block.rows.begin];
        are_all_true &= run_kernel(task);
        if (finishes && depth.end() == terms.end()) {
          finish({block.members, rows, block.columns}, task.to.first.data, old);
        }
      });
    }
    if (terms.size > 0) return;
    in_steps(block.rows, blocking_.band, [&](Range rows) {
      memset(totals, 0, band_bytes_);
      finish({block.members, rows, block.columns}, totals, old);
    });
  }

  // Returns whether the sums are bools, and all true.
  bool run_kernel(const DenseTask& task) const {
    using enum DenseKernel;
    const DenseKernel kernel = blocking_.kernel;
    if (job_.dtype == PSM_BOOL) {
      return (kernel == dots ? kernels().multiply_bool_dots : kernels().multiply_bool_panels)(task);
    }
    if (kernel == tiles) kernels().multiply_dense(job_.dtype, task);
    if (kernel == sweeps) kernels().multiply_sweeps(inputs_.type_for_kernel(kB), task);
    if (kernel == strips) kernels().multiply_strips(inputs_.type_for_kernel(kB), task);
    if (kernel == dots) kernels().multiply_dots(inputs_.type_for_kernel(kA), task);
    if (kernel == pairs) kernels().multiply_pairs(task);
    return false;
  }

  // Scales and rounds contiguous sums in place, and writes them. `old` is room for as many.
  void finish(const Block& block, char* totals, char* old) const {
    if (!equals(job_.beta, 0)) out_.packed(block, old);
    if (!is_plain_) kernels().finish(scaling_, size_of(block), {}, totals, old);
    const int64_t row_bytes = block.columns.size * item_size(job_.dtype);
    out_.write(block, Stack::without_gaps(totals, block.rows.size, row_bytes));
  }

  const Contraction& job_;
  const Blocking& blocking_;
  const Inputs inputs_;
  const View out_;
  const Product scaling_;  // Sums as the kernels for totals take them: rows of one element.
  const bool is_plain_;
  const int64_t across_, down_, blocks_, parts_, band_bytes_, block_bytes_;
};

}  // namespace

void matmul(const Contraction& given) {
  Contraction job = given;
  regroup_repeats(job);
  if (should_transpose(job)) job.transpose();
  const Blocking blocking(job, thread_count());
  Schedule(job, blocking).run();
}

}  // namespace psm::cpu
