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
  folder.cc
  frame.cc
  intervals.cc
  memory_levels.cc
  name_totals.cc
  nearest.cc
  quantities.cc
  step_parts.cc
  step_checks.cc
  step_cutter.cc
  step_summarizer.cc
  step_details.cc
  subtotals.cc
  text.cc
  totals_writer.cc
  vocabulary.cc)
steptrace_target(steptrace_trace)
target_link_libraries(steptrace_trace
  PUBLIC steptrace_messages absl::btree absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::function_ref
         absl::status absl::statusor fmt::fmt
  PRIVATE absl::strings absl::time PkgConfig::xxhash PkgConfig::zstd simdjson::simdjson)
