target_sources(
  psm
  PRIVATE architecture.cu
          check.cu
          convert.cu
          copy.cu
          device.cpp
          history.cpp
          index/add_buckets.cu
          index/add_sorted.cu
          index/atomics.cu
          index/index.cu
          index/move.cu
          index/scan.cu
          index/short.cu
          mailbox.cpp
          matmul/direct.cu
          matmul/matmul.cpp
          matmul/members.cu
          matmul/parts.cu
          matmul/realign.cu
          matmul/shallow.cu
          matmul/tiles.cu
          memory.cpp
          nonzeros.cu
          plan.cu
          queue.cpp
          reduce/columns.cu
          reduce/reduce.cu
          reduce/rows.cu
          row_list.cu
          schedule.cpp
          sddmm.cu
          sort.cu
          spmm/densified.cu
          spmm/merge.cu
          spmm/rows.cu
          spmm/spmm.cpp
          spmm/stack_plan.cu
          spmm/stacks.cu
          spmm/tile_plan.cu
          spmm/tiles.cu
          staging.cpp
          structure.cu)
list(JOIN CMAKE_CUDA_ARCHITECTURES "," architectures)
set_source_files_properties(device.cpp TARGET_DIRECTORY psm PROPERTIES COMPILE_DEFINITIONS
                            PSM_CUDA_ARCHITECTURES="${architectures}")
# --fmad=false: see arithmetic.cuh.
target_compile_options(
  psm PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --extended-lambda --expt-relaxed-constexpr
              --compress-mode=size>)

# Warpgroup instructions exist on Hopper alone, and have no portable PTX.
add_library(psm_hopper OBJECT matmul/warpgroups.cu)
set_target_properties(psm_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
target_include_directories(psm_hopper PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(psm_hopper PRIVATE $<TARGET_PROPERTY:psm,COMPILE_OPTIONS>)
target_sources(psm PRIVATE $<TARGET_OBJECTS:psm_hopper>)
