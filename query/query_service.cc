#include "query/query_service.h"

#include <mutex>

#include <grpcpp/channel.h>
#include "query/answers.h"
#include "query/held_pieces.h"
#include "query/inquiries.h"
#include "steptrace/v1/query.grpc.pb.h"
#include "storage/backup.h"
#include "trace/rpc_status.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using Context = grpc::ServerContext;
using Stub = pb::Query::Stub;

template <typename Request, typename Response>
struct Question {
  const Request& request;
  grpc::Status (Stub::*there)(grpc::ClientContext*, const Request&, Response*);
  std::function<absl::StatusOr<Response>(const Snapshot&, const Request&)> here;

  absl::Status Put(const Source& source, Response& response) const {
    if (source.here == nullptr)
      return FromGrpc((Stub(source.channel).*there)(source.call, request, &response));
    ASSIGN_OR_RETURN(response, here(*source.here, request));
    return absl::OkStatus();
  }
};

template <typename Request, typename Response, typename Here>
Question(const Request&, grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*),
         Here) -> Question<Request, Response>;

template <typename Piece>
absl::Status Send(grpc::ServerWriter<Piece>& writer, const Piece& piece) {
  return writer.Write(piece) ? absl::OkStatus() : absl::CancelledError("the client is gone");
}

class QueryService : public pb::Query::Service {
 public:
  QueryService(const Shards& shards, const Gate& gate) : shards_(shards), inquiries_(gate) {}

  grpc::Status Jobs(Context* context, const pb::JobsRequest* request,
                    pb::JobsResponse* response) override {
    return OfAll(context, Question{*request, &Stub::Jobs, AnswerJobs}, response);
  }

  grpc::Status Steps(Context* context, const pb::StepsRequest* request,
                     grpc::ServerWriter<pb::StepsResponse>* writer) override {
    return InPieces(context, &Stub::Steps, AnswerSteps, *request, *writer);
  }

  grpc::Status Kernels(Context* context, const pb::KernelsRequest* request,
                       pb::KernelsResponse* response) override {
    return OfJobs(context, {request->job()}, Question{*request, &Stub::Kernels, AnswerKernels},
                  response);
  }

  grpc::Status Overview(Context* context, const pb::ReportRequest* request,
                        pb::OverviewResponse* response) override {
    return Report(context, &Stub::Overview, AnswerOverview, *request, response);
  }

  grpc::Status Ops(Context* context, const pb::ReportRequest* request,
                   pb::OpsResponse* response) override {
    return Report(context, &Stub::Ops, AnswerOps, *request, response);
  }

  grpc::Status Input(Context* context, const pb::ReportRequest* request,
                     pb::InputResponse* response) override {
    return Report(context, &Stub::Input, AnswerInput, *request, response);
  }

  grpc::Status Memory(Context* context, const pb::ReportRequest* request,
                      pb::MemoryResponse* response) override {
    return Report(context, &Stub::Memory, AnswerMemory, *request, response);
  }

  grpc::Status Placement(Context* context, const pb::ReportRequest* request,
                         pb::PlacementResponse* response) override {
    return Report(context, &Stub::Placement, AnswerPlacement, *request, response);
  }

  grpc::Status Incidents(Context* context, const pb::ReportRequest* request,
                         pb::IncidentsResponse* response) override {
    return Report(context, &Stub::Incidents, AnswerIncidents, *request, response);
  }

  grpc::Status Stragglers(Context* context, const pb::ReportRequest* request,
                          pb::StragglersResponse* response) override {
    return Report(context, &Stub::Stragglers, AnswerStragglers, *request, response);
  }

  grpc::Status Why(Context* context, const pb::ReportRequest* request,
                   pb::WhyResponse* response) override {
    return Report(context, &Stub::Why, AnswerWhy, *request, response);
  }

  grpc::Status Goodput(Context* context, const pb::ReportRequest* request,
                       pb::GoodputResponse* response) override {
    return Report(context, &Stub::Goodput, AnswerGoodput, *request, response);
  }

  grpc::Status Diff(Context* context, const pb::DiffRequest* request,
                    pb::Comparison* response) override {
    std::vector jobs = {request->before().job(), request->after().job()};
    if (jobs[0] == jobs[1]) jobs.pop_back();
    return OfJobs(context, jobs, Question{*request, &Stub::Diff, AnswerDiff}, response);
  }

  grpc::Status Top(Context* context, const pb::TopRequest* request,
                   pb::TopResponse* response) override {
    const Question question{*request, &Stub::Top, AnswerTop};
    return request->job().empty() ? OfAll(context, question, response)
                                  : OfJobs(context, {request->job()}, question, response);
  }

  grpc::Status Export(Context* context, const pb::ExportRequest* request,
                      grpc::ServerWriter<pb::ExportResponse>* writer) override {
    return InPieces(context, &Stub::Export, AnswerExport, *request, *writer);
  }

  grpc::Status Status(Context* context, const pb::StatusRequest* request,
                      pb::StatusResponse* response) override {
    return inquiries_.Serve(*context, Role::kRead, [&](Inquiry& inquiry) {
      RETURN_IF_ERROR(Gather(inquiry, Question{*request, &Stub::Status, AnswerStatus}, *response));
      if (!inquiry.relay) CompleteStatus(shards_, *response);
      return absl::OkStatus();
    });
  }

