add_library(steptrace_query STATIC
  caveats.cc
  chrome_writer.cc
  chart_writer.cc
  comparison.cc
  devices.cc
  export.cc
  goodput.cc
  rank_steps.cc
  stragglers.cc
  top.cc
  why.cc
  incidents.cc
  inquiries.cc
  job_view.cc
  jobs.cc
  kernels.cc
  memory.cc
  ops.cc
  overview.cc
  placement.cc
  query_service.cc
  run_scan.cc
  shards.cc
  status.cc
  steps.cc
  timeline.cc
  recomputation.cc
  totals.cc
  verify.cc)
steptrace_target(steptrace_query)
target_link_libraries(steptrace_query
  PUBLIC steptrace_access steptrace_analysis steptrace_storage
  PRIVATE steptrace_services absl::time)
