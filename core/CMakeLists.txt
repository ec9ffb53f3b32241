target_sources(psm PRIVATE api.cpp array.cpp matmul.cpp matrix.cpp nonzeros.cpp operands.cpp sddmm.cpp sparse_arrays.cpp
                           sparse_operands.cpp spmm.cpp transfer.cpp)
target_sources(psm PRIVATE alignment.cpp index.cpp reduce.cpp)
if(NOT PSM_CUDA)
  target_sources(psm PRIVATE no_gpu.cpp)
endif()
