// The jobs that walk arrays of any number of axes: reductions and index operations.
#pragma once

#include "core/array.h"
#include "core/reducers.h"

namespace psm {

// A reduction over one axis. Nothing is empty, and `to` overlaps no input. Strides count bytes. On
// a GPU both arrays are native; on the host `from` may have any alignment.
struct Reduction {
  Combination how;
  const char* from;
  char* to;
  Axes kept;  // Sorted by falling stride in `from`, where none is negative.
  int64_t terms, term_stride;
  // Each `part_terms` terms, and those left over, give a result of their own.
  int64_t part_terms, parts, part_stride;

  PSM_INLINE int64_t width() const { return kept.inner().length; }
  PSM_INLINE int64_t width_stride() const { return kept.inner().strides[kFrom]; }
  PSM_INLINE int64_t terms_in(int64_t part) const {
    return part + 1 < parts ? part_terms : terms - part * part_terms;
  }
};

// How a device wants a Reduction cut. It follows from shapes and types alone, and so does the order
// in which terms combine, wherever that matters.
struct Cut {
  int64_t abreast;  // Above 1 to read so many adjacent narrow rows as one wide row.
  int64_t part_terms;
};

enum class IndexOperation { select, add, copy, fill };

// An index. Once checked, each element lies in [lowest, extent), and `lowest` is 0 or -extent.
struct Targets {
  Indices index;
  int64_t count, extent, lowest;
  bool is_checked;

  PSM_INLINE int64_t target(int64_t i) const {
    const int64_t given = index[i];
    return given < 0 ? given + extent : given;
  }
};

// An operation between slice index[i] of the table and slice i of the list, for each i below
// `count`. Nothing is empty, and what is written overlaps no input. Strides count bytes. Both
// arrays have the type `dtype`; only "add" on a GPU needs them aligned.
struct Indexing : Targets {
  IndexOperation operation;
  psm_dtype dtype;
  char *table, *list;  // "fill" has no list.
  int64_t table_stride, list_stride;
  // `from` is the list's, `to` the table's. The last axis is contiguous in both, if only by having
  // length 1.
  Axes slice;
  psm_scalar alpha;
  alignas(16) char value[16];  // Of "fill", repeated.

  int64_t run() const { return slice.inner().length; }
};

}  // namespace psm
