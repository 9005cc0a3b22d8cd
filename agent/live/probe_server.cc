#include "agent/live/probe_server.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "agent/live/user_socket.h"
#include "trace/pause.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Clock = ProbedProcess::Clock;
using namespace std::chrono_literals;

// A ring holds 229,376 events, so this keeps up with two million a second.
constexpr auto kReadPeriod = 100ms;
constexpr auto kFlushPeriod = 500ms;
// While the collector is away nobody waits for the steps, and larger batches take less room.
constexpr auto kBackloggedFlushPeriod = 5s;
constexpr uint64_t kBacklogBytes = uint64_t{4} << 20;
constexpr size_t kMostEnded = 32;
constexpr size_t kMostClients = 1024;
// So that one user cannot take all the places.
constexpr ptrdiff_t kMostClientsOfAnotherUser = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<ProbeServer>> ProbeServer::Start(const std::filesystem::path& socket,
                                                                bool all_users, LiveOptions options,
                                                                Spool& spool) {
  constexpr size_t kLongestPath = 100;
  if (socket.native().size() > kLongestPath) {
    return Error(Code::kInvalidArgument, "{}: a socket's path can have at most {} bytes",
                 socket.string(), kLongestPath);
  }
  std::unique_ptr<ProbeServer> server(new ProbeServer(socket, std::move(options), spool));
  absl::StatusOr<File> lock = File::Open(socket.string() + ".lock", O_RDWR | O_CREAT | O_NOFOLLOW);
  RETURN_IF_ERROR(Within(socket.string() + ".lock", lock.status()));
  ASSIGN_OR_RETURN(const bool locked, lock->TryLock());
  if (!locked)
    return Error(Code::kAlreadyExists, "another agent is listening on {}", socket.string());
  server->lock_ = *std::move(lock);
  // The lock is ours, so a socket that is there was left by an agent that died.
  ASSIGN_OR_RETURN(server->listener_, ListenForUsers(socket, all_users));
  server->thread_ = std::jthread([self = server.get()](const std::stop_token& stop) {
    Clock::time_point flushed;
    for (bool last = false; !last;) {
      last = !Pause(kReadPeriod, stop);
      const bool backlogged = self->spool_.bytes() > kBacklogBytes;
      const bool flush =
          last || Clock::now() - flushed >= (backlogged ? kBackloggedFlushPeriod : kFlushPeriod);
      if (flush) flushed = Clock::now();
      const std::lock_guard guard(self->mutex_);
      self->Pass(flush);
    }
  });
  return server;
}

ProbeServer::~ProbeServer() {
  if (thread_.joinable()) unlink(path_.c_str());
}

// Returns whether the client is still connected.
bool ProbeServer::Receive(Client& client) {
  char byte = 0;
  iovec data = {&byte, 1};
  // The kernel closes any descriptors for which there is no room.
  alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(int))> control{};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  const ssize_t received = recvmsg(client.socket.descriptor(), &message, MSG_CMSG_CLOEXEC);
  if (received <= 0) return received < 0 && errno == EAGAIN;
  int descriptor = -1;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == control.size())
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  const File memory(descriptor);
  // A probe sends one byte in all its life.
  if (client.process || client.refused) return false;
  absl::StatusOr<std::unique_ptr<ProbedProcess>> process =
      ProbedProcess::Attach(memory, client.socket, OptionsFor(client.user));
  if (process.ok()) {
    client.process = *std::move(process);
    const pb::Progress& progress = client.process->capture().progress();
    spdlog::info("following process {} of job {}",
                 Printable(progress.capture().process().substr(0, 20)), progress.job());
  } else {
    // It stays connected, or it would only try again.
    client.refused = true;
    spdlog::warn("refused a process: {}", Message(process.status()));
  }
  return Receive(client);
}

