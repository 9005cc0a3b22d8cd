# Loading gRPC, Abseil, protobuf and RocksDB takes longer than most queries do. Their packages'
# CMake files name only the shared libraries, so this points those targets at the archives beside
# them. OpenSSL and the other C libraries stay shared.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^(absl|gRPC|protobuf)::")
foreach(target IN LISTS imported)
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "SHARED_LIBRARY|UNKNOWN_LIBRARY")
    continue()
  endif()
  get_target_property(library ${target} LOCATION)
  string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${library})
  set_target_properties(${target} PROPERTIES IMPORTED_CONFIGURATIONS RELEASE
                        IMPORTED_LOCATION_RELEASE ${archive})
  if(target MATCHES "::(base|grpc|libprotobuf)$")
    string(APPEND linked_in "${archive}\n")
  endif()
endforeach()

find_library(STEPTRACE_ROCKSDB_ARCHIVE librocksdb.a REQUIRED)
set_target_properties(PkgConfig::rocksdb PROPERTIES INTERFACE_LINK_LIBRARIES
                      "${STEPTRACE_ROCKSDB_ARCHIVE};snappy;lz4;bz2;z;zstd")
string(APPEND linked_in "${STEPTRACE_ROCKSDB_ARCHIVE}\n")
