// The schedule for contiguous columns of `b`: threads take windows, and multiply each by one
// column after another. That spares a column-major `b` its transposition.
#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/spmm/stripes.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// Windows that a column passes through at once. They stay in the L2 cache for the next, and its
// reads and writes are long enough to be foreseen.
constexpr int64_t kRunWindows = 16;

class StripeProduct {
 public:
  StripeProduct(const Stripes& stripes, const Memory& packed, const SparseOperand& a,
                const Product& job)
      : stripes_(stripes), packed_(packed), a_(a), job_(job), size_(total_size(job.dtype)) {}

  void run() const {
    const int64_t windows = std::ssize(stripes_.windows);
    const int64_t entries_a_unit = stripes_.offsets ? 2 : kStripeRows / 2;
    const int64_t work = work_of(a_.structure, 1, job_.dtype) / entries_a_unit * job_.n;
    const int64_t least = kMinPieceWork * windows / work;
    const int64_t grain = std::clamp(windows / kFewPieces, least,
                                     kLargePieceWork / kMinPieceWork * least + kRunWindows);
    const Output output(a_.structure.rows, job_);
    parallel_ranges(windows, grain, [&](int64_t begin, int64_t end) {
      output.plain() && job_.out.row_stride == 1 ? in_place(output, begin, end)
                                                 : through_scratch(output, begin, end);
    });
  }

 private:
  int rows_in(int64_t window) const {
    return std::min<int64_t>(a_.structure.rows - window * kMaxTaskRows, kMaxTaskRows);
  }

  void in_place(const Output& output, int64_t begin, int64_t end) const {
    for (int64_t first = begin; first < end; first += kRunWindows) {
      for (int64_t column = 0; column < job_.n; ++column) {
        for (int64_t i = first; i < std::min(first + kRunWindows, end); ++i) {
          multiply(i, column,
                   output.rows(i * kMaxTaskRows).data + column * job_.out.column_stride * size_);
        }
      }
    }
  }

  void through_scratch(const Output& output, int64_t begin, int64_t end) const {
    constexpr int64_t kColumnBytes = kMaxTaskRows * sizeof(Complex<double>);
    static_assert(kFewColumns * kColumnBytes <= Output::kBlockBytes);
    char* const block = thread_scratch(Output::kScratchBytes + kFewColumns * kColumnBytes);
    char* const columns = block + Output::kScratchBytes;
    for (int64_t i = begin, row = i * kMaxTaskRows; i < end; ++i, row += kMaxTaskRows) {
      for (int64_t c = 0; c < job_.n; ++c) multiply(i, c, columns + c * kColumnBytes);
      const Rows to = output.direct() ? output.rows(row) : Rows{block, job_.n * size_};
      kernels().copy({columns, size_, kColumnBytes}, {to.data, to.stride, size_}, rows_in(i),
                     job_.n, size_);
      if (!output.direct()) output.write(row, rows_in(i), a_.structure.major + row, block);
    }
  }

  // Leaves the totals of one window and one column, contiguous.
  void multiply(int64_t i, int64_t column, char* to) const {
    const Stripes::Window& window = stripes_.windows[i];
    const uint8_t* const order = stripes_.order_of(i);
    const int rows = rows_in(i), whole = rows / kStripeRows;
    void* const b = job_.b.from_column(column, job_.dtype).data;
    kernels().multiply_stripes(
        job_.dtype,
        {.stripes = whole,
         .starts = stripes_.starts.data() + i * kWindowStripes,
         .steps = stripes_.steps.data(),
         .offsets = stripes_.offsets ? stripes_.offsets->as<char>() + window.first_offset : nullptr,
         .wide_offsets = window.is_wide,
         .order = window.is_sorted ? order : nullptr,
         .values = packed_.data,
         .b = b,
         .to = to});
    if (!window.left && rows % kStripeRows == 0) return;

    uint8_t others[kMaxTaskRows];
    int count = 0;
    for (int stripe = 0; stripe * kStripeRows < rows; ++stripe) {
      if (stripe < whole && !(window.left >> stripe & 1)) continue;
      std::copy_n(order + stripe * kStripeRows, kStripeRows, others + count);
      count += std::min(kStripeRows, rows - stripe * kStripeRows);
    }
    const Product single = columns_of(job_, column, column + 1);
    const DenseRows rows_of_b({{b, 1, 1}, a_.structure.columns, 1, job_.dtype}, a_.structure, 0);
    RowsTask task =
        Sheet{a_, single, rows_of_b, 1}.task(count, a_.structure.major + i * kMaxTaskRows);
    task.order = others;
    task.to = {to, size_};
    kernels().multiply_rows(single, task);
  }

  const Stripes& stripes_;
  const Memory& packed_;
  const SparseOperand& a_;
  const Product& job_;
  const int size_;
};

}  // namespace

void multiply_by_stripes(const Stripes& stripes, const SparseOperand& a, const Product& job) {
  const Buffer& packed = a.late->striped.get([&] { return pack_stripes(stripes, a, job.dtype); });
  StripeProduct(stripes, *packed, a, job).run();
}

}  // namespace psm::cpu
