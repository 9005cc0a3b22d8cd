add_library(steptrace_agent STATIC
  agent.cc
  file_listing.cc
  formats/chrome_json.cc
  formats/chrome_trace.cc
  formats/decompressor.cc
  formats/event_builder.cc
  formats/event_matcher.cc
  formats/exported.cc
  formats/format.cc
  formats/input_window.cc
  formats/json_repair.cc
  formats/json_scan.cc
  formats/kernel_kinds.cc
  formats/kineto.cc
  formats/log.cc
  formats/plain_chrome.cc
  formats/prematcher.cc
  formats/shapes.cc
  formats/tf1.cc
  formats/timelines_chart.cc
  formats/xla.cc
  formats/xplane.cc
  formats/xplane_index.cc
  identity.cc
  importer.cc
  ledger.cc
  live/agent_service.cc
  live/backlog.cc
  live/event_stream.cc
  live/gpu_monitor.cc
  live/live_capture.cc
  live/live_shapes.cc
  live/nvml_library.cc
  live/probe_server.cc
  live/probed_process.cc
  live/process_end.cc
  live/process_gpus.cc
  live/process_identity.cc
  live/user_socket.cc
  live/stretch_figures.cc
  logs/log_captures.cc
  logs/log_follower.cc
  logs/log_line.cc
  logs/log_reader.cc
  logs/log_rules.cc
  simulation/schedule.cc
  simulation/simulator.cc
  spool.cc
  uplink.cc
  watcher.cc)
steptrace_target(steptrace_agent)
target_link_libraries(steptrace_agent
  PUBLIC steptrace_trace PkgConfig::libre2
  PRIVATE steptrace_services absl::strings absl::time PkgConfig::isal PkgConfig::zstd simdjson::simdjson
          spdlog::spdlog ${CMAKE_DL_LIBS})
if(STEPTRACE_NVIDIA_HEADERS)
  set_source_files_properties(live/nvml_library.cc PROPERTIES
                              COMPILE_OPTIONS "-isystem${STEPTRACE_NVIDIA_HEADERS}")
endif()

# The built-in log rules, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS logs/built_in.rules)
file(READ logs/built_in.rules rules)
file(CONFIGURE OUTPUT built_in_rules.inc CONTENT "R\"rules(@rules@)rules\"\n" @ONLY)
target_include_directories(steptrace_agent PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(probe)
add_subdirectory(python)
