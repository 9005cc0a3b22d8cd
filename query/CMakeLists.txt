add_library(steptrace_query STATIC
  job_view.cc
  jobs.cc
  kernels.cc
  query_service.cc
  status.cc
  steps.cc
  timeline.cc)
steptrace_target(steptrace_query)
target_link_libraries(steptrace_query
  PUBLIC steptrace_analysis steptrace_storage
  PRIVATE steptrace_services)
