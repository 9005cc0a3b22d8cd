// A stable sort for what traces hold: a few ascending runs, or one with small local swaps.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace steptrace {

// Merges neighbouring runs, touching only the stretch in which they overlap. Sorted input costs one
// pass, and no input costs more than O(n log n).
template <typename Iterator, typename Less>
void SortRuns(Iterator first, Iterator last, Less less) {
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
void SortRuns(std::vector<Item>& items, Key Item::*key) {
  SortRuns(items.begin(), items.end(),
           [key](const Item& a, const Item& b) { return a.*key < b.*key; });
}

}  // namespace steptrace
