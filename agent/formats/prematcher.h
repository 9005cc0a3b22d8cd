// Spreads the matching of a large trace over several cores.
//
// Each thread takes a part of the window, and tries a match at each brace. It cannot know that an
// event starts there, so a match is used only if the reader arrives at that very byte. The table is
// therefore the same with any number of threads.
#pragma once

#include <vector>

#include "agent/formats/event_matcher.h"
#include "agent/formats/input_window.h"

namespace steptrace {

// Not thread-safe. What it is given must outlive it.
class Prematcher {
 public:
  Prematcher(InputWindow& input, EventTable& table, EventMatcher& matcher, size_t threads)
      : input_(input), table_(table), matcher_(matcher), parts_(threads > 1 ? threads : 0) {}

  // Appends the window's events to the table for as long as they match and start before `stop`.
  // Returns where the first one that it did not take starts.
  const char* AppendMatches(const char* stop);

 private:
  struct Found {
    // In the file.
    uint64_t begin;
    uint32_t bytes;
    uint32_t first_value;
    EventMatcher::Match match;
  };
  // Threads must not share a cache line.
  struct alignas(128) Part {
    std::vector<Found> found;
    std::vector<Value> values;
  };

  void MatchAhead(const char* stop);
  void MatchPart(const char* at, const char* stop, Part& part) const;
  // The match that starts there, if there is one. Places must not go back.
  const Found* Take(uint64_t place);

  InputWindow& input_;
  EventTable& table_;
  EventMatcher& matcher_;
  std::vector<Part> parts_;
  // The next match, and where in the file those that were looked for end.
  size_t part_ = parts_.size();
  size_t next_ = 0;
  uint64_t searched_to_ = 0;
};

}  // namespace steptrace
