#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "access/gate.h"
#include "agent/identity.h"
#include "agent/live/live_capture.h"
#include "agent/logs/log_rules.h"
#include "agent/simulation/simulator.h"
#include "cli/flags.h"
#include "cli/units.h"
#include "collector/applier.h"
#include "google/protobuf/text_format.h"
#include "query/answers.h"
#include "storage/backup.h"
#include "tests/support/traces.h"
#include "trace/block_codec.h"
#include "trace/bounded_parse.h"
#include "trace/compression.h"
#include "trace/frame.h"
#include "trace/step_checks.h"

namespace steptrace {
namespace {

void Require(const absl::Status& status) {
  if (status.ok()) return;
  fmt::print(stderr, "{}\n", Message(status));
  std::abort();
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : file_(memfd_create("input", 0)) {
    Require(file_.Write(bytes));
    fchmod(file_.descriptor(), 0600);
  }
  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", file_.descriptor()); }

 private:
  File file_;
};

std::string Fixture(const std::string& name) {
  return Must(ReadWholeFile(STEPTRACE_SOURCE_DIR "/tests/fixtures/" + name));
}

// Whatever an agent makes must pass the collector's checks and decode, unless it is past a limit.
void RequireSound(std::span<const pb::Batch> batches) {
  std::map<uint64_t, std::string> chunks;
  Dictionary dictionary([&](uint64_t hash) { return chunks[hash]; });
  for (const pb::Batch& batch : batches) {
    if (pb::Batch again; !again.ParseFromString(batch.SerializeAsString()))
      Require(absl::DataLossError("a batch does not parse"));
    if (const absl::Status status = CheckBatch(batch, {}); !absl::IsOutOfRange(status))
      Require(status);
    for (const pb::Chunk& chunk : batch.chunks()) chunks[chunk.hash()] = chunk.data();
    for (const pb::Block& block : batch.blocks()) Require(DecodeBlock(block, dictionary).status());
    for (const pb::StepRun& run : batch.step_runs()) Require(OpenDetails(run).status());
  }
}

void ReadFile(std::string_view input, const ReadOptions& options) {
  const MemoryFile file(input);
  absl::StatusOr<Drafts> drafts = ReadTraceFile(file.path(), options);
  if (drafts.ok())
    RequireSound(IdentifyAndEncode({.flags = {"job"}}, "/", file.path(), *std::move(drafts)));
}

void ReadTrace(std::string_view input) { ReadFile(input, {}); }

void ReadLog(std::string_view input) {
  static const ReadOptions options = {.log_rules = Must(LogRules::Make({}))};
  ReadFile(input, options);
}

std::string SmallKineto() {
  Kineto trace;
  for (int64_t step = 0; step < 3; ++step) {
    trace.Step(step, 100 * step, 90).Launch(step, 100 * step + 1).Kernel(100 * step + 5, 20, step);
    trace.Host("cpu_op", "aten::mm", 100 * step, 9, R"("Input Dims": [[1, 2], []])");
  }
  trace.Memory(7, 4096).Gpu(
      "kernel", "ncclKernel_AllReduce", 20, 30, 9, 9,
      R"("Collective name": "allreduce", "In msg nelems": 8, "dtype": "Float")");
  return trace.Text(R"(, "distributedInfo": {"rank": 1}, "baseTimeNanoseconds": 5)");
}

std::vector<std::string> JsonSeeds() {
  return {
      SmallKineto(),
      Gzip(SmallKineto()),
      R"([{"ph":"B","name":"ALLREDUCE","ts":1,"pid":1,"tid":1},{"ph":"E","ts":5.5,"pid":1,"tid":1},
          {"ph":"b","id":1,"cat":"c","name":"n","ts":2},{"ph":"e","id":1,"cat":"c","name":"n","ts":3})",
      R"({"traceEvents":[{"ph":"M","name":"process_name","pid":1,"args":{"name":"/gpu:0/stream:7 Compute"}},
          {"ph":"X","cat":"Op","name":"MatMul","pid":1,"tid":0,"ts":9,"dur":4,"args":{"name":"_SOURCE","op":"MatMul"}},
          {"ph":"N","cat":"Tensor","name":"t","id":1,"pid":2,"tid":0,"ts":9},
          {"ph":"C","cat":"Memory","name":"GPU_0_bfc","pid":0,"tid":0,"ts":9,"args":{"GPU_0_bfc":256}}]})",
      R"({"traceEvents":[{"ph":"M","name":"process_name","pid":1,"args":{"name":"/device:GPU:0"}},
          {"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"Stream #2"}},
          {"ph":"M","name":"process_name","pid":7,"args":{"name":"/host:CPU"}},
          {"ph":"X","name":"train","pid":7,"tid":2,"ts":1,"dur":40,"args":{"step_num":"3"}},
          {"ph":"X","name":"fusion","pid":1,"tid":2,"ts":9,"dur":4,"args":{"hlo_op":"f"}},{}]})",
      R"([{"group":"g","data":[{"label":"l","data":[{"timeRange":["2020-01-01T00:00:00.1Z",
          "2020-01-01T00:00:01Z"],"val":"v"},{"timeRange":[1,2]}]}]}])",
      Fixture("version-1/export.json")};
}

