// Reads back what `export` writes. Its member "steptrace" lists the captures in the file:
//
//   [{"capture": "1f", "family": "a0", "rank": 3, "host": "a", "step": 12, "simulated": true,
//     "label": "rank 3: ", "pids": {"301": 0}, "header": {...}}]
//
// All are optional. The last three are there when several captures share the file: what was put
// before the names of its processes, what their ids were, and its own top-level members.
#include <simdjson.h>

#include <charconv>

#include "agent/formats/chrome_trace.h"
#include "agent/formats/json_repair.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::element;

void Restore(const std::string& process, std::string_view label, pb::Shape& shape) {
  shape.set_process(process == "null" ? "" : process);
  if (shape.phase() != "M" || shape.name() != "process_name") return;
  for (pb::Field& field : *shape.mutable_fields()) {
    const std::string name = json::StringContent(field.json());
    if (field.key() == "name" && name.starts_with(label))
      field.set_json(JsonString(name.substr(label.size())));
  }
}

void CopyProcesses(const EventTable& whole, simdjson::dom::object pids, std::string_view label,
                   EventTable& part) {
  absl::flat_hash_map<std::string, std::string> originals;
  for (const auto [exported, original] : pids)
    originals[std::string(exported)] = simdjson::minify(original);
  std::vector<Value> values(kMaxFields);
  for (const Lane& lane : whole.lanes()) {
    const auto original = originals.find(whole.shape(lane.shapes[0]).process());
    if (original == originals.end()) continue;
    absl::flat_hash_map<ShapeId, ShapeId> copies;
    for (const ShapeId id : lane.shapes) {
      pb::Shape shape = whole.shape(id);
      Restore(original->second, label, shape);
      copies[id] = part.AddShape(std::move(shape));
    }
    for (const Row& row : lane.rows) {
      whole.ReadValues(row, values.data());
      for (uint32_t at = 0; at < whole.Width(row.shape); ++at) {
        if (IsText(values[at])) values[at] = part.AddText(whole.text(values[at]));
      }
      part.Append(copies[row.shape], row.start_ns, row.duration_ns, values.data());
    }
  }
  for (const Damage& damage : whole.damage()) part.AddDamage(damage);
}

bool ReadHex(simdjson::simdjson_result<element> member, uint64_t& number) {
  std::string_view text;
  return member.get(text) == SUCCESS &&
         std::from_chars(text.data(), text.data() + text.size(), number, 16).ec == std::errc();
}

void ReadIdentity(element described, CaptureDraft& draft) {
  uint64_t original = 0;
  uint64_t family = 0;
  if (ReadHex(described["capture"], original) && ReadHex(described["family"], family)) {
    draft.capture.set_family(family);
    if (original != draft.id) draft.capture.set_copy_of(original);
  }
  int64_t number = 0;
  if (described["rank"].get(number) == SUCCESS && number >= 0 && number < (int64_t{1} << 31)) {
    draft.capture.set_rank(static_cast<uint32_t>(number));
    draft.capture.set_rank_source(pb::RANK_SOURCE_TRACE);
  }
  if (described["step"].get(number) == SUCCESS && number >= 0 && number < kTimeLimit)
    draft.step_number = number;
  if (std::string_view host; described["host"].get(host) == SUCCESS)
    draft.capture.set_host(Printable(host));
  if (bool simulated = false; described["simulated"].get(simulated) == SUCCESS)
    draft.capture.set_simulated(simulated);
}

}  // namespace

bool FinishExport(const ChromeFile& file, const ReadContext& context, CaptureDraft& whole,
                  Drafts& drafts) {
  simdjson::dom::parser parser;
  simdjson::dom::array captures;
  if (parser.parse(std::string(file.Find("steptrace"))).get(captures) != SUCCESS) return false;
  for (const element described : captures) {
    simdjson::dom::object pids;
    simdjson::dom::object header;
    std::string_view label;
    if (described["pids"].get(pids) != SUCCESS || described["header"].get(header) != SUCCESS ||
        described["label"].get(label) != SUCCESS) {
      if (captures.size() > 1) continue;
      FinishChromeTrace(file, context, whole);
      ReadIdentity(described, drafts.emplace_back(std::move(whole)));
      break;
    }
    CaptureDraft part;
    CopyProcesses(whole.table, pids, label, part.table);
    if (part.table.shape_count() == 0) continue;
    ChromeFile own = file;
    for (const auto [key, value] : header) own.Add(std::string(key), simdjson::minify(value));
    FinishChromeTrace(own, context, part);
    ReadIdentity(described, part);
    drafts.push_back(std::move(part));
  }
  return !drafts.empty();
}

}  // namespace steptrace
