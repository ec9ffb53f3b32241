# Each .pyx file here becomes one extension module.
find_python_package(tvm_ffi dlpack_root)
file(GLOB sources CONFIGURE_DEPENDS *.pyx)
set(directives auto_pickle=False,annotation_typing=False,binding=False)
string(APPEND directives ,embedsignature=True,embedsignature.format=clinic)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM module)
  set(generated "${CMAKE_CURRENT_BINARY_DIR}/${module}.c")
  add_custom_command(
    OUTPUT "${generated}"
    COMMAND Python::Interpreter -m cython -3 --depfile -X ${directives} "${source}" -o "${generated}"
    DEPENDS "${source}"
    DEPFILE "${generated}.dep"
    VERBATIM)
  python_add_library(${module} MODULE WITH_SOABI USE_SABI ${SKBUILD_SABI_VERSION} "${generated}")
  target_include_directories(${module} PRIVATE . ../core "${dlpack_root}/include")
  target_compile_definitions(${module} PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                               NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
  target_compile_options(${module} PRIVATE -O2)
  target_link_libraries(${module} PRIVATE Python::NumPy)
  install(TARGETS ${module} DESTINATION pysparsemm)
endforeach()

target_compile_definitions(_runtime PRIVATE PSM_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")

# One copy of the library means one thread pool and one memory pool. Its symbols stay private, so
# that its CUDA runtime cannot meet another library's.
target_link_libraries(capi PRIVATE psm)
target_link_options(capi PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL,--gc-sections>")

install(FILES "${PROJECT_SOURCE_DIR}/core/psm.h" DESTINATION pysparsemm/include)
