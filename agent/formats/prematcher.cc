#include "agent/formats/prematcher.h"

#include "agent/formats/json_scan.h"
#include "trace/parallel.h"

namespace steptrace {
namespace {

// Until here the matcher is still learning, and a small file needs no threads.
constexpr uint64_t kFirstBytes = uint64_t{4} << 20;
constexpr size_t kPartBytes = size_t{1} << 20;

}  // namespace

const char* Prematcher::AppendMatches(const char* stop) {
  const char* at = input_.begin();
  if (!parts_.empty() && input_.PlaceOf(at) >= std::max(kFirstBytes, searched_to_))
    MatchAhead(stop);
  while ((at = json::SkipSeparators(at)) < stop) {
    if (const Found* found = Take(input_.PlaceOf(at))) {
      const EventMatcher::Match& match = found->match;
      table_.Append(match.shape, match.start_ns, match.duration_ns,
                    parts_[part_].values.data() + found->first_value);
      at += found->bytes;
      continue;
    }
    const char* const after = matcher_.AppendMatch(at, input_.end());
    if (after == nullptr) break;
    at = after;
  }
  return at;
}

const Prematcher::Found* Prematcher::Take(uint64_t place) {
  for (; part_ < parts_.size(); ++part_, next_ = 0) {
    for (const std::vector<Found>& found = parts_[part_].found; next_ < found.size(); ++next_) {
      if (found[next_].begin >= place) return found[next_].begin == place ? &found[next_] : nullptr;
    }
  }
  return nullptr;
}

void Prematcher::MatchAhead(const char* stop) {
  input_.Widen(parts_.size() * kPartBytes);
  const char* const begin = input_.begin();
  if (stop - begin < static_cast<ptrdiff_t>(kPartBytes)) return;
  const size_t bytes = stop - begin;
  InParallel(parts_.size(), parts_.size(), [&](size_t part) {
    MatchPart(begin + bytes * part / parts_.size(), begin + bytes * (part + 1) / parts_.size(),
              parts_[part]);
    return absl::OkStatus();
  }).IgnoreError();
  part_ = next_ = 0;
  searched_to_ = input_.PlaceOf(stop);
}

void Prematcher::MatchPart(const char* at, const char* stop, Part& part) const {
  // Each try can read far, so text that is all braces must not be tried at each.
  constexpr size_t kMostMisses = 256;
  part.found.clear();
  size_t values = 0;
  for (size_t misses = 0; misses < kMostMisses + part.found.size() && at < stop;) {
    if ((at = std::find(at, stop, '{')) == stop) return;
    if (part.values.size() < values + kMaxFields) part.values.resize(2 * values + kMaxFields);
    EventMatcher::Match match = {};
    const char* const after =
        matcher_.TryMatch(at, input_.end(), match, part.values.data() + values);
    if (after == nullptr) {
      ++misses;
      ++at;
      continue;
    }
    part.found.push_back({input_.PlaceOf(at), static_cast<uint32_t>(after - at),
                          static_cast<uint32_t>(values), match});
    values += table_.Width(match.shape);
    at = after;
  }
}

}  // namespace steptrace
