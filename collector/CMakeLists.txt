add_library(steptrace_collector STATIC
  applier.cc
  collector.cc
  committer.cc
  exposition.cc
  http_server.cc
  index_ranges.cc
  ingest_service.cc
  job_writer.cc
  rolling_metrics.cc
  stall_watch.cc)
steptrace_target(steptrace_collector)
target_link_libraries(steptrace_collector
  PUBLIC steptrace_analysis steptrace_storage
  PRIVATE steptrace_services PkgConfig::prometheus spdlog::spdlog ${civetweb_LIBRARY})
