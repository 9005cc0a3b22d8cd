#include "agent/formats/event_matcher.h"

#include <algorithm>
#include <cstring>

#include "agent/formats/json_repair.h"
#include "agent/formats/json_scan.h"
#include "trace/text.h"

namespace steptrace {
namespace {

// Past this, the trace does not repeat itself enough, and the tree starts afresh.
constexpr size_t kMaxTextBytes = size_t{16} << 20;
constexpr size_t kWord = sizeof(uint64_t);

uint64_t LoadWord(const char* at) {
  uint64_t word = 0;
  std::memcpy(&word, at, kWord);
  return word;
}

// Most texts are a word or two long, which is too short for a call to memcmp to pay. `known` holds
// no zero byte, so the comparison stops within the padding after `input`.
bool Matches(const char* input, const char* known, size_t size) {
  for (; size > kWord; size -= kWord, input += kWord, known += kWord) {
    if (LoadWord(input) != LoadWord(known)) return false;
  }
  return (LoadWord(input) ^ LoadWord(known)) << (64 - 8 * size) == 0;
}

const char* ReadTime(const char* at, const char* end, int64_t& ns) {
  if (const char* after = json::ReadPlainMicroseconds(at, ns)) [[likely]] {
    return after;
  }
  at = json::SkipSpace(at);
  const char* after = json::ValueEnd(at, end);
  const auto time = after != nullptr ? json::MicrosecondsToNs({at, after}) : std::nullopt;
  ns = time.value_or(0);
  return time ? after : nullptr;
}

template <typename Resolve>
const char* ReadValue(const char* at, const char* end, Value& value, Resolve resolve) {
  uint64_t digits = 0;
  const char* after = json::ReadUnsigned(at, digits);
  if (after != nullptr && *after != '.' && (*after | 0x20) != 'e') [[likely]] {
    value = static_cast<Value>(digits);
    return after;
  }
  if ((at = json::SkipSpace(at)) >= end) return nullptr;
  after = json::ValueEnd(at, end);
  if (after == nullptr || after == end) return nullptr;
  const std::optional<Value> read = resolve(std::string_view(at, after));
  value = read.value_or(0);
  return read ? after : nullptr;
}

std::optional<Value> KnownValue(std::string_view text, const EventTable& table) {
  if (const auto integer = ParseInteger(text); integer && !IsText(*integer)) return integer;
  return table.FindText(text);
}

}  // namespace

std::optional<Value> ValueOfJson(std::string_view text, EventTable& table) {
  if (const auto known = KnownValue(text, table)) return known;
  if (!json::IsValid(text)) return std::nullopt;
  return table.AddText(text);
}

void EventMatcher::Clear() {
  nodes_.assign(1, Node());
  forks_.clear();
  texts_.assign(kWord, '\0');
}

uint32_t EventMatcher::Child(const Node& node, char first_byte) const {
  if (node.only_child != kNone) {
    return texts_[nodes_[node.only_child].text_at] == first_byte ? node.only_child : kNone;
  }
  if (node.fork == kNone) return kNone;
  const Fork& fork = forks_[node.fork];
  for (size_t at = 0; at < fork.first_bytes.size(); ++at) {
    if (fork.first_bytes[at] == first_byte) return fork.children[at];
  }
  return kNone;
}

void EventMatcher::AddChild(uint32_t parent, uint32_t child) {
  Node& node = nodes_[parent];
  if (node.only_child == kNone && node.fork == kNone) {
    node.only_child = child;
    return;
  }
  if (node.fork == kNone) {
    node.fork = static_cast<uint32_t>(forks_.size());
    forks_.emplace_back();
  }
  for (const uint32_t added : {std::exchange(node.only_child, kNone), child}) {
    if (added == kNone) continue;
    forks_[node.fork].first_bytes += texts_[nodes_[added].text_at];
    forks_[node.fork].children.push_back(added);
  }
}

// The node at which `text` ends when read from `parent`, made if need be.
uint32_t EventMatcher::Descend(uint32_t parent, std::string_view text) {
  while (!text.empty()) {
    const uint32_t child = Child(nodes_[parent], text.front());
    const auto next = static_cast<uint32_t>(nodes_.size());
    if (child == kNone) {
      const size_t text_at = texts_.size() - kWord;
      texts_.insert(text_at, text);
      nodes_.push_back({static_cast<uint32_t>(text_at), static_cast<uint32_t>(text.size())});
      AddChild(parent, next);
      return next;
    }
    Node rest = nodes_[child];
    const std::string_view known(&texts_[rest.text_at], rest.text_size);
    const auto shared =
        static_cast<uint32_t>(std::ranges::mismatch(known, text).in1 - known.begin());
    if (shared < known.size()) {
      nodes_[child] = {.text_at = rest.text_at, .text_size = shared, .only_child = next};
      rest.text_at += shared;
      rest.text_size -= shared;
      nodes_.push_back(rest);
    }
    text.remove_prefix(shared);
    parent = child;
  }
  return parent;
}

// A hole always opens right after a key's colon, and the text before it fixes which key that is.
// So two events that agree up to some byte also agree on whether a hole opens there.
void EventMatcher::Learn(std::string_view text, std::span<const Hole> holes, ShapeId shape) {
  if (texts_.size() > kMaxTextBytes) Clear();
  uint32_t node = 0;
  const char* at = text.data();
  for (const Hole& hole : holes) {
    const char* after_colon = hole.text.data();
    while (json::IsSpace(after_colon[-1])) --after_colon;
    node = Descend(node, {at, after_colon});
    nodes_[node].hole = hole.kind;
    at = hole.text.data() + hole.text.size();
  }
  nodes_[Descend(node, {at, text.data() + text.size()})].shape = shape;
}

template <typename Resolve>
const char* EventMatcher::Walk(const char* at, const char* end, Match& match, Value* values,
                               Resolve resolve) const {
  // How much more than that the window holds depends on the number of threads.
  end = at + std::min<size_t>(end - at, kMaxEventBytes);
  const Node* const nodes = nodes_.data();
  const char* const texts = texts_.data();
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  const Node* node = nodes;
  do {
    const uint32_t child = node->only_child != kNone ? node->only_child : Child(*node, *at);
    if (child == kNone) return nullptr;
    node = nodes + child;
    if (!Matches(at, texts + node->text_at, node->text_size)) return nullptr;
    at += node->text_size;
    if (node->hole == HoleKind::kNone) continue;
    at += *at == ' ';
    if (node->hole == HoleKind::kValue) {
      at = ReadValue(at, end, *values++, resolve);
    } else {
      at = ReadTime(at, end, node->hole == HoleKind::kStart ? start_ns : duration_ns);
    }
    if (at == nullptr) return nullptr;
  } while (node->shape == kNone);
  match = {node->shape, start_ns, duration_ns};
  return at;
}

const char* EventMatcher::AppendMatch(const char* at, const char* end) {
  Match match = {};
  at = Walk(at, end, match, values_.data(),
            [this](std::string_view text) { return ValueOfJson(text, table_); });
  if (at != nullptr) table_.Append(match.shape, match.start_ns, match.duration_ns, values_.data());
  return at;
}

const char* EventMatcher::TryMatch(const char* at, const char* end, Match& match,
                                   Value* values) const {
  return Walk(at, end, match, values,
              [this](std::string_view text) { return KnownValue(text, table_); });
}

}  // namespace steptrace
