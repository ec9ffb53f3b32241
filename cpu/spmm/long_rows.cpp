// The schedule for very long CSR rows: threads take parts of a fixed length, and the totals of a
// row's parts are then joined pairwise, which also keeps the rounding error small.
#include <vector>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// A part's total is then small beside its entries, and the shortest long row still has several.
constexpr int64_t kPartEntries = kLongRow / 8;

}  // namespace

void multiply_long_rows(const Sheet& sheet, std::span<const int64_t> rows) {
  const Indices offsets = sheet.a.structure.major;
  const int64_t count = static_cast<int64_t>(rows.size()), bytes = sheet.total_bytes();
  std::vector<int64_t> first_part{0};
  for (const int64_t row : rows) {
    first_part.push_back(first_part.back() +
                         divide_up(offsets[row + 1] - offsets[row], kPartEntries));
  }
  const Buffer storage = allocate(first_part.back() * bytes);
  const Rows totals{storage->as<char>(), bytes};

  parallel_for(first_part.back(), [&](int64_t part) {
    const int64_t i = first_where(count, [&](int64_t j) { return first_part[j + 1] > part; });
    const int64_t begin = offsets[rows[i]] + (part - first_part[i]) * kPartEntries;
    const int64_t range[] = {begin, std::min(begin + kPartEntries, offsets[rows[i] + 1])};
    RowsTask task = sheet.task(1, {range, true});
    task.to = {totals[part], bytes};
    kernels().multiply_rows(sheet.job, task);
  });

  const Output output(sheet);
  parallel_for(count, [&](int64_t i) {
    const int64_t first = first_part[i];
    for (int64_t left = first_part[i + 1] - first; left > 1; left -= left / 2) {
      kernels().join(sheet.job, totals[first], totals[first + left - left / 2],
                     left / 2 * sheet.job.n);
    }
    char* const scratch = thread_scratch(Output::kScratchBytes);
    memcpy(scratch, totals[first], bytes);
    output.write(rows[i], 1, offsets + rows[i], scratch);
  });
}

}  // namespace psm::cpu
