#include "agent/live/probed_process.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <map>

#include "agent/formats/live_categories.h"
#include "agent/live/process_identity.h"
#include "trace/frame.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using namespace std::chrono_literals;

// Each copy is its length, as four bytes, and then a frame. They are written in turn, so one is
// whole.
pb::Progress LoadProgress(const ring::Memory& memory) {
  pb::Progress latest;
  for (const auto& place : memory.progress) {
    uint32_t length = 0;
    std::memcpy(&length, place.data(), 4);
    const std::string copy(place.data() + 4, std::min<size_t>(length, place.size() - 4));
    std::string_view rest = copy;
    if (pb::Progress progress; Unframe(rest, progress) && progress.serial() > latest.serial())
      latest = std::move(progress);
  }
  return latest;
}

int64_t Within(Interval times, int64_t ns) { return std::clamp(ns, times.start, times.end); }

}  // namespace

std::string LiveOptions::OwnJob(std::string_view job) const {
  std::string own = Printable(job.substr(0, kLongestJobName));
  if (!own.starts_with(job_prefix)) own.insert(0, job_prefix);
  while (own.size() > kLongestJobName || ValidUtf8(own) != own) own.pop_back();
  return own;
}

absl::StatusOr<std::unique_ptr<ProbedProcess>> ProbedProcess::Attach(const File& memory,
                                                                     const File& socket,
                                                                     const LiveOptions& options) {
  // Memory that can shrink, or that comes in huge pages, can make its reader fault.
  const int descriptor = memory.descriptor();
  const int seals = fcntl(descriptor, F_GET_SEALS);
  struct stat file = {};
  struct statfs system = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(descriptor, &file) != 0 ||
      fstatfs(descriptor, &system) != 0 || system.f_type != TMPFS_MAGIC) {
    return absl::InvalidArgumentError("what it handed over is not a sealed memfd");
  }
  struct {
    uint64_t magic;
    uint32_t version;
  } start = {};
  RETURN_IF_ERROR(memory.ReadAt(0, {reinterpret_cast<char*>(&start), sizeof start}).status());
  if (start.magic == ring::kMagic && start.version != ring::kVersion) {
    return Error(Code::kInvalidArgument,
                 "its ring is of version {}, and this agent reads version {}. Use the probe and "
                 "the agent of one release",
                 start.version, ring::kVersion);
  }
  if (start.magic != ring::kMagic || file.st_size != sizeof(ring::Memory))
    return absl::InvalidArgumentError("what it handed over is not a ring");
  void* mapped =
      mmap(nullptr, sizeof(ring::Memory), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (mapped == MAP_FAILED) return SystemError("cannot map its ring");
  return std::unique_ptr<ProbedProcess>(
      new ProbedProcess(static_cast<ring::Memory*>(mapped), socket, options));
}

ProbedProcess::ProbedProcess(ring::Memory* memory, const File& socket, const LiveOptions& options)
    : memory_(memory),
      header_(memory->header),
      options_(options),
      peer_(socket),
      capture_(
          header_.id, LoadProgress(*memory), [this](ring::Name name) { return reader_.Text(name); },
          options.kinds),
      reader_(*memory, capture_.progress().sent().tail()),
      pulse_(capture_.progress().sent().ordinal(), Within(PlausibleLiveTimes(), header_.now_ns)) {
  // The last agent held these only in its own memory.
  capture_.NoteLoss(pb::FLAW_EVENT_DROPPED, reader_.position() - capture_.progress().sent().tail());
  ReadTags();
}

ProbedProcess::~ProbedProcess() { munmap(memory_, sizeof(ring::Memory)); }

void ProbedProcess::ReadTags() {
  std::vector<uint64_t> tags;
  for (size_t at = 0; at < ring::kTags && header_.tags[at] != 0; ++at)
    tags.push_back(header_.tags[at]);
  if (tags == tags_) return;
  tags_ = std::move(tags);
  std::map<std::string, std::string> identity;
  pb::CaptureDetails own;
  for (const uint64_t tag : tags_) {
    const auto key = static_cast<ring::Name>(tag >> 32);
    std::string value = reader_.Text(static_cast<ring::Name>(tag));
    if (ring::KindOf(key) == ring::Kind::kIdentity) {
      identity[reader_.Text(key)] = std::move(value);
    } else {
      AddTag(reader_.Text(key), value, own);
    }
  }
  run_ = identity["STEPTRACE_RUN"];
  ProcessDescription description =
      IdentifyProcess([&](const char* name) { return identity[name]; }, options_.default_job);
  description.details.MergeFrom(own);
  gpus_.Describe(identity, description.details);
  world_size_ = description.details.world_size();
  stall_ns_ = ParseInteger(identity["STEPTRACE_STALL_NS"]).value_or(0);
  description.host = options_.host;
  description.process = std::to_string(header_.pid);
  description.start_ns = Within(PlausibleLiveTimes(), header_.start_ns);
  capture_.Describe(std::move(description));
  // The saved progress names a job too, and the process can write there.
  capture_.progress().set_job(options_.OwnJob(capture_.progress().job()));
}

