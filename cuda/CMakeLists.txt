# The optional extension `kantor._cuda`. The runtime is linked statically, so it imports without a
# driver.
set(KANTOR_CUDA_ARCHITECTURES "80-real;89-real;90-real;100" CACHE STRING "As for CUDA_ARCHITECTURES")
set(CMAKE_CUDA_ARCHITECTURES 80)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
  message(WARNING "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.8; building for the CPU only")
  return()
endif()

pybind11_add_module(_cuda NO_EXTRAS solve.cu plan.cu "${PROJECT_SOURCE_DIR}/cpp/bindings/cuda/module.cpp")
target_include_directories(_cuda PRIVATE . runtime)
target_link_libraries(_cuda PRIVATE kantor_options)
set_target_properties(_cuda PROPERTIES
  CUDA_ARCHITECTURES "${KANTOR_CUDA_ARCHITECTURES}" CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
target_compile_options(_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --threads=0>
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${KANTOR_WERROR}>>:-Werror=all-warnings>)
install(TARGETS _cuda DESTINATION kantor)
