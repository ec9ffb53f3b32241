target_sources(
  psm
  PRIVATE convert.cu
          device.cpp
          history.cpp
          memory.cpp
          plan.cu
          queue.cpp
          row_list.cu
          schedule.cpp
          sddmm.cu
          sort.cu
          spmm/merge.cu
          spmm/rows.cu
          spmm/spmm.cpp
          spmm/stack_plan.cu
          spmm/stacks.cu
          spmm/tile_plan.cu
          spmm/tiles.cu
          staging.cpp
          structure.cu)
target_sources(psm PRIVATE index/add.cu index/check.cu index/index.cu index/move.cu
                           reduce/columns.cu reduce/reduce.cu reduce/rows.cu)
list(JOIN CMAKE_CUDA_ARCHITECTURES "," architectures)
set_source_files_properties(device.cpp TARGET_DIRECTORY psm PROPERTIES COMPILE_DEFINITIONS
                            PSM_CUDA_ARCHITECTURES="${architectures}")
# --fmad=false: see arithmetic.cuh.
target_compile_options(
  psm PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --extended-lambda --expt-relaxed-constexpr
              --compress-mode=size>)
