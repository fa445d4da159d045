cmake_minimum_required(VERSION 3.24)
project(kantor LANGUAGES CXX)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "kantor needs GCC or Clang (on Windows, clang-cl), not ${CMAKE_CXX_COMPILER_ID}")
endif()

option(KANTOR_WERROR "Treat compiler warnings as errors" OFF)
option(KANTOR_CUDA "Build the CUDA extension if nvcc is found" ON)
option(KANTOR_EMULATION "Build the host emulation of the CUDA extension, for the tests" OFF)
set(KANTOR_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# xsimd is not on PyPI, but the pythran wheel carries its headers. They are copied because pip gives
# each build's packages a new path, which would defeat a compiler cache.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_directory OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${pythran_directory}" pythran_directory)
  file(COPY "${pythran_directory}/xsimd" DESTINATION include)
  add_library(xsimd INTERFACE)
  target_include_directories(xsimd SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/include")
endif()

# Adds C++ options that are spelt as for GCC. clang-cl ignores or misreads those without a prefix.
function(add_gnu_options target scope)
  set(options ${ARGN})
  if(MSVC)
    list(TRANSFORM options PREPEND "/clang:")
  endif()
  target_compile_options(${target} ${scope} "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
endfunction()

add_library(kantor_options INTERFACE)
target_include_directories(kantor_options INTERFACE cpp)
# No contraction: compensated sums, and costs that must agree to the bit, round as they are written.
add_gnu_options(kantor_options INTERFACE -Wall -Wextra -Wpedantic -ffp-contract=off -fno-math-errno)
if(KANTOR_WERROR)
  add_gnu_options(kantor_options INTERFACE -Werror)
endif()
if(WIN32)
  target_compile_definitions(kantor_options INTERFACE NOMINMAX _CRT_SECURE_NO_WARNINGS)
endif()
if(KANTOR_SANITIZE)
  target_compile_options(kantor_options INTERFACE
    -fsanitize=${KANTOR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -O2)
  target_compile_definitions(kantor_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(kantor_options INTERFACE -fsanitize=${KANTOR_SANITIZE})
endif()

file(GLOB solver_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(FILTER solver_sources EXCLUDE REGEX "cpp/(simd/kernels|bindings/[a-z_]+).cpp$")
add_library(kantor_solvers STATIC ${solver_sources})
target_link_libraries(kantor_solvers PUBLIC kantor_options Threads::Threads PRIVATE xsimd)

# Always optimised: an inline function left out of line could be shared across instruction sets.
function(add_simd_level level)
  add_library(kantor_${level} OBJECT cpp/simd/kernels.cpp)
  add_gnu_options(kantor_${level} PRIVATE -O3 ${ARGN})
  target_compile_definitions(kantor_${level} PRIVATE KANTOR_LEVEL=${level} KANTOR_LEVEL_NAME="${level}")
  target_link_libraries(kantor_${level} PRIVATE kantor_options xsimd)
  target_sources(kantor_solvers PRIVATE $<TARGET_OBJECTS:kantor_${level}>)
endfunction()

# A Mac can build for the other kind of Mac, but for one kind at a time.
set(processor "${CMAKE_SYSTEM_PROCESSOR}")
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
if(processor MATCHES "^(x86_64|AMD64|amd64)$")
  target_compile_definitions(kantor_solvers PRIVATE KANTOR_X86)
  add_simd_level(sse2)
  add_simd_level(avx2 -mavx2 -mfma)
  add_simd_level(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma
                 -mprefer-vector-width=512)
  # GCC 12 warns about its own AVX-512 intrinsics (its bug 105593).
  target_compile_options(kantor_avx512 PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
elseif(processor MATCHES "^(aarch64|arm64|ARM64)$")
  add_simd_level(neon)
else()
  message(FATAL_ERROR "kantor needs x86-64 or 64-bit Arm, not ${processor}")
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE kantor_solvers)
if(KANTOR_WERROR)
  # GCC 14 sees an overrun in a loop of pybind11's that is not entered for a vector.
  target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-error=array-bounds>)
endif()
install(TARGETS _core DESTINATION kantor)

if(KANTOR_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(KANTOR_CUDA AND CMAKE_CUDA_COMPILER)
  add_subdirectory(cuda)
endif()
if(KANTOR_EMULATION)
  add_subdirectory(tests/emulation)
endif()
