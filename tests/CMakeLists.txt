find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

add_library(test_support STATIC fuzz/targets.cc support/traces.cc)
steptrace_target(test_support)
target_compile_definitions(test_support PUBLIC STEPTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC steptrace_cli GTest::gmock simdjson::simdjson ZLIB::ZLIB)

add_library(fuzz_main OBJECT fuzz/main.cc)
steptrace_target(fuzz_main)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer")
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_main test_support -fsanitize=fuzzer)
endif()

# It is loaded before any sanitizer's own library.
add_library(faults MODULE faults/shim.cc)
steptrace_warnings(faults)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)

add_executable(steptrace_tests
  agent/chrome_damage_test.cc
  agent/chrome_trace_test.cc
  agent/corpus_test.cc
  agent/identity_test.cc
  agent/live_test.cc
  agent/logs_test.cc
  agent/other_formats_test.cc
  agent/spool_test.cc
  agent/uplink_test.cc
  analysis/diagnosis_test.cc
  analysis/rolling_window_test.cc
  analysis/roster_test.cc
  cli/output_test.cc
  collector/ingest_test.cc
  collector/retention_test.cc
  collector/store_test.cc
  fuzz/quick_test.cc
  query/totals_test.cc
  query/verify_test.cc
  storage/rocksdb_crc_test.cc
  trace/block_codec_test.cc
  trace/bounded_parse_test.cc
  trace/figures_test.cc
  trace/intervals_test.cc
  trace/parallel_test.cc)
steptrace_target(steptrace_tests)
target_link_libraries(steptrace_tests PRIVATE test_support steptrace_services GTest::gtest_main
                      rapidcheck)
# GCC's wrong guesses at RapidCheck's virtual calls raise false warnings of overflow.
set_source_files_properties(fuzz/quick_test.cc PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:-fno-devirtualize-speculatively>)
include(GoogleTest)
gtest_discover_tests(steptrace_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

add_executable(ring_tests agent/ring_test.cc ${PROJECT_SOURCE_DIR}/agent/probe/ring_writer.cc)
steptrace_target(ring_tests)
target_link_libraries(ring_tests PRIVATE GTest::gtest_main)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_options(ring_tests PRIVATE -fsanitize=thread -O1 -g1)
  target_link_options(ring_tests PRIVATE -fsanitize=thread)
endif()
add_test(NAME Ring COMMAND ring_tests)

add_executable(train ${PROJECT_SOURCE_DIR}/examples/train.c)
steptrace_warnings(train)
target_link_libraries(train PRIVATE steptrace_probe)

add_executable(probe_cost bench/probe_cost.cc)
steptrace_target(probe_cost)
target_link_libraries(probe_cost PRIVATE steptrace_probe)

add_executable(bare_pass bench/bare_pass.cc)
steptrace_target(bare_pass)
target_link_libraries(bare_pass PRIVATE steptrace_agent simdjson::simdjson)

add_executable(reference reference.cc)
steptrace_target(reference)
target_link_libraries(reference PRIVATE steptrace_cli absl::strings)

add_executable(fleet bench/fleet.cc)
steptrace_target(fleet)
target_link_libraries(fleet PRIVATE steptrace_cli)

if(STEPTRACE_NVIDIA_HEADERS)
  add_subdirectory(gpu/stand_ins)
endif()
