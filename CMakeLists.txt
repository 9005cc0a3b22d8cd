cmake_minimum_required(VERSION 4.4)
project(steptrace VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "steptrace needs GCC 16, and this is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "`PRESET=conda ./dev build` brings its own.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS MATCHES "-O")
  set(CMAKE_BUILD_TYPE Release)
endif()

option(STEPTRACE_TESTS "Build the tests and benchmarks" ON)
option(STEPTRACE_LINK_IN "Link Debian's archives of the large C++ libraries in" OFF)
option(STEPTRACE_WERROR "Treat warnings as errors" OFF)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl CONFIG REQUIRED)
# Current protobuf is usable only through its own config file, which Debian's does not ship.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent libevent_openssl libevent_pthreads)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(libre2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_path(STEPTRACE_NVIDIA_HEADERS cupti_activity.h NO_DEFAULT_PATH
          PATHS ${PROJECT_SOURCE_DIR}/build/tools/nvidia/nvidia/cu13/include
          DOC "The folder with the headers of CUDA 13, its CUPTI and NVML")
if(NOT STEPTRACE_NVIDIA_HEADERS)
  message(WARNING "Without NVIDIA's headers, running jobs' GPUs will not be traced")
endif()

set(linked_in "")
if(STEPTRACE_LINK_IN)
  include(link_in.cmake)
endif()
# Packages bring the terms of these.
file(WRITE ${PROJECT_BINARY_DIR}/linked-in.txt "${linked_in}")

# Debian's Abseil includes <ciso646>, which the C++ library answers with a #warning.
add_compile_options(-Wno-cpp)

# A C++ library that was built for an old glibc, as conda-forge's is, times waits by the wall clock.
# A clock that is stepped back would then pause us, so tell it what this glibc has.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(pthread_cond_clockwait pthread.h STEPTRACE_HAS_CLOCKWAIT)
if(STEPTRACE_HAS_CLOCKWAIT)
  add_compile_definitions(_GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT=1 _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK=1)
endif()

function(steptrace_warnings name)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                         $<$<BOOL:${STEPTRACE_WERROR}>:-Werror>)
endfunction()

# Gives one of our own targets the include root and the warnings.
function(steptrace_target name)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  steptrace_warnings(${name})
endfunction()

foreach(part proto trace access analysis agent storage collector query cluster cli deploy)
  add_subdirectory(${part})
endforeach()

if(STEPTRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