// The probe's clock stands still while its process is stopped, and ours does not.
Moment ProbedProcess::ReadMoment() {
  const Interval times = PlausibleLiveTimes();
  const int64_t told_ns = Within(times, header_.now_ns);
  if (std::exchange(probe_now_ns_, told_ns) != told_ns) probe_now_read_ = Clock::now();
  return {
      .now_ns =
          told_ns +
          (disconnected_ ? 0 : std::chrono::nanoseconds(Clock::now() - probe_now_read_).count()),
      .step_open = header_.step_start_ns != 0,
      .between_steps = header_.between_steps,
      .ended = disconnected_.has_value(),
      .dropped = std::min(header_.dropped.load(), uint64_t{1} << 48),
      .device_start_ns = header_.device_start_ns,
      .device_stop_ns = header_.device_stop_ns,
      .input_start_ns = ring::KindOf(header_.phase) == ring::Kind::kInput
                            ? Within(times, header_.phase_start_ns)
                            : 0};
}

std::optional<int64_t> ProbedProcess::CurrentStep(const Moment& moment) {
  if (moment.step_open) return std::clamp(header_.step.load(), -kTimeLimit, kTimeLimit);
  return capture_.backlog().LastStep();
}

void ProbedProcess::AddOpenStep(const Moment& moment) {
  // The probe's clock was last set up to a tenth of a second before the end.
  const int64_t end_ns =
      Within(PlausibleLiveTimes(), std::max({moment.now_ns, header_.phase_start_ns.load(),
                                             header_.step_start_ns.load()})) +
      1;
  const auto add = [&](ring::Event event) {
    event.track = header_.step_thread;
    event.end_ns = end_ns;
    capture_.Add(event, reader_.position(), PlausibleLiveTimes());
  };
  if (header_.phase != 0)
    add({.type = ring::Type::kSpan, .name = header_.phase, .start_ns = header_.phase_start_ns});
  if (!moment.step_open) return;
  add({.type = ring::Type::kStep,
       .flags = static_cast<uint8_t>(ring::kUnfinished |
                                     (header_.steps_are_marked ? 0 : ring::kInferred)),
       .start_ns = header_.step_start_ns,
       .a = header_.step,
       .b = capture_.backlog().NextOrdinal(),
       .c = static_cast<int64_t>(moment.dropped)});
}

bool ProbedProcess::ExplainEnd(const Moment& moment) {
  // The error that killed it may have yet to come from the driver.
  if (gpus_.sampled() && Clock::now() < *disconnected_ + 600ms) return false;
  std::optional<int> status = peer_.WaitStatus();
  if (!status && header_.exiting != 0) status = W_EXITCODE(header_.exit_code & 0xff, 0);
  // Giving back a GPU can take seconds. A process that runs on after that has become another
  // program.
  const bool runs = peer_.IsKnownToRun();
  if (!status && Clock::now() < *disconnected_ + (runs ? 5s : 1s)) return false;
  const std::string failure = status ? DescribeFailure(*status)
                              : runs ? ""
                                     : "died without exiting, as from a signal";
  if (failure.empty()) return true;
  const ring::Name reason = header_.exit_reason;
  const std::string why = reason != 0 ? Printable(reader_.Text(reason).substr(0, 500)) : "";
  const std::optional<int64_t> step = CurrentStep(moment);
  if (why.starts_with("OutOfMemoryError") || why.starts_with("MemoryError"))
    capture_.AddIncident("out_of_memory", why, moment.now_ns, step);
  capture_.AddIncident(
      "exit",
      fmt::format("process {} on {} {}{}{}", capture_.progress().capture().process(), options_.host,
                  failure, why.empty() ? "" : ": ", why),
      moment.now_ns, step);
  AddOpenStep(moment);
  failed_ = true;
  return true;
}

