# The probe also builds alone, when pip installs it into a training image. Those have older tools
# than the rest of steptrace needs, so it keeps to C++20 and CMake 3.25.
cmake_minimum_required(VERSION 3.25...4.4)
project(steptrace_probe LANGUAGES CXX)

find_package(Threads REQUIRED)

add_library(steptrace_probe SHARED agent_link.cc clock.cc probe.cc process.cc ring_writer.cc
                                   cuda/nccl_plugin.cc)
if(STEPTRACE_NVIDIA_HEADERS)
  target_sources(steptrace_probe PRIVATE cuda/buffer_pool.cc cuda/cupti_capture.cc
                                         cuda/cupti_library.cc cuda/cupti_records.cc)
  target_include_directories(steptrace_probe SYSTEM PRIVATE ${STEPTRACE_NVIDIA_HEADERS})
endif()
set_target_properties(steptrace_probe PROPERTIES
  CXX_STANDARD 20
  CXX_STANDARD_REQUIRED ON
  CXX_SCAN_FOR_MODULES OFF
  OUTPUT_NAME steptrace
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(steptrace_probe INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(steptrace_probe PRIVATE -fno-semantic-interposition -fno-plt)
target_link_libraries(steptrace_probe PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It brings its own C++ library and hides it, so that it cannot clash with a framework's. It is
# never unloaded, because it leaves a thread and exit handlers behind.
target_link_options(steptrace_probe PRIVATE
  -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--gc-sections,-z,nodelete)

if(SKBUILD)
  install(TARGETS steptrace_probe DESTINATION steptrace)
  install(FILES steptrace.h DESTINATION steptrace)
else()
  # It is loaded into programs that have no sanitizer.
  string(REGEX REPLACE "-f(no-)?sanitize[^ ]*" "" CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS}")
  steptrace_warnings(steptrace_probe)
  set_target_properties(steptrace_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  install(TARGETS steptrace_probe DESTINATION lib)
  install(FILES steptrace.h TYPE INCLUDE)
endif()