std::vector<std::string> XplaneSeeds() {
  return {Fixture("jax-cpu/plugins/profile/2027_01_02_14_38_49/localhost.xplane.pb")};
}

std::vector<std::string> LogSeeds() {
  return {
      "[2026-01-01 10:00:00] iteration 10/ 100 | elapsed time per iteration (ms): 120.5 | lm loss: "
      "2.5E+00 |\n[rank1]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 "
      "GiB\n",
      "Epoch 1/2\n 1/9 [=>..] - ETA: 1s - loss: 0.5\r9/9 [====] - 2s 200ms/step - loss: 0.4\n"
      " 50%|##   | 5/10 [00:05<00:05,  1.00it/s]\r{'loss': 1.5, 'epoch': 0.5}\n",
      "I0101 10:00:00.000001 7 solver.cpp:218] Iteration 20 (4 iter/s, 5s/20 iters), loss = 0.3\n"
      "I0101 10:00:01.000001 7 net.cpp:137] Memory required for data: 4096\n"
      "MatMul: (MatMul): /job:localhost/replica:0/task:0/device:GPU:0\n",
      "\x1B[31mstep: 10  loss: 7.5  memory: 10.5GiB(20%)  tps: 1,000\x1B[0m\n"};
}

// An input holds uncompressed what records hold in zstd, and lacks their checksums.
void Seal(pb::Batch& batch) {
  for (pb::Chunk& chunk : *batch.mutable_chunks()) {
    chunk.set_data(Compress(chunk.data()));
    chunk.set_hash(Hash(chunk.data()));
  }
  const auto link = [&](auto& record, const std::string& data) {
    record.set_checksum(Hash(data));
    for (uint64_t& hash : *record.mutable_chunks())
      hash = batch.chunks().empty() ? hash : batch.chunks(0).hash();
  };
  for (pb::StepRun& run : *batch.mutable_step_runs()) {
    run.set_details(Compress(run.details()));
    link(run, run.details());
  }
  for (pb::Block& block : *batch.mutable_blocks()) link(block, block.data());
}

pb::Batch Unsealed(pb::Batch batch) {
  for (pb::Chunk& chunk : *batch.mutable_chunks()) chunk.set_data(Must(Decompress(chunk.data())));
  for (pb::StepRun& run : *batch.mutable_step_runs())
    run.set_details(Must(Decompress(run.details())));
  return batch;
}

// Applies `change` to the five frames of a block's bytes.
template <typename Change>
std::string Reframed(std::string_view data, Change change) {
  ByteReader in(data);
  ByteWriter out;
  out.Byte(in.Byte());
  for (int frame = 0; frame < 5; ++frame) out.Sized(change(in.Sized()));
  out.Sized(in.Sized());
  return std::string(out.bytes());
}

void DecodeBlocks(std::string_view input) {
  pb::Batch batch;
  if (!ParseBounded(input, 100, batch) || batch.chunks().empty()) return;
  for (pb::Block& block : *batch.mutable_blocks())
    block.set_data(Reframed(block.data(), [](std::string_view raw) { return Compress(raw); }));
  Seal(batch);
  Dictionary dictionary([&](uint64_t) { return batch.chunks(0).data(); });
  for (const pb::Block& block : batch.blocks()) {
    const absl::StatusOr<BlockEvents> events = DecodeBlock(block, dictionary);
    if (!events.ok()) continue;
    const absl::StatusOr<BlockEvents> again = DecodeBlock(EncodeBlock(*events), dictionary);
    Require(again.status());
    if (again->events != events->events || again->values != events->values)
      Require(absl::DataLossError("a block does not survive being encoded again"));
  }
}

std::vector<std::string> BlockSeeds() {
  pb::Batch batch = Unsealed(Encoded(SmallKineto()).batches.at(0));
  batch.clear_step_runs();
  batch.clear_details();
  for (pb::Block& block : *batch.mutable_blocks())
    block.set_data(Reframed(block.data(), [](std::string_view z) { return Must(Decompress(z)); }));
  return {batch.SerializeAsString()};
}

