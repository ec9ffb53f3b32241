// Finds the stripes of a banded matrix or a stencil, whose steps are diagonals.
#include "cpu/pool.h"
#include "cpu/spmm/stripes.h"
#include "cpu/spmm/tiling.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// With fewer entries, a diagonal takes more bytes than they do in CSR.
constexpr int64_t kMinEntriesPerDiagonal = kStripeRows / 2 + 1;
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
      std::min<int64_t>((offsets[kStripeRows] - offsets[0]) / kMinEntriesPerDiagonal, kMaxChain);
  for (;; --left) {
    int32_t heads[kStripeRows];
    for (int row = 0; row < kStripeRows; ++row) {
      heads[row] = next[row] < offsets[row + 1] ? csr.columns[next[row]] - row : INT32_MAX;
    }
    Step diagonal{*std::min_element(heads, heads + kStripeRows), 0};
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
    good += merge_rows(a, std::min(row / kStripeRows, stripes - 1), [](Step) {});
  }
  return 2 * good >= kSamples;
}

}  // namespace

Stripes find_diagonals(const Structure& a) {
  const int64_t stripes = a.rows / kStripeRows;
  // Empty stripes would be left to the row kernel.
  if (a.nnz < a.rows / 2 || !may_have_stripes(a) || !is_promising(a, stripes)) return {};
  Stripes result;
  result.starts.resize(stripes + 1);
  std::vector<std::vector<Step>> found(std::min(divide_up(a.nnz, kGrainBytes / 4), stripes));
  parallel_for(found.size(), [&](int64_t piece) {
    std::vector<Step> own;
    for (int64_t stripe = share(stripes, found.size(), piece),
                 end = share(stripes, found.size(), piece + 1);
         stripe < end; ++stripe) {
      const size_t before = own.size();
      if (!merge_rows(a, stripe, [&](Step d) { own.push_back(d); })) own.resize(before);
      result.starts[stripe + 1] = own.size() - before;
    }
    found[piece] = std::move(own);
  });
  result.windows.resize(divide_up(a.rows, kMaxTaskRows));
  for (int64_t i = 0; i < stripes; ++i)
    result.windows[i / kWindowStripes].left |= (result.starts[i + 1] == 0) << i % kWindowStripes;
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  result.steps.reserve(result.starts.back());
  for (const auto& own : found) result.steps.insert(result.steps.end(), own.begin(), own.end());
  return result;
}

}  // namespace psm::cpu