  grpc::Status Verify(Context* context, const pb::VerifyRequest* request,
                      pb::VerifyResponse* response) override {
    if (context->client_metadata().contains(kRelayKey) &&
        !shards_.store().Read().Membership().value_or(std::nullopt))
      return {grpc::PERMISSION_DENIED, "it is in no cluster, so it has no peers"};
    const Question question{*request, &Stub::Verify, AnswerVerify};
    return request->job().empty()
               ? OfAll(context, question, response, Role::kAdmin)
               : OfJobs(context, {request->job()}, question, response, Role::kAdmin);
  }

  grpc::Status Backup(Context* context, const pb::BackupRequest* /*request*/,
                      grpc::ServerWriter<pb::BackupResponse>* writer) override {
    return inquiries_.Serve(*context, Role::kAdmin, [&](Inquiry& inquiry) {
      if (!inquiry.reader.jobs.all() || inquiry.relay)
        return absl::PermissionDeniedError("a backup needs the role admin for all jobs");
      const Snapshot store = shards_.store().Read(&inquiry.reader);
      RETURN_IF_ERROR(
          WarnOfPart(store, "Take a backup from a collector of each shard", inquiry.caveats));
      pb::BackupResponse piece;
      return WriteBackup(store, [&](std::string_view bytes) {
        piece.set_data(bytes.data(), bytes.size());
        return Send(*writer, piece);
      });
    });
  }

 private:
  template <typename Request, typename Response>
  absl::Status Gather(Inquiry& inquiry, const Question<Request, Response>& question,
                      Response& whole) {
    std::mutex mutex;
    RETURN_IF_ERROR(shards_.AskAll(inquiry, [&](const Source& source) {
      Response part;
      RETURN_IF_ERROR(question.Put(source, part));
      const std::lock_guard lock(mutex);
      AddPart(std::move(part), whole);
      return absl::OkStatus();
    }));
    whole.set_lacking(inquiry.caveats.Lacking());
    return absl::OkStatus();
  }

  template <typename Request, typename Response>
  grpc::Status OfAll(Context* context, const Question<Request, Response>& question,
                     Response* response, Role role = Role::kRead) {
    return inquiries_.Serve(*context, role,
                            [&](Inquiry& inquiry) { return Gather(inquiry, question, *response); });
  }

  absl::Status AskOwner(Inquiry& inquiry, Shards::Jobs jobs, Shards::Ask ask) {
    return shards_.AskOwner(inquiry, jobs, [&](const Source& source) {
      RETURN_IF_ERROR(ask(source));
      for (const std::string& job : source.here != nullptr ? jobs : Shards::Jobs()) {
        inquiry.caveats.expired_steps +=
            source.here->Job(job).value_or(pb::JobState()).expired_steps();
      }
      return absl::OkStatus();
    });
  }

  template <typename Request, typename Response>
  grpc::Status OfJobs(Context* context, const std::vector<std::string>& jobs,
                      const Question<Request, Response>& question, Response* response,
                      Role role = Role::kRead) {
    return inquiries_.Serve(*context, role, [&](Inquiry& inquiry) {
      return AskOwner(inquiry, jobs,
                      [&](const Source& source) { return question.Put(source, *response); });
    });
  }

  template <typename Response>
  grpc::Status Report(Context* context,
                      grpc::Status (Stub::*there)(grpc::ClientContext*, const pb::ReportRequest&,
                                                  Response*),
                      absl::StatusOr<Response> (*answer)(const JobView&),
                      const pb::ReportRequest& request, Response* response) {
    const auto here = [answer](const Snapshot& store,
                               const pb::ReportRequest& of) -> absl::StatusOr<Response> {
      ASSIGN_OR_RETURN(const JobView view, JobView::Open(store, of.job(), of.filter()));
      return answer(view);
    };
    return OfJobs(context, {request.job()}, Question{request, there, here}, response);
  }

  template <typename Request, typename Piece>
  grpc::Status InPieces(
      Context* context,
      std::unique_ptr<grpc::ClientReader<Piece>> (Stub::*there)(grpc::ClientContext*,
                                                                const Request&),
      absl::Status (*here)(const Snapshot&, const Request&, Snapshot::Visitor<const Piece&>),
      const Request& request, grpc::ServerWriter<Piece>& writer) {
    return inquiries_.Serve(*context, Role::kRead, [&](Inquiry& inquiry) {
      const auto send = [&](const Piece& piece) {
        inquiry.begun = true;
        return Send(writer, piece);
      };
      return AskOwner(inquiry, {&request.job(), 1}, [&](const Source& source) {
        if (source.here != nullptr) return here(*source.here, request, send);
        Stub stub(source.channel);
        return TakePieces<Piece>(*source.call, *(stub.*there)(source.call, request), true,
                                 inquiry.begun, send);
      });
    });
  }

  const Shards& shards_;
  Inquiries inquiries_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeQueryService(const Shards& shards, const Gate& gate) {
  return std::make_shared<QueryService>(shards, gate);
}

}  // namespace steptrace
