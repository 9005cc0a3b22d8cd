add_library(steptrace_agent STATIC
  agent.cc
  file_listing.cc
  formats/chrome_json.cc
  formats/chrome_trace.cc
  formats/event_builder.cc
  formats/event_matcher.cc
  formats/format.cc
  formats/input_window.cc
  formats/json_repair.cc
  formats/json_scan.cc
  formats/kernel_kinds.cc
  formats/kineto.cc
  formats/tf1.cc
  frame.cc
  identity.cc
  importer.cc
  ledger.cc
  simulator.cc
  spool.cc
  uplink.cc
  watcher.cc)
steptrace_target(steptrace_agent)
target_link_libraries(steptrace_agent
  PUBLIC steptrace_trace
  PRIVATE steptrace_services PkgConfig::isal PkgConfig::libre2 simdjson::simdjson spdlog::spdlog)
