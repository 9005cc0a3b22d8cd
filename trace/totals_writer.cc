#include "trace/totals_writer.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "trace/host_spans.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// Gives each shape the first shape that is the same in all that totals are reported by.
std::vector<ShapeId> NameBearers(const EventTable& table) {
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, int, int32_t>;
  absl::flat_hash_map<Key, ShapeId> first;
  std::vector<ShapeId> bearers(table.shape_count());
  for (ShapeId id = 0; id < bearers.size(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.role() == pb::ROLE_OTHER) continue;
    const Key key = {shape.name(), shape.category(), shape.node(), shape.role(), DeviceOf(shape)};
    bearers[id] = first.try_emplace(key, id).first->second;
  }
  return bearers;
}

// What follows `key` in "regs:30 grid:1,1,1".
std::string Word(const std::string& words, std::string_view key) {
  const size_t at = words.find(key);
  if (at == std::string::npos) return "";
  return words.substr(at + key.size(), words.find_first_of(" \\", at) - at - key.size());
}

pb::Launch DescribeLaunch(const EventTable& table, const Row& kernel) {
  const std::string words = table.Text(kernel, pb::MEANING_LAUNCH_WORDS);
  const auto read = [&](pb::Meaning meaning, std::string_view key) {
    std::string text = words.empty() ? table.Text(kernel, meaning) : Word(words, key);
    std::erase_if(text, [](char c) { return (c < '0' || c > '9') && c != ',' && c != '.'; });
    return text;
  };
  pb::Launch launch;
  launch.set_grid(read(pb::MEANING_GRID, "grid:"));
  launch.set_block(read(pb::MEANING_BLOCK, "block:"));
  // Where the driver gives none, XLA writes whatever was in memory, and then an occupancy of zero.
  const std::optional<int64_t> registers = ParseInteger(read(pb::MEANING_REGISTERS, "regs:"));
  if (registers && *registers <= 1024) launch.set_registers(*registers);
  const std::string percent = read(pb::MEANING_OCCUPANCY_PERCENT, "occ_pct:");
  const double occupancy = std::strtod(percent.c_str(), nullptr) / 100;
  if (!percent.empty() && occupancy <= 1 && (words.empty() || occupancy > 0))
    launch.set_occupancy(occupancy);
  launch.set_duration_ns(kernel.duration_ns);
  return launch;
}

}  // namespace

// Adds up spans that come step by step, or nearly so, without a look-up for each.
class TotalsWriter::Adder {
 public:
  Adder(TotalsWriter& writer, Totals OfStep::* list)
      : writer_(writer), list_(list), sums_(writer.bearers_.size()), longest_(sums_.size()) {}

  void Add(int32_t step, const Row& row, const NameTotal& part) {
    if (step != step_) Flush();
    step_ = step;
    const ShapeId bearer = writer_.bearers_[row.shape];
    if (sums_[bearer].calls == 0) counted_.push_back(bearer);
    if (sums_[bearer].calls == 0 || row.duration_ns > longest_[bearer]->duration_ns)
      longest_[bearer] = &row;
    sums_[bearer].Add(part);
  }

  void Flush() {
    OfStep& step = writer_.steps_[step_ + 1];
    for (const ShapeId bearer : counted_) {
      (step.*list_).push_back(std::exchange(sums_[bearer], {}));
      (step.*list_).back().name = bearer;
      if (list_ == &OfStep::work) step.longest_kernels.push_back(longest_[bearer]);
    }
    counted_.clear();
  }

 private:
  TotalsWriter& writer_;
  Totals OfStep::* list_;
  int32_t step_ = kNoStep;
  std::vector<NameTotal> sums_;
  std::vector<const Row*> longest_;
  std::vector<ShapeId> counted_;
};

TotalsWriter::TotalsWriter(const EventTable& table, const Cut& cut, std::span<const ShapeRef> refs)
    : table_(table), refs_(refs), bearers_(NameBearers(table)), steps_(cut.steps.size() + 1) {
  Adder all(*this, &OfStep::work);
  Adder unlaunched(*this, &OfStep::unlaunched);
  for (const Work& work : cut.work) {
    const NameTotal one = {.calls = 1, .total_ns = static_cast<uint64_t>(work.row->duration_ns)};
    all.Add(work.step, *work.row, one);
    if (!CountsForHostOp(table, work)) unlaunched.Add(work.step, *work.row, one);
  }
  Adder host(*this, &OfStep::host);
  int32_t step = kNoStep;
  Interval reach;
  ForEachHostSpan(table, cut, [&](const HostSpan& span) {
    if (!reach.Holds(span.row->start_ns))
      std::tie(step, reach) = cut.StepOfHostTime(span.row->start_ns);
    host.Add(step, *span.row,
             {0, span.gpu, 1, static_cast<uint64_t>(span.row->duration_ns),
              static_cast<uint64_t>(std::min(span.nested_ns, span.row->duration_ns)),
              static_cast<uint64_t>(span.device_ns), static_cast<uint64_t>(span.nested_device_ns)});
  });
  for (Adder* adder : {&all, &unlaunched, &host}) adder->Flush();
}

uint32_t TotalsWriter::NameOf(ShapeId bearer, pb::StepRun& run, pb::StepDetails& details) {
  const auto [name, is_new] = names_.try_emplace(bearer, details.name_shapes_size());
  if (is_new) {
    details.add_name_chunks(ListChunk(refs_[bearer].chunk, *run.mutable_chunks()));
    details.add_name_shapes(refs_[bearer].index);
  }
  return name->second;
}

size_t TotalsWriter::Write(int32_t step, pb::StepRun& run, pb::StepDetails& details,
                           pb::StepDetails::OfStep& out) {
  OfStep sums = std::move(steps_[step + 1]);
  size_t entries = 0;
  const auto write = [&](Totals& totals, pb::NameTotals& columns) {
    std::ranges::sort(totals, {}, &NameTotal::name);
    uint32_t previous = 0;
    for (auto next = totals.begin(); next != totals.end(); ++entries) {
      NameTotal total = *next++;
      while (next != totals.end() && next->name == total.name) total.Add(*next++);
      total.name = NameOf(total.name, run, details);
      AppendTotal(total, &totals == &sums.host, previous, columns);
    }
  };
  if (!sums.work.empty()) write(sums.work, *out.mutable_totals());
  if (!sums.unlaunched.empty()) write(sums.unlaunched, *out.mutable_unlaunched_totals());
  if (!sums.host.empty()) write(sums.host, *out.mutable_host_totals());
  for (const Row* kernel : sums.longest_kernels) {
    const Row*& longest = longest_[names_[bearers_[kernel->shape]]];
    if (longest == nullptr || kernel->duration_ns > longest->duration_ns) longest = kernel;
  }
  return entries;
}

void TotalsWriter::CloseRun(pb::StepDetails& details) {
  for (const auto& [name, kernel] : std::exchange(longest_, {})) {
    if (!table_.FindField(kernel->shape, pb::MEANING_GRID) &&
        !table_.FindField(kernel->shape, pb::MEANING_LAUNCH_WORDS))
      continue;
    details.add_launch_names(name);
    *details.add_launches() = DescribeLaunch(table_, *kernel);
  }
  names_.clear();
}

}  // namespace steptrace
