// What a mistyped name may have meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace steptrace {

// " The nearest: a, b.", of up to three names that hold `word` or nearly are it. Else empty.
std::string NearestInWords(std::string_view word, std::span<const std::string> names);

}  // namespace steptrace
