#include "agent/live/event_stream.h"

#include <bit>
#include <random>

#include "agent/live/process_identity.h"
#include "trace/status.h"

namespace steptrace {
namespace {

using ring::Kind;
using ring::Type;

static_assert(pb::Event::KIND_COLLECTIVE == static_cast<int>(Kind::kCollective));

uint64_t RandomId() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

std::pair<Type, Kind> SortOf(pb::Event::Kind kind) {
  switch (kind) {
    case pb::Event::KIND_STEP:
      return {Type::kStep, Kind::kOther};
    case pb::Event::KIND_KERNEL:
      return {Type::kWork, Kind::kKernel};
    case pb::Event::KIND_COPY:
      return {Type::kWork, Kind::kCopy};
    case pb::Event::KIND_VALUE:
      return {Type::kValue, Kind::kOther};
    case pb::Event::KIND_COUNT:
      return {Type::kCount, Kind::kOther};
    case pb::Event::KIND_MEMORY:
      return {Type::kMemory, Kind::kOther};
    default:
      return {Type::kSpan, static_cast<Kind>(kind)};
  }
}

}  // namespace

EventStream::EventStream(const LiveOptions& options)
    : options_(options),
      capture_(
          RandomId(), {}, [this](ring::Name name) { return texts_[ring::PlaceOf(name) / 4]; },
          options.kinds) {}

// It has the limits of a ring.
ring::Name EventStream::Intern(const std::string& text, Kind kind) {
  if (const auto known = places_.find(text); known != places_.end())
    return ring::MakeName(kind, known->second);
  if (text.empty() || text_bytes_ > ring::kNameBytes) return ring::MakeName(kind, 0);
  text_bytes_ += text.size() + 128;
  const auto place = static_cast<uint32_t>(texts_.size() * 4);
  texts_.push_back(text.substr(0, ring::kLongestName));
  return ring::MakeName(kind, places_[text] = place);
}

absl::StatusOr<ring::Event> EventStream::Convert(const pb::Event& event) {
  if (!pb::Event::Kind_IsValid(event.kind()))
    return absl::InvalidArgumentError("its kind is unknown");
  const auto [type, kind] = SortOf(event.kind());
  const bool is_instant = type == Type::kValue || type == Type::kCount || type == Type::kMemory;
  if (event.gpu() >= ring::kHost) return absl::InvalidArgumentError("its gpu is too high");
  if (event.bytes() < 0 || (type == Type::kMemory && !event.has_bytes()))
    return absl::InvalidArgumentError("its bytes are negative or missing");
  ring::Event out = {.type = type,
                     .name = Intern(event.name(), kind),
                     .track = event.track(),
                     .start_ns = event.start_ns(),
                     .end_ns = is_instant ? event.start_ns() : event.end_ns()};
  if (type == Type::kWork || (type == Type::kMemory && event.has_gpu()))
    out.gpu = static_cast<uint16_t>(event.gpu());
  if (event.has_number() && type != Type::kWork) out.a = event.number();
  if (event.has_bytes() && kind != Kind::kKernel)
    (type == Type::kMemory ? out.a : out.b) = event.bytes();
  if (type == Type::kValue || type == Type::kCount) out.a = std::bit_cast<int64_t>(event.value());
  if (kind == Kind::kCollective && !event.group().empty())
    out.extra = Intern(event.group(), Kind::kOther);
  return out;
}

absl::Status EventStream::Add(const pb::RecordRequest& request) {
  const bool is_first = capture_.progress().job().empty();
  if (is_first) RETURN_IF_ERROR(CheckJobName(request.job()));
  if (request.rank() >=
      (request.has_world_size() ? std::min(request.world_size(), 1U << 31) : 1U << 31))
    return absl::InvalidArgumentError("the rank is not below the world size");
  const Interval times = PlausibleLiveTimes();
  std::vector<ring::Event> events;
  auto [steps, number, step_end_ns] = std::tuple(steps_, last_number_, last_step_end_ns_);
  Interval extent;
  for (const pb::Event& event : request.events()) {
    absl::StatusOr<ring::Event> out = Convert(event);
    if (out.ok() && out->type == Type::kStep) {
      if (!event.has_number()) out->a = number + 1;
      number = out->a;
      out->b = static_cast<int64_t>(++steps);
      if (out->start_ns < std::exchange(step_end_ns, out->end_ns))
        out = absl::InvalidArgumentError("it starts before the last step ends");
    }
    if (out.ok() && !IsSound(*out, times)) {
      out = absl::InvalidArgumentError(
          !times.Holds(out->start_ns)
              ? "its start is not in Unix nanoseconds, within the last 180 days"
          : out->end_ns < out->start_ns || !times.Holds(out->end_ns)
              ? "its end is before its start, or in the future"
              : "its number is too large");
    }
    if (!out.ok())
      return Within(fmt::format("event {} of the request", events.size() + 1), out.status());
    extent.Extend({out->start_ns, out->end_ns});
    events.push_back(*out);
  }
  if (is_first) {
    ProcessDescription description = {.job = options_.OwnJob(request.job()),
                                      .host = options_.host,
                                      .process = std::to_string(capture_.id() >> 34),
                                      .start_ns = extent.IsSet() ? extent.start : NowNs()};
    if (request.has_rank()) description.rank = request.rank();
    if (request.has_world_size()) description.details.set_world_size(request.world_size());
    for (const auto& [key, value] : request.tags()) {
      if (description.details.tags().size() < ring::kTags) AddTag(key, value, description.details);
    }
    capture_.Describe(std::move(description));
  }
  for (const ring::Event& event : events) capture_.Add(event, position_++, times);
  std::tie(steps_, last_number_, last_step_end_ns_) = std::tie(steps, number, step_end_ns);
  now_ns_ = std::max(now_ns_, extent.end);
  return absl::OkStatus();
}

absl::Status EventStream::Flush(bool ended, Spool& spool) {
  if (capture_.progress().job().empty()) return absl::OkStatus();
  capture_.Flush({.now_ns = now_ns_, .ended = ended}, position_, spool.bytes() < spool.cap_bytes());
  return capture_.MoveTo(spool);
}

}  // namespace steptrace
