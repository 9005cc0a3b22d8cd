// Protobuf's wire format, read a field at a time, since a whole message cannot pass 2 GB.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "agent/formats/input_window.h"
#include "trace/wire_field.h"

namespace steptrace {

// After a failure it gives nothing more, and status() says why: kUnavailable if the input ended
// early.
class WireStream {
 public:
  explicit WireStream(InputWindow& input) : input_(input) {}

  // Calls `visit(field)` for each field of the message that fills the next `size` bytes, or else
  // the input. For a field with bytes, `visit` may call Take or ForEach once; if not, they are
  // skipped.
  template <typename Visit>
  void ForEach(std::optional<uint64_t> size, Visit visit) {
    const uint64_t end = size ? position_ + *size : kLargest;
    while (position_ < end && (Fill(2 * kMaxVarintBytes) || size.has_value()) && status_.ok()) {
      ByteReader in(input_.text());
      WireField field;
      if (!field.ReadHead(in)) return in.ok() || !input_.at_last() ? Fail() : RanOut();
      Advance(input_.size() - in.left());
      const uint64_t length = field.has_bytes ? field.value : 0;
      if (position_ > end || length > end - position_) return Fail();
      const uint64_t field_end = position_ + length;
      visit(field);
      while (position_ < field_end && status_.ok()) {
        if (!Fill(1)) return RanOut();
        Advance(std::min<uint64_t>(field_end - position_, input_.size()));
      }
    }
  }

  // Valid until the next call.
  std::string_view Take(const WireField& field) {
    if (!field.has_bytes || field.value > kLargestTaken) {
      Fail();
    } else if (Fill(field.value); input_.size() < field.value) {
      RanOut();
    }
    return status_.ok() ? input_.text().substr(0, field.value) : std::string_view();
  }

  void Fail() { Note(absl::DataLossError("it is not valid protobuf")); }
  void Note(const absl::Status& status) { status_.Update(status); }
  const absl::Status& status() const { return status_; }

 private:
  static constexpr uint64_t kLargest = uint64_t{1} << 62;
  static constexpr uint64_t kLargestTaken = uint64_t{1} << 30;

  // Gets `bytes` into the window if there are that many. False if there are none.
  bool Fill(size_t bytes) {
    while (input_.size() < bytes && !input_.at_last() && status_.ok()) status_ = input_.Extend();
    return input_.size() > 0;
  }
  void Advance(size_t bytes) {
    input_.ConsumeTo(input_.begin() + bytes);
    position_ += bytes;
  }
  void RanOut() { status_.Update(absl::UnavailableError("it ends in the middle of a record")); }

  InputWindow& input_;
  uint64_t position_ = 0;
  absl::Status status_;
};

}  // namespace steptrace
