#include "agent/agent.h"

#include <spdlog/spdlog.h>

#include "trace/flaws.h"
#include "trace/folder.h"
#include "trace/pause.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Clock = Watcher::Clock;
using namespace std::chrono_literals;

constexpr int kStateVersion = 1;

}  // namespace

Agent::Agent(AgentOptions options, File claim)
    : options_(std::move(options)),
      claim_(std::move(claim)),
      watcher_(options_.folders, options_.state, options_.settle),
      follower_(options_.tails, options_.log_rules) {
  const std::string& flag = options_.identity.flags.host;
  heartbeat_.set_host(Printable(flag.empty() ? options_.identity.default_host : flag));
  heartbeat_.set_agent(
      fmt::format("{}-{:06x}", heartbeat_.host(), Hash(options_.state.native()) >> 40));
  heartbeat_.set_spool_cap_bytes(options_.spool_cap_bytes);
  heartbeat_.set_may_leave(options_.for_one_run);
}

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(AgentOptions options, Channels channels) {
  // The ledger's paths must mean the same from whichever folder the agent is next started.
  for (std::filesystem::path& folder : options.folders) {
    folder = std::filesystem::absolute(folder).lexically_normal();
  }
  options.state = (std::filesystem::absolute(options.state) / "").lexically_normal().parent_path();
  const std::filesystem::path state = options.state;
  ASSIGN_OR_RETURN(File claim, ClaimFolder(state, "agent", kStateVersion));
  RETURN_IF_ERROR(EnsureFormat(state, "agent", kStateVersion));
  std::unique_ptr<Agent> agent(new Agent(std::move(options), std::move(claim)));
  ASSIGN_OR_RETURN(agent->ledger_, Ledger::Open(state / "ledger"));
  ASSIGN_OR_RETURN(agent->spool_, Spool::Open(state / "spool", agent->options_.spool_cap_bytes,
                                              agent->ledger_->end_batch()));
  RETURN_IF_ERROR(agent->ListenForProbes());
  Agent* const self = agent.get();
  const auto report = [self](size_t place, const absl::Status& status) {
    const std::string address = SplitList(self->options_.collector)[place];
    if (status.ok()) return spdlog::info("connected to the collector at {}", address);
    spdlog::warn(
        "cannot send to the collector at {}: {}. Data waits in the spool until a collector takes "
        "it",
        address, Printable(Message(status)));
  };
  agent->uplink_ = std::make_unique<Uplink>(
      std::move(channels),
      Uplink::Options{.heartbeat = [self] { return self->MakeHeartbeat(); }, .on_change = report});
  if (!self->options_.folders.empty() || !self->options_.tails.empty())
    agent->reader_ = std::jthread([self](const std::stop_token& stop) { self->ReadFiles(stop); });
  agent->sender_ = std::jthread([self](const std::stop_token& stop) { self->SendSpool(stop); });
  return agent;
}

