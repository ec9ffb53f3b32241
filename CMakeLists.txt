cmake_minimum_required(VERSION 3.26)
project(pysparsemm LANGUAGES C CXX)

option(PSM_CUDA "Build the GPU kernels" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
foreach(language C CXX CUDA)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
foreach(language CXX CUDA)
  set(CMAKE_${language}_STANDARD 20)
  set(CMAKE_${language}_STANDARD_REQUIRED ON)
endforeach()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule NumPy)
endif()

# The folder of a build requirement, found without importing it.
function(find_python_package name result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${name}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

if(PSM_CUDA)
  if(SKBUILD AND NOT CMAKE_CUDA_COMPILER)
    find_python_package(nvidia.cu13 toolkit)
    set(CMAKE_CUDA_COMPILER "${toolkit}/bin/nvcc")
  endif()
  if(CMAKE_CUDA_COMPILER)
    # nvcc looks in lib64/, but PyPI's toolkit keeps its libraries in lib/.
    cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH toolkit_bin)
    string(APPEND CMAKE_CUDA_FLAGS " -L\"${toolkit_bin}/../lib\"")
  endif()
  # Native code for Ampere and Hopper; PTX for every other GPU that CUDA 13 supports.
  set(CMAKE_CUDA_ARCHITECTURES "75-virtual;80-real;90-real;90-virtual"
      CACHE STRING "GPU architectures")
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
endif()

find_package(Threads REQUIRED)
add_library(psm STATIC)
target_include_directories(psm PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(psm PUBLIC Threads::Threads)

add_subdirectory(core)
add_subdirectory(cpu)
if(PSM_CUDA)
  target_include_directories(psm SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  add_subdirectory(cuda)
endif()
if(SKBUILD)
  add_subdirectory(pysparsemm)
endif()