void ProbedProcess::SaveProgress() {
  pb::Progress& progress = capture_.progress();
  progress.set_serial(progress.serial() + 1);
  auto& place = memory_->progress[progress.serial() % 2];
  const std::string frame = Frame(progress);
  // Batches that do not fit are saved once they are in the spool, and so are gone from here.
  if (frame.size() > place.size() - 4) return progress.set_serial(progress.serial() - 1);
  const auto length = static_cast<uint32_t>(frame.size());
  std::ranges::copy(frame, place.data() + 4);
  std::memcpy(place.data(), &length, 4);
}

absl::Status ProbedProcess::Pump(bool connected, bool flush, GpuMonitor& monitor, Spool& spool) {
  RETURN_IF_ERROR(capture_.MoveTo(spool));
  if (!connected && !disconnected_) disconnected_ = Clock::now();
  const Moment moment = ReadMoment();
  if (spool.overfull()) return absl::OkStatus();
  const Interval times = PlausibleLiveTimes();
  const auto add = [&](const ring::Event& event, uint64_t position) {
    gpus_.Note(event);
    pulse_.Note(event);
    capture_.Add(event, position, times);
  };
  reader_.Read(add);
  if (moment.ended) capture_.NoteLoss(pb::FLAW_EVENT_DROPPED, reader_.ReadToEnd(add));
  ReadTags();
  if (!explained_)
    gpus_.Report(monitor, moment.now_ns, reader_.position(), CurrentStep(moment), capture_);

  if (moment.ended && !explained_) explained_ = ExplainEnd(moment);
  if (moment.ended ? explained_ : flush || capture_.backlog().full()) {
    if (capture_.Flush(moment, reader_.position(), spool.bytes() < spool.cap_bytes()))
      SaveProgress();
    RETURN_IF_ERROR(capture_.MoveTo(spool));
    SaveProgress();
    // The pages stay the process's. This only keeps all the node's rings from counting as ours.
    madvise(memory_->records.data(), sizeof memory_->records, MADV_DONTNEED);
  }
  reader_.Release(capture_.progress().sent().tail());
  finished_ = explained_;
  return absl::OkStatus();
}

pb::RankHeartbeat ProbedProcess::Heartbeat() {
  const int64_t now_ns = ReadMoment().now_ns;
  const auto text = [this](ring::Name name) {
    return name == 0 ? "" : Printable(reader_.Text(name).substr(0, 200));
  };
  pb::RankHeartbeat heartbeat;
  heartbeat.set_job(capture_.progress().job());
  heartbeat.set_capture_id(capture_.id());
  if (const int64_t start_ns = header_.step_start_ns; start_ns > 0) {
    heartbeat.set_open_step(header_.step);
    heartbeat.set_open_step_age_ns(std::max<int64_t>(now_ns - start_ns, 0));
  }
  heartbeat.set_phase(text(header_.phase));
  if (const auto kind = static_cast<size_t>(ring::KindOf(header_.phase));
      header_.phase != 0 && kind < kLiveCategories.size())
    heartbeat.set_phase_role(kLiveCategories[kind].role);
  const pb::Capture& capture = capture_.progress().capture();
  heartbeat.set_rank(capture.rank());
  heartbeat.set_world_size(world_size_);
  heartbeat.set_start_ns(capture.start_ns());
  heartbeat.set_failed(failed_);
  if (finished_) heartbeat.set_end_ns(now_ns);
  heartbeat.set_steps(pulse_.steps());
  heartbeat.set_usual_step_ns(pulse_.usual_ns());
  heartbeat.set_idle_ns(now_ns - std::min(now_ns, pulse_.last_ns()));
  heartbeat.set_frozen_ns(now_ns - probe_now_ns_);
  heartbeat.set_stall_ns(stall_ns_);
  if (heartbeat.idle_ns() > 2 * kSecond)
    heartbeat.set_stack(
        ValidUtf8({header_.stack.data(), strnlen(header_.stack.data(), header_.stack.size())}));
  if (header_.collective != 0) {
    pb::Collective& collective = *heartbeat.mutable_last_collective();
    collective.set_kind(text(header_.collective));
    collective.set_group(text(header_.collective_group));
    if (const int64_t sequence = header_.collective_sequence; sequence != ring::kNone)
      collective.set_sequence(sequence);
  }
  return heartbeat;
}

}  // namespace steptrace
