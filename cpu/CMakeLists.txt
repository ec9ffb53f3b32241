target_sources(psm PRIVATE memory.cpp naive.cpp pool.cpp queue.cpp thread_count.cpp)
