// Reading an answer that comes in pieces, from a collector that may die half way.
#pragma once

#include <vector>

#include "trace/rpc_status.h"

namespace steptrace {

// Passes the stream's pieces to `take`, and stops at its first failure. With `hold`, the first few
// megabytes wait for the call's end, so that a failure leaves nothing taken and another collector
// can be asked. `begun` tells whether any was taken.
template <typename Piece, typename Context, typename Stream, typename Take>
absl::Status TakePieces(Context& call, Stream& stream, bool hold, bool& begun, Take take) {
  constexpr size_t kHeldBytes = size_t{4} << 20;
  std::vector<Piece> held;
  absl::Status taken;
  const auto release = [&] {
    for (Piece& piece : held) {
      begun = true;
      if (taken.ok()) taken = take(piece);
    }
    held.clear();
  };
  size_t bytes = 0;
  for (Piece piece; stream.Read(&piece); piece = {}) {
    hold = hold && (bytes += piece.ByteSizeLong()) < kHeldBytes;
    held.push_back(std::move(piece));
    if (!hold) release();
    if (!taken.ok()) call.TryCancel();
  }
  const absl::Status status = FromGrpc(stream.Finish());
  if (status.ok()) release();
  taken.Update(status);
  return taken;
}

}  // namespace steptrace
