#include "query/caveats.h"

#include <grpcpp/client_context.h>
#include <grpcpp/server_context.h>

#include "absl/strings/str_join.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr const char* kExpired = "steptrace-expired-steps";
constexpr const char* kLacking = "steptrace-lacking-bin";
constexpr const char* kWarning = "steptrace-warning-bin";

// Clients refuse more than 8 KiB of metadata.
void AddTexts(const char* key, const std::set<std::string>& texts, grpc::ServerContext& call) {
  if (!texts.empty()) call.AddTrailingMetadata(key, absl::StrJoin(texts, ". ").substr(0, 1500));
}

}  // namespace

Caveats Caveats::Of(const grpc::ClientContext& call) {
  Caveats caveats;
  for (const auto& [key, value] : call.GetServerTrailingMetadata()) {
    const std::string_view text(value.data(), value.size());
    if (key == kExpired) caveats.expired_steps = ParseInteger(text).value_or(0);
    if (key == kLacking) caveats.lacking.insert(Printable(text));
    if (key == kWarning) caveats.warnings.insert(Printable(text));
  }
  return caveats;
}

void Caveats::AddTo(grpc::ServerContext& call) const {
  if (expired_steps > 0) call.AddTrailingMetadata(kExpired, std::to_string(expired_steps));
  AddTexts(kLacking, lacking, call);
  AddTexts(kWarning, warnings, call);
}

void Caveats::Add(const Caveats& more) {
  expired_steps += more.expired_steps;
  lacking.insert(more.lacking.begin(), more.lacking.end());
  warnings.insert(more.warnings.begin(), more.warnings.end());
}

std::string Caveats::Lacking() const { return ValidUtf8(absl::StrJoin(lacking, ". ")); }

}  // namespace steptrace
