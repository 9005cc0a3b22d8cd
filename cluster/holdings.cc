#include "cluster/holdings.h"

#include <spdlog/spdlog.h>

#include "analysis/members.h"

namespace steptrace {
namespace {

constexpr size_t kMostVerdicts = 256;
constexpr size_t kMostEnds = 4096;

}  // namespace

Holdings::Holdings(pb::Member self)
    : count_(self.partition_count()), self_(std::move(self)), states_(count_) {}

pb::Member Holdings::Describe() const {
  const std::lock_guard lock(mutex_);
  pb::Member member = self_;
  for (uint32_t number = 0; number < count_; ++number) {
    const State& state = states_[number];
    if (!state.holding && !Owns(self_, number)) continue;
    pb::Member::Partition& partition = *member.add_partitions();
    partition.set_partition(number);
    partition.set_trouble(state.trouble);
    if (!state.holding) continue;
    *partition.mutable_holding() = *state.holding;
    if (state.current_at)
      partition.set_lag_ns(std::chrono::nanoseconds(Clock::now() - *state.current_at).count());
    if (!state.ends.empty())
      partition.set_lag_entries(state.ends.back().first - state.holding->next_offset());
  }
  return member;
}

void Holdings::Amend(const std::function<void(pb::Member&)>& change) {
  const std::lock_guard lock(mutex_);
  change(self_);
}

void Holdings::Begin(std::span<const pb::Holding> held) {
  const std::lock_guard lock(mutex_);
  for (const pb::Holding& holding : held)
    states_.at(holding.partition()) = {.holding = holding, .known_from = holding.next_offset()};
  ++generation_;
}

void Holdings::Lose(const PartitionSet& partitions) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t partition : partitions)
    states_[partition] = {.wanted_history = states_[partition].wanted_history};
  ++generation_;
  changed_.notify_all();
}

void Holdings::Stop(uint32_t partition, const std::string& trouble, uint64_t history) {
  const std::lock_guard lock(mutex_);
  State& state = states_[partition];
  if (std::exchange(state.trouble, trouble) == trouble) return;
  spdlog::log(history == 0 ? spdlog::level::err : spdlog::level::warn, "{}", trouble);
  state.wanted_history = history;
  generation_ += state.holding.has_value();
  changed_.notify_all();
}

void Holdings::Restart() {
  const std::lock_guard lock(mutex_);
  ++generation_;
}

uint64_t Holdings::generation() const {
  const std::lock_guard lock(mutex_);
  return generation_;
}

PartitionSet Holdings::Held() const {
  const std::lock_guard lock(mutex_);
  PartitionSet held;
  for (uint32_t number = 0; number < count_; ++number) {
    if (states_[number].holding) held.insert(number);
  }
  return held;
}

Holdings::Positions Holdings::Followed() const {
  const std::lock_guard lock(mutex_);
  Positions followed;
  for (const State& state : states_) {
    if (state.followed()) followed[state.holding->partition()] = *state.holding;
  }
  return followed;
}

uint64_t Holdings::WantedHistory(uint32_t partition) const {
  const std::lock_guard lock(mutex_);
  return states_[partition].wanted_history;
}

void Holdings::State::PassEnds() {
  for (; holding && !ends.empty() && ends.front().first <= holding->next_offset(); ends.pop_front())
    current_at = std::max(current_at.value_or(ends.front().second), ends.front().second);
}

void Holdings::Advance(const Positions& positions, std::span<const pb::Verdict> verdicts) {
  const std::lock_guard lock(mutex_);
  for (const auto& [partition, holding] : positions) {
    State& state = states_[partition];
    if (state.holding) state.holding = holding;
    state.PassEnds();
  }
  for (const pb::Verdict& verdict : verdicts) {
    State& state = states_[verdict.entry().partition()];
    state.verdicts[verdict.entry().offset()] = verdict;
    if (state.verdicts.size() > kMostVerdicts)
      state.known_from = state.verdicts.extract(state.verdicts.begin()).key() + 1;
  }
  changed_.notify_all();
}

void Holdings::NoteEnds(const Offsets& ends, Clock::time_point asked) {
  const std::lock_guard lock(mutex_);
  for (const auto& [partition, end] : ends) {
    State& state = states_[partition];
    if (!state.followed() || (!state.ends.empty() && end < state.ends.back().first)) continue;
    if (state.ends.size() == kMostEnds) state.ends.pop_back();
    state.ends.emplace_back(end, asked);
    state.PassEnds();
  }
}

bool Holdings::Await(const Offsets& ends, Clock::time_point deadline) const {
  std::unique_lock lock(mutex_);
  bool reached = true;
  for (const auto& end : ends) {
    const State& state = states_[end.first];
    const auto is_there = [&] {
      return state.holding && state.holding->next_offset() >= end.second;
    };
    changed_.wait_until(lock, deadline, [&] { return !state.followed() || is_there(); });
    reached = reached && state.followed() && is_there();
  }
  return reached;
}

pb::AwaitResponse Holdings::Verdicts(const pb::AwaitRequest& request,
                                     Clock::time_point deadline) const {
  pb::AwaitResponse response;
  for (const pb::LogPlace& entry : request.entries()) {
    if (entry.partition() >= count_ || entry.offset() == INT64_MAX ||
        !Await({{entry.partition(), entry.offset() + 1}}, deadline))
      continue;
    const std::lock_guard lock(mutex_);
    const State& state = states_[entry.partition()];
    if (!state.holding || entry.offset() < state.known_from) continue;
    pb::Verdict& verdict = *response.add_verdicts();
    const auto found = state.verdicts.find(entry.offset());
    if (found != state.verdicts.end()) verdict = found->second;
    *verdict.mutable_entry() = entry;
  }
  return response;
}

}  // namespace steptrace
