#include "access/gate.h"

#include <openssl/sha.h>
#include <spdlog/spdlog.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "access/local_user.h"
#include "access/secrets.h"
#include "trace/status.h"
#include "trace/text.h"
#include "trace/vocabulary.h"

namespace steptrace {
namespace {

constexpr std::array<std::string_view, 6> kRoleNames = {"",      "scrape", "read",
                                                        "write", "admin",  "peer"};
constexpr std::string_view kCertificate = "cert:";

uint32_t Bit(Role role) { return 1U << static_cast<int>(role); }

uint32_t Allowed(Role role) {
  if (role == Role::kAdmin) return ~0U;
  return Bit(Role::kAny) | Bit(role) | (role == Role::kRead ? Bit(Role::kScrape) : 0);
}

// The kind keeps a token from passing for a certificate's name.
std::string Digest(bool of_certificate, std::string_view credential) {
  std::string digest(SHA256_DIGEST_LENGTH + 1, of_certificate ? 'c' : 't');
  SHA256(reinterpret_cast<const unsigned char*>(credential.data()), credential.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// A browser can give it only as a password.
std::string TokenOf(const std::string& authorization) {
  std::string value = authorization.substr(authorization.rfind(' ') + 1);
  if (absl::StartsWithIgnoreCase(authorization, "Bearer ")) return value;
  std::string login;
  if (!absl::StartsWithIgnoreCase(authorization, "Basic ") || !absl::Base64Unescape(value, &login))
    return "";
  return login.substr(login.find(':') + 1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Gate>> Gate::Make(GateOptions options) {
  auto gate = std::make_unique<Gate>();
  const std::filesystem::path& file = gate->options_.emplace(std::move(options)).access_file;
  if (file.empty()) return gate;
  RETURN_IF_ERROR(gate->Reload());
  if (gate->grants_.empty())
    return Error(Code::kFailedPrecondition, "{} lets nobody in", file.string());
  return gate;
}

absl::Status Gate::AddLine(const std::string& line, Grants& grants) {
  std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find(words, '#', [](const std::string& word) { return word[0]; }),
              words.end());
  if (words.empty()) return absl::OkStatus();
  Grant grant = {};
  for (const std::string& name : std::vector<std::string>(absl::StrSplit(words[0], ','))) {
    const auto* const found = std::ranges::find(kRoleNames, name);
    if (found == kRoleNames.end() || name.empty() || words.size() < 2) {
      return absl::FailedPreconditionError(
          "a line is ROLE TOKEN [JOB-PREFIX...], and a role is write, read, admin, scrape or peer");
    }
    grant.roles |= Allowed(static_cast<Role>(found - kRoleNames.begin()));
  }
  grant.jobs.prefixes.assign(words.begin() + 2, words.end());
  for (const std::string& prefix : grant.jobs.prefixes) {
    if (!CheckJobName(prefix).ok() || prefix.ends_with('*'))
      return absl::FailedPreconditionError("a prefix is the start of a job's name, with no *");
  }
  const bool of_certificate = words[1].starts_with(kCertificate) && words[1] != kCertificate;
  if (!of_certificate) RETURN_IF_ERROR(CheckToken(words[1]));
  grants[Digest(of_certificate, words[1].substr(of_certificate ? kCertificate.size() : 0))]
      .push_back(std::move(grant));
  return absl::OkStatus();
}

absl::Status Gate::Reload() const {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_reload_) return absl::OkStatus();
  next_reload_ = now + std::chrono::seconds(1);
  const absl::StatusOr<std::string> text = ReadSecrets(options_->access_file);
  if (text_ == text) return absl::OkStatus();
  if (std::exchange(text_, text)) spdlog::info("{} has changed", options_->access_file.string());
  grants_.clear();
  absl::Status status = text.status();
  int number = 0;
  const std::vector<std::string> lines = absl::StrSplit(WithUnixLineEnds(text.value_or("")), '\n');
  for (const std::string& line : lines) {
    status.Update(Within(fmt::format("{}, line {}", options_->access_file.string(), ++number),
                         AddLine(line, grants_)));
  }
  return status;
}

absl::StatusOr<JobScope> Gate::Admit(const Caller& caller, Role role) const {
  if (!options_) return JobScope();
  if (options_->needs_certificate && !caller.certificate)
    return absl::UnauthenticatedError("it needs a client certificate");
  if (options_->access_file.empty()) {
    if (role != Role::kAdmin || IsOurUser(caller.peer, port_)) return JobScope();
    return absl::PermissionDeniedError(
        "with no --access file, only its own user, on its own host, has the role admin");
  }
  const bool by_certificate = caller.authorization.empty();
  const std::string digest = Digest(by_certificate, by_certificate ? caller.certificate.value_or("")
                                                                   : TokenOf(caller.authorization));
  const std::lock_guard lock(mutex_);
  if (const absl::Status status = Reload(); !status.ok())
    spdlog::error("{}. That is passed over", Message(status));
  const auto found = grants_.find(digest);
  if (!text_->ok())
    return absl::UnauthenticatedError("it cannot use its --access file. Its log says why");
  if (found == grants_.end() && by_certificate && caller.certificate) {
    return Error(Code::kUnauthenticated, "it needs a token, since cert:{} has no role",
                 Printable(*caller.certificate));
  }
  if (found == grants_.end())
    return absl::UnauthenticatedError(by_certificate ? "it needs a token" : "the token is wrong");
  JobScope jobs;
  for (const Grant& grant : found->second) {
    if ((grant.roles & Bit(role)) == 0) continue;
    if (grant.jobs.all()) return JobScope();
    jobs.prefixes.append_range(grant.jobs.prefixes);
  }
  if (!jobs.prefixes.empty() && role != Role::kPeer) return jobs;
  return Error(Code::kPermissionDenied, "this needs the role {}, which the {} does not have",
               kRoleNames[static_cast<int>(role)], by_certificate ? "certificate" : "token");
}

}  // namespace steptrace
