add_library(steptrace_analysis STATIC
  alignment.cc health.cc host_sums.cc lateness.cc stages.cc trends.cc wording.cc
 
  rolling_window.cc
  rollup.cc
  roster.cc
  step_statistics.cc
  verdict.cc)
steptrace_target(steptrace_analysis)
target_link_libraries(steptrace_analysis PUBLIC steptrace_trace)
