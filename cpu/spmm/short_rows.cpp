// Lines up short, scattered rows as stripes that gather. A loop for each row would cost more than
// its entries.
#include <utility>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/stripes.h"
#include "cpu/spmm/tiling.h"

namespace psm::cpu {
namespace {

// Longer rows repay their own loops, and a second copy of them would only take memory.
constexpr int64_t kMaxMeanLength = 32;
// The row kernel reads what is left to it out of order, so there must be slots for most entries.
constexpr double kMinSlotsPerEntry = 0.6;
// Sorting costs a window a second store for each row, which is about what this many slots do.
constexpr int64_t kSortingSlots = kMaxTaskRows;

// The whole stripes of one window.
class WindowRows {
 public:
  WindowRows(const Structure& a, int64_t window)
      : stripes(std::min<int64_t>((a.rows - window * kMaxTaskRows) / kStripeRows, kWindowStripes)),
        offsets_(Csr(a).offsets + window * kMaxTaskRows),
        columns_(Csr(a).columns) {}

  const int stripes;

  int length(int row) const { return static_cast<int>(offsets_[row + 1] - offsets_[row]); }
  const int32_t* columns(int row) const { return columns_ + offsets_[row]; }

  // Sets the steps of each stripe, and returns their sum. The row kernel gets a stripe that would
  // be more than half padding, or too long a chain.
  int64_t count_steps(const uint8_t* order, int64_t* steps, uint16_t& left) const {
    int64_t total = 0;
    left = 0;
    for (int stripe = 0; stripe < stripes; ++stripe, order += kStripeRows) {
      int longest = 0, entries = 0;
      for (int lane = 0; lane < kStripeRows; ++lane) {
        longest = std::max(longest, length(order[lane]));
        entries += length(order[lane]);
      }
      const bool pays = longest <= kMaxChain && (longest - 1) * kStripeRows <= 2 * entries;
      left |= !pays << stripe;
      total += steps[stripe] = pays ? longest : 0;
    }
    return total;
  }

  Bounds column_bounds() const {
    return kernels().bounds({columns_, false}, offsets_[0], offsets_[stripes * kStripeRows]);
  }
  int64_t entries() const { return offsets_[stripes * kStripeRows] - offsets_[0]; }

 private:
  const int64_t* offsets_;
  const int32_t* columns_;
};

// Chooses the window's order and its steps, and leaves the bytes of its offsets as first_offset.
void measure(const WindowRows& rows, Stripes::Window& window, uint8_t* order, int64_t* steps) {
  int64_t total = rows.count_steps(kInOrder.data(), steps, window.left);
  window.is_sorted = window.left || total * kStripeRows > rows.entries() + kSortingSlots;
  if (window.is_sorted) {
    std::copy(kInOrder.begin(), kInOrder.end(), order);
    constexpr int kLongest = 4 * kMaxMeanLength;
    sort_rows(rows.stripes * kStripeRows, kLongest, order,
              [&](int row) { return std::min(rows.length(row), kLongest); });
    total = rows.count_steps(order, steps, window.left);
  }
  const Bounds bounds = rows.column_bounds();
  window.is_wide = bounds.high - bounds.low > UINT16_MAX + 1;
  window.first_offset = total * kStripeRows * (window.is_wide ? 4 : 2);
}

template <class Offset>
void fill(const WindowRows& rows, const uint8_t* order, const int64_t* starts, Step* steps,
          Offset* offsets) {
  const int32_t base = static_cast<int32_t>(rows.column_bounds().low);
  for (int stripe = 0; stripe < rows.stripes; ++stripe, order += kStripeRows) {
    const int64_t count = starts[stripe + 1] - starts[stripe];
    if (count == 0) continue;
    Step* const own = steps + starts[stripe];
    std::fill_n(own, count, Step{base, 0});
    std::fill_n(offsets, count * kStripeRows, 0);
    for (int lane = 0; lane < kStripeRows; ++lane) {
      const int32_t* const columns = rows.columns(order[lane]);
      const int length = rows.length(order[lane]);
      for (int i = 0; i < length; ++i) offsets[i * kStripeRows + lane] = columns[i] - base;
      if (length > 0) own[length - 1].rows |= 1 << lane;
    }
    for (int64_t i = count - 1; i > 0; --i) own[i - 1].rows |= own[i].rows;
    offsets += count * kStripeRows;
  }
}

}  // namespace

Stripes line_up_short_rows(const Structure& a) {
  if (a.nnz > kMaxMeanLength * a.rows || !may_have_stripes(a)) return {};
  const int64_t windows = divide_up(a.rows, kMaxTaskRows);
  Stripes result{.windows = std::vector<Stripes::Window>(windows),
                 .starts = std::vector<int64_t>(a.rows / kStripeRows + 1),
                 .steps = {},
                 .offsets = nullptr,
                 .order = allocate(windows * kMaxTaskRows)};
  const auto for_each_window = [&](const auto& body) {
    parallel_ranges(windows, kGrainBytes / 8 * windows / a.nnz, [&](int64_t i, int64_t end) {
      for (; i < end; ++i)
        body(i, WindowRows(a, i), result.windows[i], result.starts.data() + i * kWindowStripes);
    });
  };

  for_each_window([&](int64_t i, const WindowRows& rows, auto& window, int64_t* starts) {
    measure(rows, window, result.order->as<uint8_t>() + i * kMaxTaskRows, starts + 1);
  });
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  if (result.starts.back() * kStripeRows < kMinSlotsPerEntry * a.nnz) return {};
  int64_t bytes = 0;
  for (auto& window : result.windows) bytes += std::exchange(window.first_offset, bytes);
  result.steps.resize(result.starts.back());
  result.offsets = allocate(bytes);

  for_each_window([&](int64_t i, const WindowRows& rows, const auto& window, int64_t* starts) {
    void* const offsets = result.offsets->as<char>() + window.first_offset;
    const uint8_t* const order = result.order_of(i);
    window.is_wide
        ? fill(rows, order, starts, result.steps.data(), static_cast<uint32_t*>(offsets))
        : fill(rows, order, starts, result.steps.data(), static_cast<uint16_t*>(offsets));
  });
  return result;
}

}  // namespace psm::cpu
