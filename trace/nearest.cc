#include "trace/nearest.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace steptrace {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at <= b.size(); ++at) {
      diagonal = std::exchange(
          row[at], std::min({row[at] + 1, row[at - 1] + 1, diagonal + (c != b[at - 1])}));
    }
  }
  return row.back();
}

}  // namespace

std::string NearestInWords(std::string_view word, std::span<const std::string> names) {
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const std::string& name : names) {
    const size_t distance = name.contains(word) ? 0 : EditDistance(word, name);
    if (distance <= std::max<size_t>(word.size() / 3, 2)) near.emplace_back(distance, name);
  }
  std::ranges::sort(near);
  std::string text;
  for (size_t at = 0; at < std::min<size_t>(near.size(), 3); ++at)
    text.append(at == 0 ? " The nearest: " : ", ").append(near[at].second);
  return near.empty() ? text : text + '.';
}

}  // namespace steptrace
