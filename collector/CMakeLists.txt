add_library(steptrace_collector STATIC
  admin_service.cc
  applier.cc
  batch_check.cc
  collector.cc
  committer.cc
  expiry.cc
  exposition.cc
  http_server.cc
  index_ranges.cc
  ingest_service.cc
  job_writer.cc
  keeper.cc
  notable_times.cc
  rolling_metrics.cc
  stall_watch.cc)
steptrace_target(steptrace_collector)
target_link_libraries(steptrace_collector
  PUBLIC steptrace_access steptrace_analysis steptrace_storage
  PRIVATE steptrace_services PkgConfig::prometheus spdlog::spdlog PkgConfig::libevent
          OpenSSL::SSL)
