// Certificates and keys, in PEM files.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

struct ssl_ctx_st;

namespace steptrace {

// Any may be empty, but the first two come together.
struct TlsFiles {
  // Our own, with any intermediate ones after it.
  std::string certificate;
  std::string key;
  // Those that the other side's certificate must be signed by.
  std::string authorities;
};

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// For a server, with the files as they are now. Its errors name the file and the cause, which those
// of gRPC do not, so it also serves to check a client's files.
absl::StatusOr<TlsContext> LoadTls(const TlsFiles& files);

}  // namespace steptrace
