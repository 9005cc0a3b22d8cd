// HTML in which text stays text.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace steptrace {

// Any string that becomes a piece of it is escaped, so markup comes only from Element.
class Html {
 public:
  using Pairs = std::vector<std::pair<std::string_view, std::string>>;

  Html() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Html(const std::string& text);
  Html(const char* text) : Html(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  // The tag and the attributes' names are literals. With no content, it is a void element.
  static Html Element(std::string_view tag, const Pairs& attributes,
                      std::initializer_list<Html> content);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

// An element with no attribute but perhaps a class.
Html Tag(std::string_view tag, std::initializer_list<Html> content, const std::string& style = "");

// "path?key=value&...", percent-encoded.
std::string Url(std::string_view path, const Html::Pairs& query);

// A whole page, with the collector's style and script.
std::string Document(const std::string& title, const Html& body);

}  // namespace steptrace
