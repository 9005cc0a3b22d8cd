add_library(steptrace_cli STATIC
  address.cc
  caveats_output.cc
  channel.cc
  cluster_flags.cc
  commands/agent.cc
  commands/backup.cc
  commands/collector.cc
  commands/commands.cc
  commands/delete.cc
  commands/diff.cc
  commands/export.cc
  commands/goodput.cc
  commands/import.cc
  commands/incidents.cc
  commands/input.cc
  commands/jobs.cc
  commands/kernels.cc
  commands/memory.cc
  commands/open.cc
  commands/ops.cc
  commands/overview.cc
  commands/placement.cc
  commands/report.cc
  commands/restore.cc
  commands/run.cc
  commands/run_agent.cc
  commands/simulate.cc
  commands/status.cc
  commands/step.cc
  commands/steps.cc
  commands/stragglers.cc
  commands/top.cc
  commands/verify.cc
  commands/why.cc
  comparison_output.cc
  completion.cc
  connection.cc
  daemon.cc
  flags.cc
  follow.cc
  grpc_setup.cc
  importing.cc
  members_output.cc
  node_agent.cc
  output_file.cc
  overview_output.cc
  progress_bar.cc
  query_client.cc
  record.cc
  report_output.cc
  rpc_server.cc
  run/agent_client.cc
  run/child.cc
  run/job_environment.cc
  run/own_agent.cc
  run/summary.cc
  shared_flags.cc
  step_output.cc
  state_home.cc
  table.cc
  terminal.cc
  timeline_drawing.cc
  units.cc
  web/html.cc
  web/moment.cc
  web/pages.cc)
steptrace_target(steptrace_cli)
set_source_files_properties(flags.cc PROPERTIES COMPILE_DEFINITIONS
                            STEPTRACE_VERSION="${PROJECT_VERSION}")
file(READ web/page.css page_css)
file(READ web/page.js page_js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS web/page.css web/page.js)
configure_file(web/assets.h.in web/assets.h @ONLY)
set_source_files_properties(web/pages.cc PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR})
target_link_libraries(steptrace_cli
  PUBLIC steptrace_agent steptrace_cluster steptrace_collector steptrace_query
  PRIVATE steptrace_services gRPC::grpc++_reflection absl::strings absl::synchronization
          absl::time absl::cleanup CLI11::CLI11 PkgConfig::isal PkgConfig::libevent
          PkgConfig::libre2 simdjson::simdjson spdlog::spdlog)

add_executable(steptrace main.cc)
steptrace_target(steptrace)
target_link_libraries(steptrace PRIVATE steptrace_cli OpenSSL::Crypto spdlog::spdlog)
# Records are many small allocations, freed on other threads. Sanitizers bring their own allocator.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(steptrace PRIVATE PkgConfig::jemalloc)
endif()
set_target_properties(steptrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(steptrace steptrace_python)
install(TARGETS steptrace)
