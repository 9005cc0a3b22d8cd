add_library(steptrace_trace STATIC
  block_decoder.cc
  block_encoder.cc
  block_model.cc
  block_packer.cc
  bounded_parse.cc
  capture_encoder.cc
  compression.cc
  dictionary.cc
  event_table.cc
  file.cc
  flaws.cc
  frame.cc
  intervals.cc
  memory_levels.cc
  name_totals.cc
  quantities.cc
  step_parts.cc
  step_cutter.cc
  step_summarizer.cc
  step_details.cc
  text.cc
  vocabulary.cc)
steptrace_target(steptrace_trace)
target_link_libraries(steptrace_trace
  PUBLIC steptrace_messages absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::status
         absl::statusor fmt::fmt
  PRIVATE PkgConfig::xxhash PkgConfig::zstd simdjson::simdjson)
