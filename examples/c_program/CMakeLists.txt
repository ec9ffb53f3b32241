# cmake -S examples/c_program -B build && cmake --build build && build/multiply
cmake_minimum_required(VERSION 3.26)
project(multiply LANGUAGES C CXX) # The library needs the C++ runtime.

add_subdirectory(../.. pysparsemm)
add_executable(multiply multiply.c)
target_link_libraries(multiply PRIVATE psm)
