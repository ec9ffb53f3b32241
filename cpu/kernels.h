// The kernels: single-threaded inner loops, compiled from kernels/ once per instruction set.
// The rest of cpu/ is compiled once; it cuts the work and calls these through a table.
#pragma once

#include "core/strided_jobs.h"

namespace psm::cpu {

inline constexpr int kLineBytes = 64;
// The most terms added one after another. So many float32 0.1s are off by 4e-6, of 1e-5 allowed.
inline constexpr int kMaxChain = 512;
// The most rows in a RowsTask or a band of tiles, so that a byte can name one.
inline constexpr int kMaxTaskRows = 256;
// The most rows that share their loads from `b`. Meshes in space have three unknowns a node.
inline constexpr int kMaxTwins = 3;
// The most entries in a SampleTask: their partial sums take a third of an L1 cache.
inline constexpr int kMaxSamples = 256;
// Rows that take a single column together: one vector of float32, at the widest.
inline constexpr int kStripeRows = 16;
// Rows that go through a tile in step. At two vectors each, they fill two FMA pipes of depth four.
inline constexpr int kGroupRows = 4;
// The narrowest row of a tile, and the unit of an index into one: x86 addressing scales it free.
inline constexpr int kTileUnitBytes = 16;

// GCC drops calls to a function that only prefetches, unless it also has an effect such as this.
PSM_INLINE void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// Rows of contiguous elements.
struct Rows {
  char* data;
  int64_t stride;  // In bytes.

  PSM_INLINE char* operator[](int64_t row) const { return data + row * stride; }
};

// A 2-D array of any alignment. Strides count bytes.
struct Grid {
  char* data;
  int64_t row_stride, column_stride;
};

// The low 32 bits of 32-bit or 64-bit integers. They are all there is to a checked index, and
// enough for the difference of two nearby offsets, so one kernel reads both widths in place.
struct LowWords {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  const char* data;
  int64_t stride;

  PSM_INLINE LowWords(Indices indices, int64_t first = 0) : stride(indices.wide ? 8 : 4) {
    data = static_cast<const char*>(indices.data) + first * stride;
  }
  PSM_INLINE uint32_t operator[](int64_t i) const {
    uint32_t word;
    memcpy(&word, data + i * stride, sizeof word);
    return word;
  }
};

// Kernels that multiply leave *totals*: accumulators of the job's type, holding a sum or the
// largest key (see Ordering). Of the job they read only the type, the reducer and n.

// to[i] = the total of CSR row i, joined with initial[i] if that is given.
struct RowsTask {
  int rows;
  const uint8_t* order;  // Their numbers, in the order in which to visit them.
  int twins;             // Each stands for this many rows with its columns; see has_twin_kernels.
  LowWords offsets;
  const uint32_t* columns;  // This and `values` start at the first row's entries.
  const void* values;
  int64_t lookahead;  // How many columns may be read to prefetch `b`; 0 for no prefetching.
  Rows b, initial, to;
  bool streams =
      false;  // Whether `to` is of whole cache lines that are best kept out of the cache.
};

// Whether sums of a type have kernels for twins. Meshes seldom have the other types.
PSM_INLINE constexpr bool has_twin_kernels(psm_dtype dtype) {
  return dtype == PSM_FLOAT32 || dtype == PSM_FLOAT64;
}

// Rows of a band whose entries in one panel are interleaved, and padded to one length.
struct Group {
  uint8_t rows[kGroupRows];
  uint16_t steps;
};

// totals[row] += value * tile[index], for each entry of each group.
struct TileTask {
  const Group *groups, *groups_end;
  const uint16_t* indices;  // Row numbers times kTileUnitBytes.
  const void* values;       // Accumulators.
  Rows tile, totals;        // Padded to the tile's stride.
};

// Row i of a stripe has an entry if bit i of `rows` is set. Its column is `column` plus i, for a
// diagonal, or else plus the step's offset i.
struct Step {
  int32_t column;
  uint32_t rows;
};

// to = the totals of the whole stripes of at most kMaxTaskRows rows, for a contiguous column `b`.
struct StripesTask {
  int stripes;
  const int64_t* starts;  // Of each stripe among `steps`, and the end of the last.
  const Step* steps;
  const void* offsets;  // From the first stripe's on, in 16 or 32 bits. Null for diagonals.
  bool wide_offsets;
  const uint8_t* order;  // The row in each lane of each stripe; null if they are in order.
  const void *values, *b;
  void* to;
};

// Entries [begin, end) of a matrix of any format.
struct EntryRange {
  const Structure& a;
  int64_t begin, end;
  int64_t first_line;  // For CSR and CSC: the major index of entry `begin`.
};

// The indices [low, high).
struct Bounds {
  int64_t low, high;
};

// The width of a strip of the kernel below.
inline constexpr int kMaxScatterVectors = 8;

// totals[minor index] += value * b[major index], for each entry within `rows`.
struct ScatterTask {
  EntryRange entries;
  Bounds rows;
  const void* values;
  Rows b, totals;
  bool prefetch;
  // For float32 totals, each of `rows` counts its entries, and calls carry when the count wraps.
  uint8_t* counts;
  void (*carry)(void* context, uint32_t row);
  void* context;
};

// out[entry - begin] = sum(x[major index] * y[minor index]), for each entry. n is above zero.
struct SampleTask {
  EntryRange entries;
  bool prefetch;
  Rows x, y;
  char* scratch;  // A cache line for each of kMaxSamples.
  void* out;
};

// Evenly spaced matrices.
struct Stack {
  Rows first;
  int64_t member_stride;  // In bytes.

