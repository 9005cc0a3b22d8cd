#include "cli/web/html.h"

#include <event2/http.h>
#include <fmt/core.h>

#include <cstdlib>
#include <memory>

#include "absl/strings/str_replace.h"
#include "trace/text.h"

namespace steptrace {

Html::Html(const std::string& text)
    : markup_(absl::StrReplaceAll(
          Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}})) {}

Html Html::Element(std::string_view tag, const Pairs& attributes,
                   std::initializer_list<Html> content) {
  Html element;
  element.markup_ = fmt::format("<{}", tag);
  for (const auto& [name, value] : attributes)
    element.markup_ += fmt::format(" {}=\"{}\"", name, Html(value).markup_);
  element.markup_ += '>';
  for (const Html& piece : content) element += piece;
  if (content.size() > 0) element.markup_ += fmt::format("</{}>", tag);
  return element;
}

Html Tag(std::string_view tag, std::initializer_list<Html> content, const std::string& style) {
  return Html::Element(tag, style.empty() ? Html::Pairs() : Html::Pairs{{"class", style}}, content);
}

std::string Url(std::string_view path, const Html::Pairs& query) {
  std::string url(path);
  for (const auto& [key, value] : query) {
    const std::unique_ptr<char, void (*)(void*)> encoded(evhttp_encode_uri(value.c_str()),
                                                         std::free);
    url += fmt::format("{}{}={}", url.size() == path.size() ? '?' : '&', key, encoded.get());
  }
  return url;
}

std::string Document(const std::string& title, const Html& body) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · steptrace</title>
<link rel="stylesheet" href="page.css">
<script src="page.js" defer></script>
{}
</html>
)",
                     Html(title).markup(), body.markup());
}

}  // namespace steptrace
