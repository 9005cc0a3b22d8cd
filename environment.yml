# What steptrace needs to build without root, on any Linux. See docs/install.md.
name: steptrace
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - gcc=14
  - gxx=14
  # What is built runs wherever glibc is this new.
  - sysroot_linux-64=2.28
  - ccache
  - cmake>=3.25
  - ninja
  - pkg-config
  - cli11
  - fmt
  - isa-l
  - jemalloc
  - libabseil
  - libevent
  - libgrpc
  - libprotobuf
  - openssl
  - prometheus-cpp
  - re2
  - rocksdb
  - simdjson
  - spdlog>=1.15
  - xxhash
  - zstd
  # For the tests and the packages.
  - git
  - gmock
  - gtest
  - patchelf
  - prometheus
  - python=3.12
  - rapidcheck
  - zlib