void ProbeServer::Pass(bool flush) {
  for (size_t tries = clients_.size(); tries < kMostClients; ++tries) {
    std::optional<UserConnection> connection = AcceptUser(listener_);
    if (!connection) break;
    if (OptionsFor(connection->user).job_prefix.empty() ||
        std::ranges::count(clients_, connection->user, &Client::user) < kMostClientsOfAnotherUser)
      clients_.push_back({std::move(connection->socket), connection->user});
  }
  absl::Status trouble;
  clients_.remove_if([&](Client& client) {
    const bool connected = Receive(client);
    if (!connected) client.socket = File();
    if (!client.process) return !connected;
    ProbedProcess& process = *client.process;
    trouble.Update(process.Pump(connected, flush, gpus_, spool_));
    if (process.finished() && process.is_rank()) {
      ended_.push_back(process.Heartbeat());
      if (ended_.size() > kMostEnded) ended_.pop_front();
    }
    if (process.run().empty()) return process.finished();
    const pb::Progress& progress = process.capture().progress();
    Run& run = runs_[{client.user, process.run()}];
    run.last_heard = Clock::now();
    if (progress.capture().revision() > 0) run.jobs.insert(progress.job());
    if (!process.finished()) return false;
    run.failed |= process.failed();
    run.dropped_events += CountOf(pb::FLAW_EVENT_DROPPED, progress.capture().flaws());
    return true;
  });
  if (!trouble.ok() && trouble_.ok())
    spdlog::warn("{}. Live events wait in their rings until that works", Message(trouble));
  trouble_ = trouble;
  std::erase_if(runs_, [](const auto& run) { return Clock::now() > run.second.last_heard + 24h; });
}

ProbeServer::Run ProbeServer::Finish(uid_t user, const std::string& run,
                                     Clock::time_point deadline) {
  // The command is over, so a process that is still there may be one that it left behind.
  deadline = std::min(deadline, Clock::now() + 3s);
  const auto is_its_own = [&](const Client& client) {
    return client.user == user && client.process && client.process->run() == run;
  };
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    Pass(true);
    if (std::ranges::none_of(clients_, is_its_own) || Clock::now() >= deadline) {
      const auto found = runs_.extract({user, run});
      return found ? found.mapped() : Run();
    }
    lock.unlock();
    std::this_thread::sleep_for(20ms);
  }
}

void ProbeServer::AddHeartbeats(pb::Heartbeat& heartbeat) {
  const std::lock_guard lock(mutex_);
  for (const Client& client : clients_) {
    if (client.process && client.process->is_rank())
      *heartbeat.add_ranks() = client.process->Heartbeat();
  }
  heartbeat.mutable_ranks()->Add(ended_.begin(), ended_.end());
}

std::string ProbeServer::TakeRefusal(const std::string& job) {
  const std::lock_guard lock(mutex_);
  const auto found = refusals_.extract(job);
  return found ? found.mapped() : "";
}

void ProbeServer::NoteRefusal(const std::string& job, uint64_t capture_id, std::string why) {
  const std::lock_guard lock(mutex_);
  if (refusals_.size() >= kMostClients) refusals_.erase(refusals_.begin());
  if (!refusals_.contains(job)) refusals_[job] = std::move(why);
  std::erase(refused_captures_, capture_id);
  refused_captures_.push_back(capture_id);
  if (refused_captures_.size() > kMostClients) refused_captures_.pop_front();
  for (const Client& client : clients_) {
    if (client.process && client.process->capture().id() == capture_id)
      client.process->capture().StartAfresh();
  }
}

bool ProbeServer::TakeRefused(uint64_t capture_id) {
  const std::lock_guard lock(mutex_);
  return std::erase(refused_captures_, capture_id) > 0;
}

const LiveOptions& ProbeServer::OptionsFor(uid_t user) {
  const std::lock_guard lock(users_mutex_);
  const auto [entry, is_new] = users_.try_emplace(user, options_);
  if (is_new && !options_.trust_names) entry->second.job_prefix = JobPrefixOf(user);
  return entry->second;
}

bool ProbeServer::idle() {
  const std::lock_guard lock(mutex_);
  return clients_.empty();
}

}  // namespace steptrace
