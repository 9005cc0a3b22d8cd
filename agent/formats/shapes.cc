#include "agent/formats/shapes.h"

#include <algorithm>

#include "agent/formats/json_repair.h"

namespace steptrace {

pb::Shape SpanShape(std::string name, std::string process, std::string thread) {
  pb::Shape shape;
  shape.set_phase("X");
  shape.set_name(std::move(name));
  shape.set_process(std::move(process));
  shape.set_thread(std::move(thread));
  shape.set_has_start(true);
  shape.set_has_duration(true);
  return shape;
}

void AddField(std::string key, pb::Meaning meaning, pb::Shape& shape, std::string json) {
  pb::Field& field = *shape.add_fields();
  field.set_key(std::move(key));
  field.set_meaning(meaning);
  field.set_json(std::move(json));
}

std::string_view FixedArgument(const pb::Shape& shape, std::string_view key) {
  for (const pb::Field& field : shape.fields()) {
    if (!field.outer() && field.key() == key) return field.json();
  }
  return {};
}

bool HasArgument(const pb::Shape& shape, std::string_view key) {
  return std::any_of(shape.fields().begin(), shape.fields().end(),
                     [&](const pb::Field& field) { return !field.outer() && field.key() == key; });
}

void GiveMeaning(std::string_view key, pb::Meaning meaning, pb::Shape& shape) {
  for (pb::Field& field : *shape.mutable_fields()) {
    if (!field.outer() && field.key() == key) field.set_meaning(meaning);
  }
}

TrackNames::TrackNames(const EventTable& table) {
  for (ShapeId id = 0; id < table.shape_count(); ++id) {
    const pb::Shape& shape = table.shape(id);
    if (shape.phase() != "M") continue;
    const std::string name = json::StringContent(FixedArgument(shape, "name"));
    if (shape.name() == "process_name") processes[shape.process()] = name;
    if (shape.name() == "thread_name") threads[{shape.process(), shape.thread()}] = name;
  }
}

pb::Shape DerivedSpan(const pb::Shape& like, pb::Role role) {
  pb::Shape shape = like;
  shape.clear_fields();
  shape.set_phase("X");
  shape.set_has_start(true);
  shape.set_has_duration(true);
  shape.set_derived(true);
  shape.set_role(role);
  return shape;
}

}  // namespace steptrace