void AskEverything(const Snapshot& store, const std::string& job) {
  const auto drop = [](const auto&) { return absl::OkStatus(); };
  AnswerJobs(store, {}).IgnoreError();
  AnswerTop(store, {}).IgnoreError();
  AnswerVerify(store, {}).IgnoreError();
  pb::StepsRequest steps;
  steps.set_job(job);
  steps.set_timelines(4);
  AnswerSteps(store, steps, drop).IgnoreError();
  pb::KernelsRequest kernels;
  kernels.set_job(job);
  AnswerKernels(store, kernels).IgnoreError();
  pb::ExportRequest events;
  events.set_job(job);
  for (const bool other_way : {false, true}) {
    events.set_align(other_way);
    events.set_timelines_chart(other_way);
    AnswerExport(store, events, drop).IgnoreError();
  }
  pb::DiffRequest diff;
  diff.mutable_before()->set_job(job);
  diff.mutable_after()->set_job(job);
  AnswerDiff(store, diff).IgnoreError();
  const absl::StatusOr<JobView> view = JobView::Open(store, job, {});
  if (!view.ok()) return;
  AnswerOverview(*view).IgnoreError();
  AnswerOps(*view).IgnoreError();
  AnswerMemory(*view).IgnoreError();
  AnswerPlacement(*view).IgnoreError();
  AnswerStragglers(*view).IgnoreError();
  AnswerWhy(*view).IgnoreError();
  AnswerGoodput(*view).IgnoreError();
}

// What an agent sends goes into a real store, is asked about, and expires.
void StoreRequest(pb::UploadRequest request) {
  request.mutable_heartbeat()->set_agent("agent");
  for (pb::Batch& batch : *request.mutable_batches()) {
    batch.set_job("job");
    Seal(batch);
  }
  const TempFolder folder;
  const auto store = Must(Store::Open(folder.path(), {.min_free_bytes = 0}));
  RollingMetrics metrics({});
  Applier applier(*store, &metrics);
  const int64_t now_ns = NowNs();
  Require(applier.Apply({&request, 1}, now_ns).status());
  Require(applier.Tidy(now_ns, 0));
  metrics.Collect();
  AskEverything(store->Read(), "job");
  for (const Tier tier : kTiers) {
    Require(applier.Expire(tier, kTimeLimit, UINT64_MAX, now_ns).status());
    if (tier == Tier::kEvents) AskEverything(store->Read(), "job");
  }
}

void StoreRecords(std::string_view input) {
  if (pb::UploadRequest request; ParseBounded(input, 1000, request)) StoreRequest(request);
}

std::vector<std::string> RecordSeeds() {
  pb::UploadRequest traced;
  *traced.add_batches() = Unsealed(Encoded(SmallKineto()).batches.at(0));
  pb::UploadRequest simulated;
  const Simulator simulator({.ranks = 2,
                             .steps = 12,
                             .end_ns = kOriginUs * 1000,
                             .kernels = 4,
                             .fault = Fault::kHang,
                             .fault_step = 12});
  for (size_t index = 0; index < simulator.captures(); ++index) {
    *simulated.add_batches() = Unsealed(EncodeCapture(simulator.MakeCapture(index)).at(0));
    simulated.mutable_batches()->rbegin()->clear_blocks();
  }
  *simulated.mutable_heartbeat() = simulator.LastHeartbeat().value();
  return {traced.SerializeAsString(), simulated.SerializeAsString()};
}

// Sets every `stride`th number in the fields that have this place among all that are met.
void SetNumbers(google::protobuf::Message& message, uint8_t wanted, int64_t value, uint8_t stride,
                std::vector<const void*>& met, int& count) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& fields = *message.GetReflection();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const Field* const field = message.GetDescriptor()->field(number);
    const int size = field->is_repeated() ? fields.FieldSize(message, field) : 1;
    if (field->message_type() != nullptr) {
      for (int at = 0; at < size && (field->is_repeated() || fields.HasField(message, field));
           ++at) {
        SetNumbers(field->is_repeated() ? *fields.MutableRepeatedMessage(&message, field, at)
                                        : *fields.MutableMessage(&message, field),
                   wanted, value, stride, met, count);
      }
      continue;
    }
    if (!std::ranges::contains(met, field)) met.push_back(field);
    if (wanted >= met.size() || met[wanted] != field) continue;
    std::string text = std::to_string(value);
    if (field->cpp_type() == Field::CPPTYPE_BOOL) text = value % 2 == 0 ? "false" : "true";
    if (field->cpp_type() == Field::CPPTYPE_DOUBLE && value < -1)
      text = value % 2 == 0 ? "nan" : "1e308";
    for (int at = 0; at < size; ++at) {
      if (count++ % stride != 0 ||
          !google::protobuf::TextFormat::ParseFieldValueFromString(text, field, &message) ||
          !field->is_repeated())
        continue;
      fields.SwapElements(&message, field, at, size);
      fields.RemoveLast(&message, field);
    }
  }
}

