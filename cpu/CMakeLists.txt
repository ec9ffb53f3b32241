target_sources(
  psm
  PRIVATE convert.cpp dense_rows.cpp kernels.cpp memory.cpp nonzeros.cpp placement.cpp pool.cpp queue.cpp row_order.cpp sddmm.cpp
          structure.cpp thread_count.cpp
          spmm/as_dense.cpp spmm/band.cpp spmm/by_entries.cpp spmm/by_rows.cpp spmm/by_slabs.cpp spmm/by_stripes.cpp spmm/by_tiles.cpp spmm/diagonals.cpp spmm/long_rows.cpp spmm/output.cpp spmm/plan.cpp spmm/short_rows.cpp spmm/spmm.cpp spmm/stripes.cpp
          spmm/tiling.cpp)
target_sources(psm PRIVATE index/add.cpp index/index.cpp index/move.cpp matmul/blocking.cpp
                           matmul/choice.cpp matmul/inputs.cpp matmul/matmul.cpp matmul/view.cpp reduce.cpp search.cpp)

# A Debug build, which the sanitizers use, keeps its own level.
set(O2 "$<$<NOT:$<CONFIG:Debug>>:-O2>")
set(O3 "$<$<NOT:$<CONFIG:Debug>>:-O3>")
# Kernels on explicit vectors gain only build time from the optimiser's own unrolling.
set(explicit_kernels kernels/column.cpp kernels/copy.cpp kernels/rows.cpp kernels/sample.cpp kernels/scatter.cpp
                     kernels/panels.cpp kernels/stripes.cpp kernels/tiles.cpp)
set(looping_kernels kernels/check.cpp kernels/results.cpp kernels/totals.cpp)
list(APPEND explicit_kernels kernels/add_slices.cpp kernels/bools.cpp kernels/dots.cpp kernels/pairs.cpp
                             kernels/move_slices.cpp kernels/reduce.cpp kernels/sweeps.cpp)
set_source_files_properties(
  ${explicit_kernels} PROPERTIES COMPILE_OPTIONS "${O2};-fno-tree-vectorize;-ffp-contract=fast")
set_source_files_properties(${looping_kernels} PROPERTIES COMPILE_OPTIONS "${O3};-ffp-contract=off")
# Several loops flush the same totals, and which one does depends on the threads.
set_source_files_properties(
  kernels/add_slices.cpp PROPERTIES COMPILE_OPTIONS "${O2};-fno-tree-vectorize;-ffp-contract=off")
# Unless told that nothing traps, GCC vectorises no loop that chooses between two conversions.
list(APPEND looping_kernels kernels/cast.cpp)
set_source_files_properties(kernels/cast.cpp PROPERTIES COMPILE_OPTIONS "${O3};-fno-trapping-math")

# Compiles kernels/ into the namespace `isa`, with the remaining arguments as flags.
function(add_kernels isa)
  add_library(psm_${isa} OBJECT ${explicit_kernels} ${looping_kernels} kernels/table.cpp)
  target_include_directories(psm_${isa} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_definitions(psm_${isa} PRIVATE PSM_ISA=${isa})
  target_compile_options(psm_${isa} PRIVATE ${ARGN})
  target_sources(psm PRIVATE $<TARGET_OBJECTS:psm_${isa}>)
endfunction()

add_kernels(baseline)
# Ask the compiler: on macOS the target need not be the system's processor.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PSM_X86_64)
if(PSM_X86_64)
  # GCC's generic tuning parks pointers in vector registers, which chains one row to the next.
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mtune=haswell)
  add_kernels(avx2 ${avx2})
  # Compilers use the bfloat16 instructions only where told to, which is behind a check of its own.
  add_kernels(avx512 ${avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq -mavx512bf16)
endif()
