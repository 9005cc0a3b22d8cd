#include "access/rpc_gate.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/server_context.h>

#include "trace/rpc_status.h"

namespace steptrace {
namespace {

using Metadata = grpc::AuthMetadataProcessor::InputMetadata;

std::string TextOf(const grpc::string_ref& text) { return {text.data(), text.size()}; }

std::string Find(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : TextOf(found->second);
}

Caller CallerOf(const Metadata& metadata, const grpc::AuthContext* connection) {
  Caller caller = {Find(metadata, "authorization")};
  if (connection == nullptr ||
      connection->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty())
    return caller;
  const auto names = connection->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME);
  caller.certificate = names.empty() ? "" : TextOf(names[0]);
  return caller;
}

class OuterGate : public grpc::AuthMetadataProcessor {
 public:
  explicit OuterGate(const Gate& gate) : gate_(gate) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* connection,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    if (Find(metadata, ":path").starts_with("/grpc.health.v1.Health/")) return grpc::Status::OK;
    return ToGrpc(gate_.Admit(CallerOf(metadata, connection), Role::kAny).status());
  }

 private:
  const Gate& gate_;
};

}  // namespace

Caller CallerOf(const grpc::ServerContextBase& context) {
  Caller caller = CallerOf(context.client_metadata(), context.auth_context().get());
  caller.peer = context.peer();
  return caller;
}

std::shared_ptr<grpc::AuthMetadataProcessor> MakeOuterGate(const Gate& gate) {
  return std::make_shared<OuterGate>(gate);
}

}  // namespace steptrace