// Changed bytes seldom give a message that parses and holds extreme numbers. So here each three
// bytes of the input choose a field of a sound request, a value for it, and how many of them get
// that.
void StoreFigures(std::string_view input) {
  static const std::vector<std::string> seeds = RecordSeeds();
  static constexpr auto kValues = std::to_array<int64_t>(
      {0, 1, -1, 2, 7, 1000, INT32_MAX, INT32_MIN, UINT32_MAX, int64_t{1} << 39, int64_t{1} << 54,
       kTimeLimit, -kTimeLimit, INT64_MAX, INT64_MIN});
  ByteReader in(input.substr(0, 40));
  pb::UploadRequest request;
  request.ParseFromString(seeds[in.Byte() % seeds.size()]);
  while (in.left() >= 3) {
    const uint8_t field = in.Byte();
    const int64_t value = kValues[in.Byte() % kValues.size()];
    const uint8_t stride = 1 + in.Byte() % 30;
    std::vector<const void*> met;
    int count = 0;
    SetNumbers(request, field, value, stride, met, count);
    for (pb::Batch& batch : *request.mutable_batches()) {
      for (pb::StepRun& run : *batch.mutable_step_runs()) {
        pb::StepDetails details;
        if (!details.ParseFromString(run.details())) continue;
        SetNumbers(details, field, value, stride, met, count);
        run.set_details(details.SerializeAsString());
      }
    }
  }
  StoreRequest(request);
}

std::vector<std::string> FigureSeeds() {
  std::vector<std::string> seeds;
  for (char field = 0; field >= 0 && field < 125; field += 5)
    seeds.push_back({1, field, 13, 0, static_cast<char>(field + 2), 12, 1});
  return seeds;
}

// An input is a sized Progress, and then a ring's events. One of type zero is a flush.
void FollowProcess(std::string_view input) {
  ByteReader in(input);
  pb::Progress progress;
  if (!ParseBounded(in.Sized(), 1000, progress)) return;
  progress.clear_batches();
  static const KernelKinds kinds = Must(KernelKinds::Make({}));
  LiveCapture capture(
      1, progress, [](ring::Name name) { return fmt::format("nccl\xFF\"{}", ring::PlaceOf(name)); },
      kinds);
  capture.Describe({.job = "job", .rank = 0, .start_ns = 1, .one_in = 1U + in.Byte() % 2});
  const Interval times = {1, int64_t{1} << 50};
  uint64_t position = capture.progress().sent().tail();
  while (in.left() >= sizeof(ring::Event)) {
    ring::Event event = {};
    std::memcpy(&event, in.Raw(sizeof event).data(), sizeof event);
    if (event.type != ring::Type{}) {
      capture.Add(event, position++, times);
      continue;
    }
    capture.Flush({std::clamp(event.start_ns, times.start, times.end), (event.flags & 1) != 0,
                   (event.flags & 2) != 0, false, event.track, event.a, event.b},
                  position, (event.flags & 4) == 0);
  }
  capture.Flush({.now_ns = times.end, .ended = true}, position, true);
  // Forged progress may spoil its own process's batches.
  const auto& batches = capture.progress().batches();
  if (progress.ByteSizeLong() == 0) RequireSound(std::vector(batches.begin(), batches.end()));
}

