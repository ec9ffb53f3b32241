// spmm: chooses a schedule, and cuts the dense operands into sheets of columns for it.
//
// What fixes the order of a sum (schedule, tiling, sheet width) follows from the matrix, the type
// and the layout. Addresses and the thread count decide only what leaves that order alone.
#include "cpu/host.h"
#include "cpu/pool.h"
#include "cpu/row_order.h"
#include "cpu/spmm/plan.h"
#include "cpu/spmm/schedules.h"

namespace psm::cpu {
namespace {

// Sheets start at multiples of this: a whole slice of a tile.
constexpr int64_t kSheetUnitBytes = 128;
// Threads take whole sheets if there are this many for each, and a copy of one is small.
constexpr int64_t kMinSheetsPerThread = 4, kMaxPrivateSheetBytes = 2 << 20;
// With shorter rows, writing the result in long runs matters more than keeping `b` in cache.
constexpr int64_t kMinCachingLength = 4;

// How often the schedule reads a row of `b` in place, other than the one it has just read.
int64_t random_reads(const Structure& a, const Aids& aids) {
  if (a.format == PSM_CSC) return 0;
  return aids.tiling ? aids.tiling->loose : aids.twins ? a.nnz / kMaxTwins : a.nnz;
}

// A few column-major columns and very short rows: reading the matrix for each column costs less
// than transposing both dense operands.
bool goes_by_column(const Structure& a, const Product& job) {
  return job.n > 1 && job.n <= kFewColumns && job.b.row_stride == 1 && job.out.row_stride == 1 &&
         a.format == PSM_CSR && a.nnz <= kRowWork * a.rows && a.nnz > kMinPieceWork;
}

}  // namespace

void multiply_in_place(const SparseOperand& a, const Product& job) {
  const Structure& structure = a.structure;
  if (const Stripes* stripes = stripes_for(a, job)) return multiply_by_stripes(*stripes, a, job);
  const Aids aids(a, job);
  const int64_t reads = random_reads(structure, aids), size = total_size(job.dtype);
  const auto multiply_sheet = [&](const Product& part, int threads) {
    const DenseRows b({part.b, structure.columns, part.n, job.dtype}, structure, reads);
    const Sheet sheet{a, part, b, threads};
    structure.format == PSM_CSR ? multiply_by_rows(sheet, aids) : multiply_by_entries(sheet);
  };
  const int threads = thread_count();
  if (goes_by_column(structure, job)) {
    for (int64_t i = 0; i < job.n; ++i) multiply_in_place(a, columns_of(job, i, i + 1));
    return;
  }
  if (job.n * size <= kNarrowSheetBytes) return multiply_sheet(job, threads);

  // The row kernel takes half as much at a time in narrow vectors, so a smaller copy is free.
  const int64_t narrow_bytes = kNarrowSheetBytes / (aids.tiling || has_wide_vectors() ? 1 : 2);
  const DenseView narrow(job.b, structure.columns, narrow_bytes / size, job.dtype);
  const bool caches =
      aids.tiling || narrow.has_gaps() || job.out.column_stride != 1 ||
      (reads > kMinCachingLength * structure.rows && repays_alignment(narrow, reads));
  const int64_t sheet_bytes = caches ? narrow_bytes : kWideSheetBytes;
  const int64_t unit = kSheetUnitBytes / size, units = divide_up(job.n, unit);
  const int64_t sheets = divide_up(units, sheet_bytes / kSheetUnitBytes);
  const bool apart = sheets >= kMinSheetsPerThread * threads &&
                     structure.columns * sheet_bytes <= kMaxPrivateSheetBytes;
  const int64_t grain = 4 * kMinPieceWork / work_of(structure, sheet_bytes / size, job.dtype);
  parallel_ranges(sheets, apart ? grain : sheets, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t last = std::min(share(units, sheets, i + 1) * unit, job.n);
      const Product part = columns_of(job, share(units, sheets, i) * unit, last);
      multiply_sheet(part, apart ? 1 : threads);
    }
  });
}

void spmm(const SparseOperand& given, const Product& given_job) {
  const auto* plan = static_cast<const HostPlan*>(given.plan);
  if (plan && plan->is_dense && given_job.reduce == PSM_SUM && multiply_as_dense(given, given_job))
    return;
  SparseOperand a = given;
  Product job = given_job;
  Compaction used_rows;
  if (used_rows.apply(a.structure, false, job.b, job.n, job.dtype)) a.plan = nullptr;
  RowOrder row_order;
  const bool in_place = prefers_entries(a.structure, job) || row_order.apply_if_free(a.structure) ||
                        suits_entries(a.structure, job);
  in_place ? multiply_in_place(a, job) : multiply_by_slabs(a, job);
}

}  // namespace psm::cpu
