#include "cli/members_output.h"

#include <map>

#include <set>
#include "absl/strings/str_join.h"
#include "analysis/members.h"
#include "cli/report_output.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Members = google::protobuf::RepeatedPtrField<pb::Member>;
using Partition = pb::Member::Partition;

std::vector<std::string> MemberRow(const pb::Member& member) {
  const std::string shard =
      member.shards() == 0 ? "" : fmt::format("{}/{}", member.shard(), member.shards());
  if (!member.unreachable().empty())
    return {member.address(), shard, "not answering", "", "", "", ""};
  std::map<std::string_view, int> states;
  std::optional<int64_t> lag_ns;
  uint64_t entries = 0;
  for (const Partition& partition : member.partitions()) {
    ++states[Owns(member, partition.partition()) ? StateOf(partition) : "to hand over"];
    if (partition.has_lag_ns()) lag_ns = std::max(lag_ns.value_or(0), partition.lag_ns());
    entries += partition.lag_entries();
  }
  std::vector<std::string> words;
  words.reserve(states.size());
  for (const auto& [state, count] : states) words.push_back(fmt::format("{} {}", count, state));
  return {member.address(),
          shard,
          absl::StrJoin(words, ", "),
          lag_ns ? HumanDuration(*lag_ns) : "",
          HumanCount(entries),
          HumanBytes(member.store_bytes()),
          HumanBytes(member.free_bytes())};
}

void PrintTroubles(const pb::Member& member) {
  std::vector<std::string> troubles = {member.unreachable(), member.kafka_trouble(),
                                       member.refusal()};
  std::vector<uint32_t> stopped;
  std::vector<uint32_t> gapped;
  for (const Partition& partition : member.partitions()) {
    if (partition.holding().gaps() > 0) gapped.push_back(partition.partition());
    if (partition.trouble().empty()) continue;
    if (stopped.size() < 3) troubles.push_back(partition.trouble());
    stopped.push_back(partition.partition());
  }
  if (stopped.size() > 3)
    troubles.push_back(fmt::format("partitions {} have all stopped", absl::StrJoin(stopped, ", ")));
  if (!gapped.empty()) {
    troubles.push_back(fmt::format("--accept-log-gap has passed over some of the log, in {} {}",
                                   gapped.size() > 1 ? "partitions" : "partition",
                                   absl::StrJoin(gapped, ", ")));
  }
  for (const std::string& trouble : troubles) {
    if (!trouble.empty())
      Print(Styled(Style::kRed, Printable(member.address() + ": " + trouble)) + '\n');
  }
}

// Whether each of its partitions is up to date on some other collector.
bool IsSpare(const pb::Member& member, const Members& members) {
  std::set<uint32_t> elsewhere;
  for (const pb::Member& other : members) {
    for (const Partition& one : other.partitions()) {
      if (&other != &member && Owns(other, one.partition()) && StateOf(one) == "current")
        elsewhere.insert(one.partition());
    }
  }
  return std::all_of(member.partitions().begin(), member.partitions().end(),
                     [&](const Partition& one) { return elsewhere.contains(one.partition()); });
}

void PrintLayoutTroubles(const Members& members) {
  std::set<uint32_t> counts;
  std::set<uint32_t> unowned;
  for (uint32_t shard = 0; shard < members[0].shards(); ++shard) unowned.insert(shard);
  std::vector<std::string> spare;
  for (const pb::Member& member : members) {
    if (member.shards() == 0) return;
    counts.insert(member.shards());
    unowned.erase(member.shard());
    if (member.unreachable().empty() && IsSpare(member, members)) spare.push_back(member.address());
  }
  if (counts.size() > 1) {
    PrintParagraph(fmt::format(
        "The collectors disagree on the number of shards ({}), so none gives up a partition yet. "
        "{}",
        absl::StrJoin(counts, " and "),
        spare.empty() ? "Each has some that no other owner has."
                      : "Any one of these can be stopped: " + absl::StrJoin(spare, ", ") + '.'));
  } else if (!unowned.empty()) {
    PrintParagraph(
        fmt::format("No collector has the --shard {}/{}.", *unowned.begin(), members[0].shards()));
  }
}

}  // namespace

Record MemberRecord(const pb::Member& member) {
  const auto of_partition = [&](const Partition& partition) {
    return Record()
        .Add("partition", partition.partition())
        .Add("state", StateOf(partition))
        .Add("owned", Owns(member, partition.partition()))
        .Add("next_offset", partition.holding().next_offset(), partition.has_holding())
        .Add("lag_ns", partition.lag_ns(), partition.has_lag_ns())
        .Add("lag_entries", partition.lag_entries(), partition.has_holding())
        .Add("gaps", partition.holding().gaps(), partition.has_holding())
        .Add("trouble", partition.trouble(), !partition.trouble().empty());
  };
  const bool answers = member.unreachable().empty();
  return Record()
      .Add("address", member.address())
      .Add("unreachable", member.unreachable(), !answers)
      .Add("shard", member.shard(), member.shards() > 0)
      .Add("shards", member.shards(), member.shards() > 0)
      .Add("store_bytes", member.store_bytes(), answers)
      .Add("free_bytes", member.free_bytes(), answers)
      .Add("refusal", member.refusal(), !member.refusal().empty())
      .Add("kafka_trouble", member.kafka_trouble(), !member.kafka_trouble().empty())
      .Add("partitions", RecordsOf(member.partitions(), of_partition));
}

void PrintMembers(const Members& members) {
  using Column = Table::Column;
  Table table({{"COLLECTOR", Column::kLongText},
               {"SHARD"},
               {"PARTITIONS", Column::kText},
               {"LAG"},
               {"WAITING", Column::kNumber, 1},
               {"STORE", Column::kNumber, 2},
               {"FREE", Column::kNumber, 3}});
  for (const pb::Member& member : members) table.AddRow(MemberRow(member));
  Print("\n");
  table.Print();
  for (const pb::Member& member : members) PrintTroubles(member);
  PrintLayoutTroubles(members);
}

}  // namespace steptrace
