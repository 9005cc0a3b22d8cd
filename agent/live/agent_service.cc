#include "agent/live/agent_service.h"

#include "agent/live/event_stream.h"
#include "steptrace/v1/agent.grpc.pb.h"
#include "trace/rpc_status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

class AgentService : public pb::Agent::Service {
 public:
  AgentService(ProbeServer& probes, Spool& spool, uid_t user, std::string collector)
      : probes_(probes),
        spool_(spool),
        user_(user),
        options_(probes.OptionsFor(user)),
        collector_(std::move(collector)) {}

  grpc::Status Record(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<pb::RecordResponse, pb::RecordRequest>* stream) override {
    EventStream events(options_);
    absl::Status status;
    for (pb::RecordRequest request; status.ok() && stream->Read(&request);) {
      // Unlike a probe, a client can be made to wait.
      while (spool_.overfull() && !context->IsCancelled()) std::this_thread::sleep_for(100ms);
      if (probes_.TakeRefused(events.capture().id())) events.capture().StartAfresh();
      status = events.Add(request);
      if (status.ok()) status = events.Flush(false, spool_);
      pb::RecordResponse response;
      response.set_steps(events.steps());
      if (status.ok()) stream->Write(response);
    }
    if (probes_.TakeRefused(events.capture().id())) events.capture().StartAfresh();
    status.Update(events.Flush(true, spool_));
    return ToGrpc(status);
  }

  grpc::Status Drain(grpc::ServerContext* context, const pb::DrainRequest* request,
                     pb::DrainResponse* response) override {
    const Clock::time_point deadline =
        Clock::now() +
        std::chrono::nanoseconds(std::clamp<int64_t>(request->patience_ns(), 0, 86400 * kSecond));
    ProbeServer::Run run = probes_.Finish(user_, request->run(), deadline);
    response->set_probed(!run.jobs.empty());
    if (run.jobs.empty() || (!run.failed && !request->failure().empty())) {
      const std::string job =
          run.jobs.empty() ? options_.OwnJob(request->job()) : *run.jobs.begin();
      if (const absl::Status status = RecordCommand(*request, job, run.jobs.empty()); !status.ok())
        return ToGrpc(status);
      run.jobs.insert(job);
    }
    response->mutable_jobs()->Add(run.jobs.begin(), run.jobs.end());
    response->set_host(options_.host);
    response->set_dropped_events(run.dropped_events);
    const uint64_t end = spool_.next_number();
    do {
      response->set_drained(spool_.WaitUntilSent(end, std::min(deadline, Clock::now() + 200ms)));
    } while (!response->drained() && Clock::now() < deadline && !context->IsCancelled());
    response->set_spool_bytes(spool_.bytes());
    for (const std::string& job : run.jobs) {
      if (std::string why = probes_.TakeRefusal(job); !why.empty())
        (*response->mutable_refusals())[job] = std::move(why);
    }
    return grpc::Status::OK;
  }

  grpc::Status Describe(grpc::ServerContext* /*context*/, const pb::DescribeRequest* /*request*/,
                        pb::DescribeResponse* response) override {
    response->set_collector(ValidUtf8(collector_));
    return grpc::Status::OK;
  }

 private:
  // Records what the run's own processes did not: that it ran at all, or that it failed.
  absl::Status RecordCommand(const pb::DrainRequest& run, const std::string& job, bool as_window) {
    pb::RecordRequest request;
    request.set_job(job);
    *request.mutable_tags() = run.tags();
    if (as_window) {
      if (run.has_rank()) request.set_rank(run.rank());
      pb::Event& span = *request.add_events();
      span.set_name("command");
      span.set_start_ns(run.start_ns());
      span.set_end_ns(run.end_ns());
    }
    EventStream events(options_);
    RETURN_IF_ERROR(events.Add(request));
    if (!run.failure().empty()) {
      events.capture().AddIncident("exit",
                                   fmt::format("the command on {} {}", options_.host,
                                               Printable(run.failure().substr(0, 200))),
                                   run.end_ns(), std::nullopt);
    }
    return events.Flush(true, spool_);
  }

  ProbeServer& probes_;
  Spool& spool_;
  const uid_t user_;
  const LiveOptions& options_;
  const std::string collector_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAgentService(ProbeServer& probes, Spool& spool, uid_t user,
                                                std::string collector) {
  return std::make_shared<AgentService>(probes, spool, user, std::move(collector));
}

}  // namespace steptrace
