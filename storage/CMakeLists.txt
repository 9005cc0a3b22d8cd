add_library(steptrace_storage STATIC
  backup.cc
  changes.cc
  compaction.cc
  database.cc
  keys.cc
  readers.cc
  sequence_mark.cc
  snapshot.cc
  store.cc)
steptrace_target(steptrace_storage)
target_link_libraries(steptrace_storage
  PUBLIC steptrace_trace
  PRIVATE PkgConfig::rocksdb spdlog::spdlog)
