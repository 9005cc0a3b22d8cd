// Takes the rings of the node's training processes, and keeps emptying them into the spool.
#pragma once

#include <deque>
#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "agent/live/probed_process.h"

namespace steptrace {

// Thread-safe. Destroying it spools what is complete, and leaves the rest in the rings for the
// next.
class ProbeServer {
 public:
  // What became of the processes of one `steptrace run`.
  struct Run {
    std::set<std::string> jobs;
    bool failed = false;
    uint64_t dropped_events = 0;
    ProbedProcess::Clock::time_point last_heard;
  };

  // Fails with kAlreadyExists if another agent has the socket. The spool must outlive the result.
  static absl::StatusOr<std::unique_ptr<ProbeServer>> Start(const std::filesystem::path& socket,
                                                            bool all_users, LiveOptions options,
                                                            Spool& spool);
  ~ProbeServer();

  // Spools what the run's processes have written, waits a little for them to end, and forgets it.
  Run Finish(uid_t user, const std::string& run, ProbedProcess::Clock::time_point deadline);

  void AddHeartbeats(pb::Heartbeat& heartbeat);
  // The collector has refused a batch. See LiveCapture::StartAfresh.
  void NoteRefusal(const std::string& job, uint64_t capture_id, std::string why);
  // Why the job's data was first refused, if it was since the last call.
  std::string TakeRefusal(const std::string& job);
  // Whether a batch of this capture was refused since the last call. For those without a ring.
  bool TakeRefused(uint64_t capture_id);
  bool idle();
  // They last as long as the server.
  const LiveOptions& OptionsFor(uid_t user);

 private:
  struct Client {
    File socket;
    uid_t user;
    // Null until its ring has come, and if that was refused.
    std::unique_ptr<ProbedProcess> process;
    bool refused = false;
  };

  ProbeServer(std::filesystem::path path, LiveOptions options, Spool& spool)
      : path_(std::move(path)), options_(std::move(options)), spool_(spool) {}
  // These two need the mutex.
  void Pass(bool flush);
  bool Receive(Client& client);

  const std::filesystem::path path_;
  const LiveOptions options_;
  Spool& spool_;
  File lock_;
  File listener_;
  GpuMonitor gpus_;
  std::mutex users_mutex_;
  std::map<uid_t, LiveOptions> users_;
  std::mutex mutex_;
  std::list<Client> clients_;
  std::map<std::pair<uid_t, std::string>, Run> runs_;
  // The last heartbeats of the latest ranks to end, which other ranks may be waiting for.
  std::deque<pb::RankHeartbeat> ended_;
  std::map<std::string, std::string> refusals_;
  std::deque<uint64_t> refused_captures_;
  absl::Status trouble_;
  std::jthread thread_;
};

}  // namespace steptrace
