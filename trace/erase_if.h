// std::erase_if for protobuf's repeated fields.
#pragma once

#include <google/protobuf/repeated_field.h>

#include <algorithm>

namespace steptrace {

// Returns how many it erased.
template <typename Message, typename Predicate>
int EraseIf(google::protobuf::RepeatedPtrField<Message>& field, Predicate unwanted) {
  const int before = field.size();
  field.erase(std::remove_if(field.begin(), field.end(), unwanted), field.end());
  return before - field.size();
}

}  // namespace steptrace
