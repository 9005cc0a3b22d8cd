// Decides who may do what to which jobs, for gRPC and HTTP alike. See docs/security.md.
#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "trace/job_scope.h"

namespace steptrace {

// A reader may also scrape, and an admin may do everything. The first is what any caller who is
// known at all may do, and the last is for the other collectors of a cluster.
enum class Role : uint8_t { kAny, kScrape, kRead, kWrite, kAdmin, kPeer };

struct Caller {
  // The value of its Authorization header.
  std::string authorization;
  // The common name in its certificate, if it has shown one that passed.
  std::optional<std::string> certificate;
  // As gRPC gives it: "ipv4:127.0.0.1:40000".
  std::string peer;
};

struct GateOptions {
  // Lines of roles, a credential, and the starts of job names. Empty for none.
  std::filesystem::path access_file;
  bool needs_certificate = false;
};

// Thread-safe.
class Gate {
 public:
  // For a server that only its own user can reach. It admits everyone to everything.
  Gate() = default;
  static absl::StatusOr<std::unique_ptr<Gate>> Make(GateOptions options);

  // Fails with kUnauthenticated or kPermissionDenied. A change to the file counts within a second.
  absl::StatusOr<JobScope> Admit(const Caller& caller, Role role) const;

  bool checks_credentials() const {
    return options_ && (options_->needs_certificate || !options_->access_file.empty());
  }
  // The port that gRPC listens on. Without credentials, it tells the server's own user from others.
  void set_port(int port) { port_ = port; }

 private:
  struct Grant {
    uint32_t roles;
    JobScope jobs;
  };
  // By the SHA-256 of the credential, so that the time a search takes says nothing of any token.
  using Grants = absl::flat_hash_map<std::string, std::vector<Grant>>;

  static absl::Status AddLine(const std::string& line, Grants& grants);
  // Keeps the lines that are sound, and fails if any is not. It needs the mutex.
  absl::Status Reload() const;

  std::optional<GateOptions> options_;
  std::atomic<int> port_ = 0;
  mutable std::mutex mutex_;
  mutable Grants grants_;
  mutable std::optional<absl::StatusOr<std::string>> text_;
  mutable std::chrono::steady_clock::time_point next_reload_;
};

}  // namespace steptrace
