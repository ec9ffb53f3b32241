#include "cpu/spmm/diagonals.h"

#include <bit>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/tiling.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// With fewer entries, a diagonal takes more bytes than they do in CSR.
constexpr int64_t kMinEntriesPerDiagonal = kStripeRows / 2 + 1;
// The most entries in the rows of a task that is not cut short, which would split a stripe.
constexpr int64_t kMaxDiagonals = kLongRow / kMaxTaskRows;
constexpr int64_t kSamples = 16;

// Calls visit(diagonal) for each of a stripe's, merging its rows as they are stored. Returns false,
// perhaps after some, if they are too many or one leaves the matrix.
template <class Visit>
bool merge_rows(const Structure& a, int64_t stripe, const Visit& visit) {
  const Csr csr(a);
  const int64_t* const offsets = csr.offsets + stripe * kStripeRows;
  int64_t next[kStripeRows];
  std::copy_n(offsets, kStripeRows, next);
  int64_t left =
      std::min((offsets[kStripeRows] - offsets[0]) / kMinEntriesPerDiagonal, kMaxDiagonals);
  for (;; --left) {
    int32_t heads[kStripeRows];
    for (int row = 0; row < kStripeRows; ++row) {
      heads[row] = next[row] < offsets[row + 1] ? csr.columns[next[row]] - row : INT32_MAX;
    }
    Diagonal diagonal{*std::min_element(heads, heads + kStripeRows), 0};
    if (diagonal.column == INT32_MAX) return true;
    if (left == 0 || diagonal.column < 0 || diagonal.column > a.columns - kStripeRows) return false;
    for (int row = 0; row < kStripeRows; ++row) {
      diagonal.rows |= (heads[row] == diagonal.column) << row;
      next[row] += heads[row] == diagonal.column;
    }
    visit(diagonal);
  }
}

bool is_promising(const Structure& a, int64_t stripes) {
  int64_t good = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t row = line_of(a, sample_position(i, a.nnz));
    good += merge_rows(a, std::min(row / kStripeRows, stripes - 1), [](Diagonal) {});
  }
  if (2 * good < kSamples) return false;
  for (int64_t row = 0; row < a.rows; row += kMaxTaskRows) {
    if (a.major[std::min(row + kMaxTaskRows, a.rows)] - a.major[row] > kLongRow) return false;
  }
  return true;
}

}  // namespace

Diagonals find_diagonals(const Structure& a) {
  const int64_t stripes = a.rows / kStripeRows;
  if (stripes < kSamples || a.nnz < a.rows / 2 || !is_promising(a, stripes)) return {};
  Diagonals result{std::vector<int64_t>(stripes + 1), {}};
  std::vector<std::vector<Diagonal>> found(std::min(divide_up(a.nnz, kGrainBytes / 4), stripes));
  parallel_for(found.size(), [&](int64_t piece) {
    std::vector<Diagonal> own;
    for (int64_t stripe = share(stripes, found.size(), piece),
                 end = share(stripes, found.size(), piece + 1);
         stripe < end; ++stripe) {
      const size_t before = own.size();
      if (!merge_rows(a, stripe, [&](Diagonal d) { own.push_back(d); })) own.resize(before);
      result.starts[stripe + 1] = own.size() - before;
    }
    found[piece] = std::move(own);
  });
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.all.reserve(result.starts.back());
  for (const auto& own : found) result.all.insert(result.all.end(), own.begin(), own.end());
  return result;
}

Buffer pack_diagonals(const Diagonals& diagonals, const SparseOperand& a, psm_dtype dtype) {
  const int64_t stripes = std::ssize(diagonals.starts) - 1;
  Buffer packed = allocate(std::ssize(diagonals.all) * kStripeRows * item_size(dtype));
  dispatch_size(item_size(dtype), [&](auto size) {
    parallel_ranges(
        stripes, kGrainBytes / 4 * stripes / a.structure.nnz, [&](int64_t stripe, int64_t end) {
          for (; stripe < end; ++stripe) {
            const int64_t first = diagonals.starts[stripe], last = diagonals.starts[stripe + 1];
            char* const to = packed->as<char>();
            memset(to + first * kStripeRows * size, 0, (last - first) * kStripeRows * size);
            for (int row = 0; row < kStripeRows; ++row) {
              const char* from = static_cast<const char*>(a.values) +
                                 a.structure.major[stripe * kStripeRows + row] * size;
              for (int64_t i = first; i < last; ++i) {
                if (!(diagonals.all[i].rows >> row & 1)) continue;
                memcpy(to + (i * kStripeRows + row) * size, from, size);
                from += size;
              }
            }
          }
        });
  });
  return packed;
}

void multiply_diagonals(const Diagonals& diagonals, const Memory& packed, const Product& job,
                        int64_t first, RowsTask task) {
  const int64_t* const starts = &diagonals.starts[first / kStripeRows];
  const int stripes = task.rows / kStripeRows;
  kernels().multiply_stripes(
      job.dtype, {stripes, starts, diagonals.all.data(), packed.data, task.b.data, task.to.data});

  uint8_t others[kMaxTaskRows];
  int count = 0;
  for (int row = 0; row < task.rows; row += kStripeRows) {
    const int stripe = row / kStripeRows;
    if (stripe < stripes && starts[stripe] < starts[stripe + 1]) continue;
    std::copy_n(&kInOrder[row], kStripeRows, others + count);
    count += std::min(kStripeRows, task.rows - row);
  }
  task.rows = count;
  task.order = others;
  if (count > 0) kernels().multiply_rows(job, task);
}

}  // namespace psm::cpu