  PSM_INLINE static Stack without_gaps(char* data, int64_t rows, int64_t row_bytes) {
    return {{data, row_bytes}, rows * row_bytes};
  }
  PSM_INLINE Rows operator[](int64_t member) const {
    return {first.data + member * member_stride, first.stride};
  }
};

// The width of a panel of b: six rows of it, and a row of b, nearly fill the registers.
PSM_INLINE constexpr int panel_bytes(int vector_bytes) {
  return vector_bytes * (vector_bytes == 64 ? 4 : 2);
}

// to[member] = a[member] @ b[member], plus `to` if it `adds`. Sizes are above zero, and the
// elements are accumulators. Tiles read `b` in whole vectors, its panels `panel_stride` bytes
// apart. The others read no further than its rows go, and dot products read it transposed.
struct DenseTask {
  int members, rows, depth, columns;
  Stack a, b, to;
  int64_t a_step;  // The bytes from one term of a to the next. Only tiles take any.
  int64_t panel_stride;
  Rows last_panel;  // If set, a copy of a last panel that is not full, for a single member.
  bool adds, conjugate_a, conjugate_b;
};

// The rows of b that a sweep reads at once: as many as the processor can prefetch.
inline constexpr int kSweptTerms = 8;

// Vectors that a reduction joins among themselves before it joins them to a total.
inline constexpr int kReduceLoads = 4;

// A block of a Reduction: `batch` times `width` totals, side by side. A row's terms are
// contiguous, and its width is 1; otherwise the columns are.
struct ReduceTask {
  const char* from;
  int64_t batch, batch_stride, terms, term_stride, width;
  void* totals;  // With room for a vector more.
  // Each load prefetches what lies `lead` bytes on; in the last terms of columns, `last_lead`.
  int64_t lead, last_terms, last_lead;
};

// From this key on, no further term changes the "max" or "min" of bytes.
PSM_INLINE uint8_t settling_key(psm_dtype dtype, bool is_reversed) {
  return dtype == PSM_BOOL && !is_reversed ? 1 : UINT8_MAX;
}

// Entries of an index: the slice of the list and the slice of the table of each.
struct Picked {
  int64_t count;
  int64_t *positions, *targets;
};

// A contiguous run of `bytes` in each slice of an Indexing, or `count` evenly spaced ones.
struct Runs {
  Rows list, table;
  int64_t bytes;
  bool prefetch;
  int64_t list_lead, table_lead;  // Added to the addresses that are prefetched.
  int64_t count, list_step, table_step;
};

// Runs that are moved in one load and one store.
PSM_INLINE constexpr bool is_word(int64_t bytes) {
  return bytes <= 16 && (bytes & (bytes - 1)) == 0;
}

struct Kernels {
  const char* name;
  int vector_bytes;

  void (*multiply_rows)(const Product& job, const RowsTask& task);
  // tile[0] = 0 and tile[i + 1] = b[rows[i]], as n accumulators padded with zeros. The tile's
  // stride is a power of two, from kTileUnitBytes to two vectors.
  void (*fill_tile)(psm_dtype dtype, int n, Rows b, const int32_t* rows, int count, Rows tile);
  void (*multiply_tile)(psm_dtype dtype, const TileTask& task);
  void (*multiply_stripes)(psm_dtype dtype, const StripesTask& task);
  void (*scatter)(const Product& job, const ScatterTask& task);
  void (*sample)(psm_dtype dtype, int64_t n, const SampleTask& task);
  void (*multiply_dense)(psm_dtype dtype, const DenseTask& task);
  // These three widen their larger operand themselves, from 8 or 16 bits to 32.
  void (*multiply_dots)(psm_dtype type_of_a, const DenseTask& task);
  void (*multiply_sweeps)(psm_dtype type_of_b, const DenseTask& task);
  void (*multiply_strips)(psm_dtype type_of_b, const DenseTask& task);
  // As multiply_dense and multiply_dots, for bools. They return whether every sum is true.
  bool (*multiply_bool_panels)(const DenseTask& task);
  bool (*multiply_bool_dots)(const DenseTask& task);
  // As multiply_dense, where each element of a and b is a pair of bfloat16 numbers that are
  // neighbours in the depth. Only for a processor with has_fast_pairs(), and numbers that
  // suit_pairs.
  void (*multiply_pairs)(const DenseTask& task);
  bool (*suit_pairs)(Rows numbers, int rows, int columns);
  // Interleaves each two rows of 16-bit numbers. An odd one is paired with zeros.
  void (*pair_rows)(Rows from, Rows to, int rows, int columns);

