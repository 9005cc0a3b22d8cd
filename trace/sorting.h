// A stable sort for what traces hold: a few ascending runs, or one with small local swaps.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace steptrace {

// Merges neighbouring runs, touching only the stretch in which they overlap. Sorted input costs one
// pass, and no input costs more than O(n log n).
template <typename Iterator, typename Less>
void SortRuns(const Iterator& first, const Iterator& last, Less less) {
  std::vector<Iterator> bounds = {first};
  while (bounds.back() != last) bounds.push_back(std::is_sorted_until(bounds.back(), last, less));
  const size_t runs = bounds.size() - 1;
  std::vector<std::iter_value_t<Iterator>> left;
  for (size_t width = 1; width < runs; width *= 2) {
    for (size_t run = 0; run + width < runs; run += 2 * width) {
      Iterator right = bounds[run + width];
      const Iterator end = bounds[std::min(run + 2 * width, runs)];
      Iterator out = std::upper_bound(bounds[run], right, *right, less);
      left.assign(out, right);
      for (const auto& item : left) {
        while (right != end && less(*right, item)) *out++ = *right++;
        *out++ = item;
      }
    }
  }
}

template <typename Item, typename Key>
void SortRuns(std::vector<Item>& items, Key Item::* key) {
  SortRuns(items.begin(), items.end(),
           [key](const Item& a, const Item& b) { return a.*key < b.*key; });
}

// As std::lower_bound, but searching outwards from `hint`, which is then moved to the result.
template <typename Item, typename Key>
auto LowerBoundNear(const std::vector<Item>& items, size_t& hint, Key wanted, Key Item::* key) {
  for (size_t reach = 4;; reach *= 8) {
    const auto low = items.begin() + static_cast<ptrdiff_t>(hint - std::min(hint, reach));
    const auto high = items.begin() + static_cast<ptrdiff_t>(std::min(hint + reach, items.size()));
    if ((low != items.begin() && (*low).*key >= wanted) ||
        (high != items.end() && (*high).*key < wanted))
      continue;
    const auto found = std::ranges::lower_bound(low, high, wanted, {}, key);
    hint = found - items.begin();
    return found;
  }
}

// Zero for no values.
template <typename Values>
double Median(const Values& values) {
  std::vector<double> sorted(values.begin(), values.end());
  if (sorted.empty()) return 0;
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::nth_element(sorted.begin(), middle, sorted.end());
  return sorted.size() % 2 == 1 ? *middle
                                : (*middle + *std::max_element(sorted.begin(), middle)) / 2;
}

}  // namespace steptrace
