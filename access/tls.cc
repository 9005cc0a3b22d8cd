#include "access/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "access/secrets.h"
#include "trace/file.h"
#include "trace/status.h"

namespace steptrace {
namespace {

absl::Status Unusable(const std::string& path, std::string_view what) {
  RETURN_IF_ERROR(ReadWholeFile(path).status());
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return Error(Code::kFailedPrecondition, "{} is not {} ({})", path, what,
               reason != nullptr ? reason : "no reason is given");
}

}  // namespace

absl::StatusOr<TlsContext> LoadTls(const TlsFiles& files) {
  ERR_clear_error();
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* const tls = context.get();
  SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
  // A resumed session would outlast a change of authorities.
  SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(tls, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(tls, 0);
  // By default it would ask the terminal for a key's password.
  SSL_CTX_set_default_passwd_cb(tls, [](char*, int, int, void*) { return 0; });
  if (!files.certificate.empty()) {
    if (SSL_CTX_use_certificate_chain_file(tls, files.certificate.c_str()) != 1)
      return Unusable(files.certificate, "a certificate in PEM");
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(tls))) < 0)
      return Error(Code::kFailedPrecondition, "the certificate {} has expired", files.certificate);
    RETURN_IF_ERROR(ReadSecrets(files.key).status());
    if (SSL_CTX_use_PrivateKey_file(tls, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
      return Unusable(files.key, "the key of " + files.certificate + ", in PEM with no password");
  }
  if (files.authorities.empty()) return context;
  if (SSL_CTX_load_verify_locations(tls, files.authorities.c_str(), nullptr) != 1)
    return Unusable(files.authorities, "a list of certificates in PEM");
  // A caller with no certificate is let in as far as the gate, for the health check's sake.
  SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, nullptr);
  return context;
}

}  // namespace steptrace