absl::Status Agent::ListenForProbes() {
  if (options_.socket.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(KernelKinds kinds, KernelKinds::Make(options_.read.comm_patterns));
  auto probes = ProbeServer::Start(
      options_.socket, options_.all_users,
      {heartbeat_.host(), options_.identity.flags.job, std::move(kinds), options_.trust_names},
      *spool_);
  if (!probes.ok() && options_.socket_is_optional) {
    spdlog::warn("{}. This agent takes no running jobs", Message(probes.status()));
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(probes_, std::move(probes));
  spdlog::info("taking running jobs on {}", Printable(options_.socket.string()));
  return absl::OkStatus();
}

// The sender may be waiting in the uplink.
Agent::~Agent() {
  if (!uplink_) return;
  {
    const std::lock_guard lock(mutex_);
    heartbeat_.set_may_leave(true);
  }
  // Otherwise it would seem to be lost, and so would the ranks of its last heartbeat.
  uplink_->Beat();
  uplink_->Stop();
}

void Agent::ReadFiles(const std::stop_token& stop) {
  Clock::duration scan_time{};
  bool caught_up_once = false;
  do {
    const Clock::time_point start = Clock::now();
    const std::vector<Watcher::Ready> files = watcher_.Scan(*ledger_, start);
    scan_time = Clock::now() - start;
    if (watcher_.caught_up() && !std::exchange(caught_up_once, true)) {
      spdlog::info("caught up with the files that were there");
    }
    for (const Watcher::Ready& file : files) {
      if (spool_->bytes() >= spool_->cap_bytes()) {
        spdlog::warn("the spool is at its cap, so files wait until the collector takes some of it");
      }
      if (!spool_->WaitForRoom(stop)) return;
      ReadFile(file, stop);
    }
    follower_.Poll(
        [&](const std::filesystem::path& root, const std::filesystem::path& file, Drafts drafts) {
          return AddToSpool(IdentifyAndEncode(options_.identity, root, file, std::move(drafts)),
                            stop) &&
                 !stop.stop_requested();
        });
    // However large the folders, listing them takes at most a twentieth of the time.
  } while (Pause(std::max<Clock::duration>(options_.poll, 19 * scan_time), stop));
}

void Agent::ReadFile(const Watcher::Ready& ready, const std::stop_token& stop) {
  const ListedFile& file = ready.file;
  const std::string name = Printable(file.path.string());
  if (IsDerivedFile(file.path)) return ledger_->Add(file, 0, 0);
  absl::StatusOr<Drafts> drafts =
      file.status.ok() ? ReadTraceFile(file.path, options_.read) : file.status;
  const Code code = drafts.status().code();
  const bool unfinished = drafts.ok() ? drafts->front().unfinished : code == Code::kUnavailable;
  if (unfinished && !ready.abandoned) {
    watcher_.PutOff(file, Clock::now());
    return;
  }
  const uint64_t first_batch = spool_->next_number();
  if (code == Code::kUnimplemented || code == Code::kUnavailable) {
    spdlog::info("skipped {}: {}", name, Message(drafts.status()));
    return ledger_->Add(file, first_batch, first_batch);
  }
  if (!drafts.ok()) {
    // It is tried again, since a permission or a file server can come right with no change to it.
    if (!watcher_.PutOff(file, Clock::now())) return;
    spdlog::warn("{}: {}", name, Printable(Message(drafts.status())));
    if (file.status.ok()) Count(pb::FLAW_FILE_FAILED);
    return;
  }

  const std::vector<pb::Batch> batches =
      IdentifyAndEncode(options_.identity, file.root, file.path, *std::move(drafts));
  if (!AddToSpool(batches, stop)) return;
  ledger_->Add(file, first_batch, spool_->next_number());
  for (const pb::Batch& batch : batches) {
    if (!batch.has_capture()) continue;
    spdlog::info("read {}: {} events of job {}", name, batch.capture().size().events(),
                 batch.job());
    for (const pb::FlawCount& flaw : batch.capture().flaws()) {
      spdlog::warn("{}: {} ({})", name, Describe(flaw.flaw()).description, flaw.count());
    }
  }
  const std::lock_guard lock(mutex_);
  heartbeat_.set_files_read(heartbeat_.files_read() + 1);
}

bool Agent::AddToSpool(std::span<const pb::Batch> batches, const std::stop_token& stop) {
  for (const pb::Batch& batch : batches) {
    if (!spool_->WaitForRoom(stop)) return false;
    for (absl::Status status, last; !(status = spool_->Append(batch)).ok(); last = status) {
      if (status != last) spdlog::warn("{}. Reading waits until that works", Message(status));
      if (!Pause(1s, stop)) return false;
    }
  }
  return true;
}

void Agent::SendSpool(const std::stop_token& stop) {
  constexpr int kSpoolReadTries = 10;
  uint64_t next = 0;
  while (const std::optional<uint64_t> number = spool_->WaitForBatch(next, stop)) {
    next = *number + 1;
    absl::StatusOr<pb::Batch> batch = spool_->Read(*number);
    // Such as too many open files. A running job's batch cannot be made again.
    for (int tries = 1; !batch.ok() && !absl::IsDataLoss(batch.status()) &&
                        !absl::IsNotFound(batch.status()) && tries < kSpoolReadTries;
         ++tries) {
      if (!Pause(1s, stop)) return;
      batch = spool_->Read(*number);
    }
    if (!batch.ok()) {
      SetAside(*number, Message(batch.status()), true);
      continue;
    }
    const uint64_t capture = batch->capture_id();
    const auto on_receipt = [this, number, job = batch->job(),
                             capture](const pb::Receipt& receipt) {
      OnReceipt(*number, job, capture, receipt);
    };
    if (!uplink_->Send(*std::move(batch), on_receipt).ok()) return;
  }
}

void Agent::OnReceipt(uint64_t number, const std::string& job, uint64_t capture,
                      const pb::Receipt& receipt) {
  if (IsAccepted(receipt)) return spool_->Remove(number);
  std::unique_lock lock(mutex_);
  if (receipt.outcome() != pb::Receipt::OUTCOME_OUT_OF_CONTEXT) refused_captures_.insert(capture);
  const bool read_again = !refused_captures_.contains(capture);
  lock.unlock();
  if (probes_) {
    probes_->NoteRefusal(job, capture,
                         Printable(fmt::format("{}. That is set aside in {}", receipt.message(),
                                               (options_.state / "spool").string())));
  }
  SetAside(number, "the collector refused it: " + Printable(receipt.message()), read_again);
}

void Agent::SetAside(uint64_t number, const std::string& why, bool read_again) {
  if (read_again) ledger_->Forget(number);
  const std::optional<std::filesystem::path> aside = spool_->SetAside(number);
  spdlog::error(
      "{}: {}{}",
      aside ? "set aside " + aside->string()
            : "deleted a batch, since as much as the spool's cap is set aside already",
      why, read_again ? ". If it came from a file that is still there, that is read again" : "");
  Count(pb::FLAW_BATCH_SET_ASIDE);
}

void Agent::Count(pb::Flaw flaw) {
  const std::lock_guard lock(mutex_);
  AddFlaw(flaw, 1, *heartbeat_.mutable_flaws());
}

pb::Heartbeat Agent::MakeHeartbeat() {
  std::unique_lock lock(mutex_);
  pb::Heartbeat heartbeat = heartbeat_;
  lock.unlock();
  heartbeat.set_spool_bytes(spool_->bytes());
  if (probes_) probes_->AddHeartbeats(heartbeat);
  return heartbeat;
}

}  // namespace steptrace
