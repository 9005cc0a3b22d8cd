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

# Nothing of ours calls it, so it would never be taken out of an archive.
add_library(steptrace_rocksdb_crc OBJECT rocksdb_crc.cc)
steptrace_target(steptrace_rocksdb_crc)
target_link_libraries(steptrace_rocksdb_crc PRIVATE PkgConfig::isal)
target_link_libraries(steptrace_storage
  INTERFACE $<TARGET_OBJECTS:steptrace_rocksdb_crc> PkgConfig::isal)
target_link_options(steptrace_storage
  INTERFACE $<IF:$<BOOL:${STEPTRACE_LINK_IN}>,LINKER:--allow-multiple-definition,LINKER:--export-dynamic-symbol=_ZN7rocksdb6crc32c6ExtendEjPKcm>)
