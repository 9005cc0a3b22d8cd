// Undoes the gzip or zstd of a file, piece by piece.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"

namespace steptrace {

class Decompressor {
 public:
  // For a file that starts with `head`, or null if it is not compressed.
  static std::unique_ptr<Decompressor> For(std::string_view head);

  virtual ~Decompressor() = default;

  // Takes from the front of `input`, and returns how much of `out` it filled. Where it does
  // neither, the data has ended or needs more input.
  virtual absl::StatusOr<size_t> Advance(std::string_view& input, std::span<char> out) = 0;
  // What it has taken ends with a whole member or frame.
  virtual bool whole() const = 0;
};

}  // namespace steptrace