  // Joins other[i] to totals[i].
  void (*join)(const Product& job, void* totals, const void* other, int64_t count);
  // Turns a contiguous block of totals, in place, into elements of the result. `offsets` gives the
  // lengths of its rows, unless it is a sum; `old` is its part of `out`, contiguous, read unless
  // beta is 0.
  void (*finish)(const Product& job, int rows, Indices offsets, void* totals, const void* old);

  void (*copy)(Grid from, Grid to, int64_t rows, int64_t columns, int item_size);
  // Copies past the cache, but for the parts of lines at either end.
  void (*stream_bytes)(const char* from, char* to, int64_t bytes);
  // On contiguous numbers of any alignment. The last two may work in place.
  void (*cast_numbers)(psm_dtype from_type, Rows from, psm_dtype to_type, Rows to, int64_t rows,
                       int64_t count);
  void (*swap_numbers)(psm_dtype dtype, const char* from, char* to, int64_t count);
  void (*conjugate_numbers)(psm_dtype dtype, const char* from, char* to, int64_t count);
  // Whether indices[i] lies in [lowest, extent), for each i in [begin, end).
  bool (*all_within)(Indices indices, int64_t begin, int64_t end, int64_t lowest, int64_t extent);
  // Whether indices[i + 1] is at least indices[i] and 0, for each i in [begin, end).
  bool (*ascend)(Indices indices, int64_t begin, int64_t end);
  // The closest around checked indices [begin, end). If there are none, low is above high.
  Bounds (*bounds)(Indices indices, int64_t begin, int64_t end);

  void (*reduce_rows)(const Combination& how, const ReduceTask& task);
  void (*reduce_columns)(const Combination& how, const ReduceTask& task);
  void (*finish_totals)(const Combination& how, void* totals, int64_t count, void* to);

  // Appends the entries in [begin, end) whose targets lie in [low, high). The lists need a vector's
  // room after them. It prefetches the entries `lead` further on.
  void (*pick_slices)(const Targets& index, int64_t begin, int64_t end, int64_t low, int64_t high,
                      int64_t lead, Picked& picked);
  // Going from the last entry to the first, drops those whose bit, target - low, is set in `marks`,
  // and sets the bits of the others.
  void (*drop_marked)(Picked& picked, int64_t low, uint64_t* marks);
  void (*move_slices)(const Picked& picked, const Runs& runs, bool to_table);
  // The same for the entries [begin, end) as they are, if there is one run and it is a word.
  void (*move_words)(const Targets& index, int64_t begin, int64_t end, const Runs& runs,
                     bool to_table);
  // Sums each stretch of equal targets in `totals`, and adds it to the table. Totals are doubles or
  // the integers themselves, in whole vectors for each run; they are zero before and after. One
  // more target, unlike the last, follows the list.
  void (*add_sorted)(const Indexing& job, const Picked& picked, const Runs& runs,
                     int64_t totals_stride, void* totals);
  // The same in two steps, for entries in any order: to a table of totals, and from its rows
  // [low, high) to the real one.
  void (*add_to_totals)(const Indexing& job, const Picked& picked, const Runs& runs);
  // The first step for all entries as they are, if the run is one element.
  void (*add_elements_to_totals)(const Indexing& job, const Runs& runs);
  void (*add_totals)(const Indexing& job, int64_t low, int64_t high, const Runs& runs, Rows totals);
};

// Those of the widest instruction set that the processor has and PYSPARSEMM_ISA allows.
const Kernels& kernels();
// Whether a vector is a whole cache line. Such processors tend to have larger L1 and L2 caches too.
inline bool has_wide_vectors() { return kernels().vector_bytes == kLineBytes; }
// Whether multiply_pairs is there, and twice as fast as float32.
bool has_fast_pairs();

}  // namespace psm::cpu
