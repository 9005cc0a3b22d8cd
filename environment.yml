# What steptrace needs to build without root, on any Linux. See docs/install.md.
name: steptrace
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - gcc=16
  - gxx=16
  # What is built runs wherever glibc is this new.
  - sysroot_linux-64=2.28
  - ccache
  - cmake>=4.4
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
  - librdkafka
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
  - maven
  - openjdk=25
  - patchelf
  - prometheus
  - python=3.14
  - rapidcheck
  - zlib