std::vector<std::string> LiveSeeds() {
  using ring::Kind;
  using ring::Type;
  std::string events;
  const auto add = [&](Type type, Kind kind, int64_t start, int64_t length, int64_t a, int64_t b) {
    const ring::Event event = {type,
                               0,
                               static_cast<uint16_t>(type == Type::kWork ? 0 : ring::kHost),
                               ring::MakeName(kind, 4),
                               7,
                               0,
                               start,
                               start + length,
                               a,
                               b,
                               0};
    events.append(reinterpret_cast<const char*>(&event), sizeof event);
  };
  for (int64_t step = 1; step <= 3; ++step) {
    const int64_t at = step * kSecond;
    add(Type::kSpan, Kind::kForward, at + 1, 50, ring::kNone, ring::kNone);
    add(Type::kSpan, Kind::kCollective, at + 60, 9, step, 64);
    add(Type::kCall, Kind::kLaunch, at + 2, 3, step, ring::kNone);
    add(Type::kWork, Kind::kKernel, at + 9, 200, step, 1);
    add(Type::kValue, Kind::kOther, at + 70, 0, 0, ring::kNone);
    add(Type::kMemory, Kind::kOther, at + 70, 0, 4096, 8192);
    add(Type::kStep, Kind::kOther, at, 100, step, step);
    add(Type::kSynced, Kind::kOther, at + 500, 0, ring::kNone, ring::kNone);
    add(Type{}, Kind::kOther, at + 600, 0, 1, 0);
  }
  pb::Progress progress;
  progress.mutable_sent()->set_marker_end_ns(5);
  progress.mutable_sent()->set_ordinal(1);
  progress.mutable_sent()->set_overdue(1);
  progress.mutable_sent()->add_carried(events.substr(0, sizeof(ring::Event)));
  ByteWriter forged;
  forged.Sized(progress.SerializeAsString());
  return {std::string(2, '\0') + events, std::string(forged.bytes()) + '\0' + events};
}

// It has a flag of each kind, and does nothing.
class Idle : public Command {
 public:
  Flags Declare() override {
    return {Switch("--tls", "", tls_),
            {"--watch", "DIR", "", Onto(folders_), Flag::kRepeated},
            {"--spool-cap", "SIZE", "", Into(cap_, ParseBytes)}};
  }
  absl::Status Run() override { return absl::OkStatus(); }

 private:
  bool tls_ = false;
  std::vector<std::string> folders_;
  uint64_t cap_ = 0;
};

// The first byte chooses the reader.
void ReadSettings(std::string_view input) {
  if (input.empty()) return;
  const std::string text(input.substr(1));
  const MemoryFile file(text);
  if (input[0] == 'a') {
    const auto gate = Gate::Make({file.path()});
    if (gate.ok()) (*gate)->Admit({text.substr(text.rfind('#') + 1)}, Role::kRead).IgnoreError();
  } else if (input[0] == 'r') {
    LogRules::Make(std::vector{file.path()}).IgnoreError();
  } else if (input[0] == 'f') {
    std::string_view rest = text;
    for (pb::Batch batch; Unframe(rest, batch);) continue;
    HasFewParts(text, 100, *pb::UploadRequest::descriptor());
  } else if (input[0] == 'c') {
    std::vector<CommandEntry> commands;
    commands.push_back({"agent", "", std::make_unique<Idle>()});
    const std::string path = file.path();
    const auto words = std::to_array({"steptrace", "agent", "--config", path.c_str()});
    RunCommandLine(commands, words.size(), words.data());
  } else if (input[0] == 'b') {
    const TempFolder folder;
    RestoreBackup(Must(File::Open(file.path(), 0)), folder.path()).IgnoreError();
  } else {
    ParseBytes(text).IgnoreError();
    ParseInstant(text).IgnoreError();
    ParsePercent(text).IgnoreError();
    LauncherIdentity([&](const char* name) { return input[0] == name[0] ? text : ""; });
  }
}

std::vector<std::string> SettingSeeds() {
  return {
      "aread,write 0123456789abcdef vision/ nlp/\nadmin cert:ops #Basic dTowMTIz",
      "rstep  it=(?P<step>\\d+) took (?P<ms>[\\d.]+)\n",
      'f' + Frame(Encoded(SmallKineto()).batches.at(0)),
      'b' + Fixture("version-1/backup"),
      "ctls = true\n[agent]\nwatch = [\"a\", 'b']  # c\nspool_cap = 1GiB\n",
      "u1.5GiB",
      "u2026-05-01T10:00:00Z",
      R"(T{"cluster": {"chief": ["a"], "worker": ["b"]}, "task": {"type": "worker", "index": 0}})"};
}

}  // namespace

std::span<const FuzzTarget> FuzzTargets() {
  static constexpr auto kTargets = std::to_array<FuzzTarget>({
      {"json", ReadTrace, JsonSeeds},
      {"xplane", ReadTrace, XplaneSeeds},
      {"log", ReadLog, LogSeeds},
      {"block", DecodeBlocks, BlockSeeds},
      {"records", StoreRecords, RecordSeeds},
      {"figures", StoreFigures, FigureSeeds},
      {"live", FollowProcess, LiveSeeds},
      {"settings", ReadSettings, SettingSeeds},
  });
  return kTargets;
}

}  // namespace steptrace
