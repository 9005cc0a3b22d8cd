// A sorted map whose keys mostly come in their order, again and again, as each rank's steps do.
#pragma once

#include "absl/container/btree_map.h"

namespace steptrace {

template <typename Key, typename Value>
class OrderedMap {
 public:
  OrderedMap() = default;
  // It points into itself.
  OrderedMap(const OrderedMap&) = delete;
  OrderedMap& operator=(const OrderedMap&) = delete;

  // It needs no search for the key that follows the last one. The value moves at the next call.
  Value& operator[](const Key& key) {
    if (next_ == map_.end() || next_->first != key) next_ = map_.try_emplace(next_, key);
    return (next_++)->second;
  }

  const absl::btree_map<Key, Value>& all() const { return map_; }

 private:
  absl::btree_map<Key, Value> map_;
  absl::btree_map<Key, Value>::iterator next_ = map_.end();
};

}  // namespace steptrace
