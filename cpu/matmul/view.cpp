#include "cpu/matmul/view.h"

#include <array>

namespace psm::cpu {
namespace {

// A smaller rectangle is copied inline; this many elements repay a call of the vector kernel.
constexpr int kMinKernelArea = 48;

// A range of a group, cut into runs along its innermost axis.
class RunList {
 public:
  struct Run {
    int first, size;  // Within the range.
    int64_t offset;
  };

  RunList(const AxisGroup& group, Operand x, Range range) {
    const int inner = group.count - 1;
    int64_t index[PSM_MAX_AXES], offset = 0, rest = range.begin;
    for (int i = inner; i >= 0; --i) {
      index[i] = i > 0 ? rest % group.axes[i].length : rest;
      if (i > 0) rest /= group.axes[i].length;
      offset += index[i] * group.axes[i].strides[x];
    }
    for (int first = 0; first < range.size;) {
      const int size = std::min(group.inner().length - index[inner], range.size - first);
      runs_[count_++] = {first, size, offset};
      first += size;
      // As on an odometer: wind back each axis that is at its end, and step the one before.
      for (int i = inner; i > 0; --i) {
        offset += group.axes[i - 1].strides[x] - index[i] * group.axes[i].strides[x];
        index[i] = 0;
        if (++index[i - 1] < group.axes[i - 1].length) break;
      }
    }
  }

  const Run* begin() const { return runs_; }
  const Run* end() const { return runs_ + count_; }

 private:
  int count_ = 0;
  Run runs_[kMaxBlockSide / 2 + 1];
};

template <int Size>
void copy_rectangle(Grid from, Grid to, int rows, int columns) {
  if (rows * columns >= kMinKernelArea) return kernels().copy(from, to, rows, columns, Size);
  for (int row = 0; row < rows; ++row, from.data += from.row_stride, to.data += to.row_stride) {
    for (int i = 0; i < columns; ++i) {
      memcpy(to.data + i * to.column_stride, from.data + i * from.column_stride, Size);
    }
  }
}

// Members, rows and columns, with strides in bytes.
struct Box {
  char* data;
  int64_t strides[3];

  // The rectangle at position `i` of `axis`.
  Grid slice(int axis, int i) const {
    return {data + i * strides[axis], strides[axis == 0], strides[axis == 2 ? 1 : 2]};
  }
};

// Goes member by member, unless they are many and small, or lie closer than their own elements do.
template <int Size>
void copy_box(const Box& from, const Box& to, std::array<int, 3> sizes) {
  if (from.strides[1] == sizes[2] * from.strides[2] && to.strides[1] == sizes[2] * to.strides[2]) {
    sizes = {sizes[0], 1, sizes[1] * sizes[2]};
  }
  const int shorter = sizes[2] < sizes[1] ? 2 : 1;
  const bool are_closest = from.strides[0] == Size || to.strides[0] == Size;
  const bool are_small = sizes[shorter] == 1 || sizes[1] * sizes[2] < kMinKernelArea;
  const int axis = sizes[0] > sizes[shorter] && (are_small || are_closest) ? shorter : 0;
  for (int i = 0; i < sizes[axis]; ++i) {
    copy_rectangle<Size>(from.slice(axis, i), to.slice(axis, i), sizes[axis == 0],
                         sizes[axis == 2 ? 1 : 2]);
  }
}

}  // namespace

View::View(const Contraction& job, Operand x, const AxisGroup& rows, const AxisGroup& columns)
    : operand_(x),
      item_size_(item_size(job.type_of(x))),
      data_(static_cast<char*>(job.data[x])),
      batch_(job.batch.only(x)),
      rows_(rows.only(x)),
      columns_(columns.only(x)) {
  for (const AxisGroup* group : {&batch_, &rows_, &columns_}) {
    for (const Axis& axis : *group)
      last_ += std::max<int64_t>(axis.strides[x], 0) * (axis.length - 1);
  }
}

std::optional<Stack> View::evenly_spaced(const Block& block, int slack) const {
  int64_t first = 0, reach = 0;
  for (const auto& [group, range] :
       {std::pair{&batch_, block.members}, {&rows_, block.rows}, {&columns_, block.columns}}) {
    const Axis& inner = group->inner();
    int64_t rest = range.begin;
    if (group->count > 1 && rest % inner.length + range.size > inner.length) return {};
    for (const Axis* axis = &inner; axis != group->begin(); rest /= axis--->length) {
      first += rest % axis->length * axis->strides[operand_];
    }
    first += rest * group->axes[0].strides[operand_];
    reach += std::max<int64_t>(inner.strides[operand_], 0) * (range.size - 1);
  }
  if ((last_ - first - reach) * item_size_ < slack) return {};
  return Stack{{data_ + first * item_size_, rows_.inner().strides[operand_] * item_size_},
               batch_.inner().strides[operand_] * item_size_};
}

Stack View::packed(const Block& block, char* memory) const {
  const Stack stack = Stack::without_gaps(memory, block.rows.size, block.columns.size * item_size_);
  read(block, stack);
  return stack;
}

void View::move(const Block& block, Stack stack, bool reading) const {
  const RunList members(batch_, operand_, block.members), rows(rows_, operand_, block.rows),
      columns(columns_, operand_, block.columns);
  dispatch_size(item_size_, [&]<int Size>(std::integral_constant<int, Size>) {
    const auto step = [&](const AxisGroup& group) {
      return group.inner().strides[operand_] * Size;
    };
    for (const auto& run : members) {
      for (const auto& down : rows) {
        for (const auto& across : columns) {
          const Box own{data_ + (run.offset + down.offset + across.offset) * Size,
                        {step(batch_), step(rows_), step(columns_)}};
          const Box theirs{stack[run.first][down.first] + across.first * Size,
                           {stack.member_stride, stack.first.stride, Size}};
          copy_box<Size>(reading ? own : theirs, reading ? theirs : own,
                         {run.size, down.size, across.size});
        }
      }
    }
  });
}

}  // namespace psm::cpu
