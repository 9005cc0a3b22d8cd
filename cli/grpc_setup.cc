#include "cli/grpc_setup.h"

#include <grpc/grpc.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace steptrace {

// gRPC logs each failure that it also returns, and we report those in our own words. It is never
// shut down, because that can make a command wait for its threads at exit.
void InitGrpcOnce() {
  [[maybe_unused]] static const bool done = [] {
    setenv("GRPC_VERBOSITY", "NONE", 0);
    // Debian leaves this debugging aid on, and it slows every lock that gRPC takes.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc_init();
    return true;
  }();
}

void WatchTlsFiles(const TlsFiles& files, grpc::experimental::TlsCredentialsOptions& options) {
  if (files.certificate.empty() && files.authorities.empty()) return;
  options.set_certificate_provider(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.authorities, 1));
  if (!files.certificate.empty()) options.watch_identity_key_cert_pairs();
  if (!files.authorities.empty()) options.watch_root_certs();
}

}  // namespace steptrace
