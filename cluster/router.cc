#include "cluster/router.h"

#include "analysis/members.h"
#include "cluster/peer_reader.h"
#include "trace/status.h"

namespace steptrace {
namespace {

PartitionSet AllBut(const PartitionSet& some, uint32_t count) {
  PartitionSet rest;
  for (uint32_t partition = 0; partition < count; ++partition) {
    if (!some.contains(partition)) rest.insert(partition);
  }
  return rest;
}

// Any other collector would say the same.
bool IsAnAnswer(const absl::Status& status) {
  return status.ok() || absl::IsNotFound(status) || absl::IsInvalidArgument(status) ||
         absl::IsFailedPrecondition(status) || absl::IsOutOfRange(status) ||
         absl::IsDeadlineExceeded(status);
}

}  // namespace

absl::Status Router::AskOwner(Inquiry& inquiry, Jobs jobs, Ask ask) const {
  return Route(inquiry, {PartitionOf(jobs[0], holdings_.count())}, {jobs}, ask);
}

absl::Status Router::AskAll(Inquiry& inquiry, Ask ask) const {
  absl::Status status = Route(inquiry, AllBut({}, holdings_.count()), {}, ask);
  if (!absl::IsDeadlineExceeded(status)) return status;
  inquiry.caveats.lacking.insert(Message(status));
  return absl::OkStatus();
}

absl::Status Router::ReadHere(Inquiry& inquiry, const std::string& job,
                              Snapshot::Visitor<const Snapshot&> read) const {
  return AskHere(
      inquiry, {.may_lag = true}, {Jobs(&job, job.empty() ? 0 : 1), job.empty()},
      [&](const Source& source) { return read(*source.here); }, inquiry.caveats);
}

std::vector<pb::Member> Router::Members() const {
  peers_.Refresh();
  std::vector<pb::Member> members;
  for (const auto& place : peers_.Get()) members.push_back(place->member);
  return members;
}

absl::Status Router::Route(Inquiry& inquiry, const PartitionSet& wanted, const Reach& reach,
                           Ask ask) const {
  if (const std::optional<pb::Relay>& relay = inquiry.relay) {
    const Leg leg = {
        nullptr, {relay->partitions().begin(), relay->partitions().end()}, relay->may_lag()};
    return AskHere(inquiry, leg, reach, ask, inquiry.caveats);
  }
  const Search search = {.is_final = [&](const absl::Status& status) {
    return IsAnAnswer(status) || inquiry.begun || inquiry.reader.cancelled();
  }};
  std::mutex mutex;
  return Cover(peers_, wanted, search, [&](const Leg& leg) {
    Caveats caveats;
    absl::Status status;
    if (leg.is_here()) {
      status = AskHere(inquiry, leg, reach, ask, caveats);
    } else {
      const PeerCall call(leg, inquiry);
      status = ask({nullptr, leg.place->channel, &call.context()});
      caveats = Caveats::Of(call.context());
      if (inquiry.begun && (absl::IsUnavailable(status) || absl::IsCancelled(status))) {
        return Error(Code::kDeadlineExceeded, "the collector at {} failed half way. Ask again",
                     leg.place->member.address());
      }
    }
    const std::lock_guard lock(mutex);
    if (IsAnAnswer(status)) inquiry.caveats.Add(caveats);
    return status;
  });
}

PartitionSet Router::BestHere() const {
  const Places places = peers_.Get();
  PartitionSet here;
  PartitionSet there;
  for (const auto& place : std::span(places).subspan(1)) {
    for (const pb::Member::Partition& one : place->member.partitions()) {
      if (StateOf(one) == "current") there.insert(one.partition());
    }
  }
  for (const pb::Member::Partition& one : places[0]->member.partitions()) {
    if (one.has_holding() && (StateOf(one) == "current" || !there.contains(one.partition())))
      here.insert(one.partition());
  }
  return here;
}

absl::Status Router::AskHere(const Inquiry& inquiry, const Leg& leg, const Reach& reach, Ask ask,
                             Caveats& caveats) const {
  const uint32_t count = holdings_.count();
  PartitionSet fresh = leg.partitions;
  PartitionSet seen = reach.jobs ? BestHere() : PartitionSet();
  seen.insert(fresh.begin(), fresh.end());
  for (const std::string& job : reach.jobs.value_or(Jobs())) {
    if (seen.contains(PartitionOf(job, count))) fresh.insert(PartitionOf(job, count));
  }
  const auto check_held = [&] {
    return std::ranges::includes(holdings_.Held(), seen)
               ? absl::OkStatus()
               : absl::UnavailableError("it no longer holds those partitions");
  };
  RETURN_IF_ERROR(check_held());
  const Caveats lag = watch_.CatchUp(fresh);
  if (!leg.may_lag && !lag.lacking.empty()) return absl::UnavailableError(lag.Lacking());

  OtherStores others(peers_, inquiry, AllBut(seen, count));
  Reader reader = inquiry.reader;
  reader.partitions = {count, seen};
  if (reach.jobs) reader.elsewhere = &others;
  const Snapshot snapshot = store().Read(&reader);
  // A partition is given up before its keys are deleted, so the snapshot has all of these.
  RETURN_IF_ERROR(check_held());
  absl::Status status = ask({&snapshot});
  caveats.Add(lag);
  caveats.Add(others.lag());
  if (reach.lists) caveats.Add(others.unreached());
  return status;
}

}  // namespace steptrace
