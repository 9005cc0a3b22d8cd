// How the spans of each host thread nest, and which of them launched which work.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "trace/event_table.h"
#include "trace/sorting.h"
#include "trace/step_cutter.h"

namespace steptrace {

struct HostSpan {
  const Row* row;
  // For a stage of an input pipeline, only the stages nested in it count: the ops are its own work.
  int64_t nested_ns = 0;
  int64_t nested_stages_ns = 0;
  // The work launched in it, and the part of that which nested ops launched.
  int64_t device_ns = 0;
  int64_t nested_device_ns = 0;
  int32_t gpu = 0;
};

// The lanes that have a shape whose role passes `wanted`, by track.
template <typename Wanted>
std::vector<std::vector<const Lane*>> LanesByTrack(const EventTable& table, Wanted wanted) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<const Lane*>> tracks;
  for (const Lane& lane : table.lanes()) {
    if (std::ranges::none_of(lane.shapes, [&](ShapeId id) { return wanted(table.role(id)); }))
      continue;
    const pb::Shape& shape = table.shape(lane.shapes.front());
    tracks[{shape.process(), shape.thread()}].push_back(&lane);
  }
  std::vector<std::vector<const Lane*>> lanes;
  lanes.reserve(tracks.size());
  for (auto& track : tracks) lanes.push_back(std::move(track.second));
  return lanes;
}

// Walks the rows of a few lanes in time order.
class LaneMerger {
 public:
  explicit LaneMerger(const std::vector<const Lane*>& lanes) {
    for (const Lane* lane : lanes) {
      if (!lane->rows.empty()) cursors_.push_back({lane->rows.begin(), lane->rows.end()});
    }
    std::ranges::stable_sort(cursors_, StartsBefore(),
                             [](const Cursor& cursor) -> const Row& { return *cursor.next; });
    std::ranges::reverse(cursors_);
  }

  // Null after the last.
  const Row* Next() {
    if (cursors_.empty()) return nullptr;
    const Row* row = &*cursors_.back().next++;
    if (cursors_.back().next == cursors_.back().end) {
      cursors_.pop_back();
      return row;
    }
    for (size_t at = cursors_.size() - 1;
         at > 0 && StartsBefore()(*cursors_[at - 1].next, *cursors_[at].next); --at) {
      std::swap(cursors_[at - 1], cursors_[at]);
    }
    return row;
  }

 private:
  struct Cursor {
    Rows::const_iterator next;
    Rows::const_iterator end;
  };
  // The one with the earliest row is last.
  std::vector<Cursor> cursors_;
};

// Other work counts as an op of its own.
inline bool CountsForHostOp(const EventTable& table, const Work& work) {
  return work.launch != nullptr && table.shape(work.row->shape).op().empty();
}

// The work of each launch, for launches that are met in nearly their order in the file.
class LaunchedWork {
 public:
  LaunchedWork(const EventTable& table, const Cut& cut) {
    for (const Work& work : cut.work) {
      if (CountsForHostOp(table, work)) {
        entries_.push_back(
            {work.launch->values, table.shape(work.row->shape).gpu(), work.row->duration_ns});
      }
    }
    SortRuns(entries_, &Entry::launch);
  }

  void AddTo(HostSpan& call) {
    for (auto entry = LowerBoundNear(entries_, last_, call.row->values, &Entry::launch);
         entry != entries_.end() && entry->launch == call.row->values; ++entry) {
      call.device_ns += entry->duration_ns;
      call.gpu = entry->gpu;
    }
  }

 private:
  struct Entry {
    // A launch has a correlation id, so the place of its values is its own.
    uint32_t launch;
    int32_t gpu;
    int64_t duration_ns;
  };
  std::vector<Entry> entries_;
  size_t last_ = 0;
};

// Calls `visit(span)` for each host span, after the spans nested in it.
template <typename Visit>
void ForEachHostSpan(const EventTable& table, const Cut& cut, Visit visit) {
  enum Kind : uint8_t { kNeither, kOp, kStage, kCall, kLaunchingCall };
  std::vector<Kind> kinds(table.shape_count());
  for (ShapeId id = 0; id < kinds.size(); ++id) {
    kinds[id] = IsRuntimeCall(table.role(id)) ? kCall : IsHostOp(table.role(id)) ? kOp : kNeither;
    if (table.role(id) == pb::ROLE_INPUT_STAGE) kinds[id] = kStage;
  }
  for (const Work& work : cut.work) {
    if (work.launch != nullptr) kinds[work.launch->shape] = kLaunchingCall;
  }
  LaunchedWork launched(table, cut);
  std::vector<HostSpan> open;
  const auto close = [&] {
    HostSpan span = open.back();
    const Kind kind = kinds[span.row->shape];
    if (kind == kStage) span.nested_ns = span.nested_stages_ns;
    open.pop_back();
    if (!open.empty()) {
      HostSpan& outer = open.back();
      outer.nested_ns += span.row->duration_ns;
      outer.nested_stages_ns += kind == kStage ? span.row->duration_ns : span.nested_stages_ns;
      outer.device_ns += span.device_ns;
      // An op's own launches are runtime calls nested in it.
      if (kind == kOp || kind == kStage) outer.nested_device_ns += span.device_ns;
      if (span.device_ns > 0) outer.gpu = span.gpu;
    }
    visit(span);
  };
  for (const auto& lanes :
       LanesByTrack(table, [](pb::Role role) { return IsHostOp(role) || IsRuntimeCall(role); })) {
    LaneMerger rows(lanes);
    while (const Row* row = rows.Next()) {
      if (kinds[row->shape] == kNeither) continue;
      // A span that outlasts the open one is beside it and not in it.
      while (!open.empty() &&
             open.back().row->interval().end < std::max(row->interval().end, row->start_ns + 1))
        close();
      open.push_back({row});
      if (kinds[row->shape] == kLaunchingCall) launched.AddTo(open.back());
    }
    while (!open.empty()) close();
  }
}

}  // namespace steptrace
