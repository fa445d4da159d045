# The CUDA extension with its kernels compiled for the host. It is never installed.
#
# A second copy of the kernels loses one barrier, which the tests must notice.
set(kernels "${PROJECT_SOURCE_DIR}/cuda")

add_library(kantor_fibers OBJECT fibers.cpp)
target_compile_options(kantor_fibers PRIVATE -O2 -U_FORTIFY_SOURCE -fcf-protection=none)
if(KANTOR_SANITIZE MATCHES "address")
  target_compile_definitions(kantor_fibers PRIVATE EMULATION_ASAN)
elseif(KANTOR_SANITIZE MATCHES "thread")
  target_compile_definitions(kantor_fibers PRIVATE EMULATION_TSAN)
endif()

add_library(kantor_cuda_bindings OBJECT "${PROJECT_SOURCE_DIR}/cpp/bindings/cuda/module.cpp")
target_include_directories(kantor_cuda_bindings PRIVATE "${kernels}")
target_link_libraries(kantor_cuda_bindings PRIVATE kantor_options pybind11::module)

function(add_emulated_extension name directory)
  set_source_files_properties("${directory}/solve.cu" "${directory}/plan.cu" PROPERTIES LANGUAGE CXX)
  pybind11_add_module(${name} NO_EXTRAS "${directory}/solve.cu" "${directory}/plan.cu"
                      $<TARGET_OBJECTS:kantor_fibers> $<TARGET_OBJECTS:kantor_cuda_bindings>)
  target_include_directories(${name} PRIVATE "${directory}" "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -O1 -fno-strict-aliasing)
  target_link_libraries(${name} PRIVATE kantor_options)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME _cuda LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${name}")
endfunction()

add_emulated_extension(emulated "${kernels}")

set(faulty "${CMAKE_CURRENT_BINARY_DIR}/without_barrier")
file(GLOB sources RELATIVE "${kernels}" "${kernels}/*.cu" "${kernels}/*.cuh" "${kernels}/*.hpp")
foreach(source IN LISTS sources)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${kernels}/${source}")
  file(READ "${kernels}/${source}" text)
  string(REPLACE "sync_block();\n    const auto across_block" "const auto across_block" text "${text}")
  file(CONFIGURE OUTPUT "${faulty}/${source}" CONTENT "${text}" @ONLY)
endforeach()
add_emulated_extension(emulated_without_barrier "${faulty}")
