// The flags that make a collector one of a cluster.
#pragma once

#include "cli/channel.h"
#include "cli/flags.h"
#include "cluster/options.h"

namespace steptrace {

class ClusterFlags {
 public:
  void AddTo(Flags& flags);

  // Absent without --kafka. `own` is what the collector serves with, and peers are taken to match.
  absl::StatusOr<std::optional<ClusterOptions>> Options(const TlsFiles& own,
                                                        bool has_access_file) const;

 private:
  ClusterOptions options_;
  std::vector<std::string> brokers_;
  std::string properties_;
  Credentials credentials_;
  // The first that was given of those which need --kafka.
  std::string dependent_;
};

}  // namespace steptrace
