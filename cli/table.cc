#include "cli/table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "cli/terminal.h"
#include "trace/text.h"

namespace steptrace {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kShortestLongText = 24;
constexpr size_t kShortestParagraph = 40;

size_t Total(const std::vector<size_t>& widths) {
  size_t total = 0;
  for (const size_t width : widths) total += width == 0 ? 0 : width + kGap;
  return total - std::min(total, kGap);
}

}  // namespace

void Table::AddRow(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = Printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::Line(const std::vector<std::string>& cells, const std::vector<size_t>& widths,
                        bool heading) const {
  std::string line;
  for (size_t at = 0; at < cells.size(); ++at) {
    if (widths[at] == 0) continue;
    if (columns_[at].kind == Column::kParagraph) {
      const std::string next_line = '\n' + std::string(Total(widths) - widths[at], ' ');
      line += absl::StrJoin(Wrap(cells[at], widths[at]), next_line);
      continue;
    }
    const std::string text = Shorten(cells[at], widths[at]);
    const std::string padding(widths[at] - TextWidth(text), ' ');
    const Column::Kind kind = columns_[at].kind;
    line += kind == Column::kNumber            ? padding + text
            : kind == Column::kBar && !heading ? Styled(Style::kCyan, text) + padding
                                               : text + padding;
    line.append(kGap, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return (heading ? Styled(Style::kBold, line) : line) + '\n';
}

Table::Layout Table::Fit(std::optional<size_t> width, const std::vector<size_t>& least) const {
  std::vector<size_t> whole = least;
  whole.resize(columns_.size());
  std::vector<size_t> widths(columns_.size());
  for (size_t at = 0; at < columns_.size(); ++at) {
    for (const auto& row : rows_) whole[at] = std::max(whole[at], TextWidth(row[at]));
    if (whole[at] > 0) whole[at] = std::max(whole[at], TextWidth(columns_[at].title));
    widths[at] = std::min(whole[at], columns_[at].kind == Column::kLongText    ? kShortestLongText
                                     : columns_[at].kind == Column::kParagraph ? kShortestParagraph
                                                                               : whole[at]);
  }
  const size_t room = width.value_or(Total(whole));
  std::string dropped;
  while (Total(widths) > room) {
    std::optional<size_t> victim;
    for (size_t at = 0; at < columns_.size(); ++at) {
      const int highest = victim ? columns_[*victim].dispensable : 0;
      if (widths[at] > 0 && columns_[at].dispensable > highest) victim = at;
    }
    if (!victim) break;
    widths[*victim] = 0;
    if (columns_[*victim].kind != Column::kBar)
      dropped += (dropped.empty() ? "" : ", ") + columns_[*victim].title;
  }
  bool cut = false;
  for (size_t at = 0; at < columns_.size(); ++at) {
    if (widths[at] == 0) continue;
    widths[at] = std::min(whole[at], widths[at] + room - std::min(room, Total(widths)));
    cut = cut || (widths[at] < whole[at] && columns_[at].kind != Column::kParagraph);
  }

  std::string text;
  if (!dropped.empty()) text += Styled(Style::kDim, "Left out to fit: " + dropped + ".") + '\n';
  if (cut) text += Styled(Style::kDim, "Text was cut to fit. --format json gives it whole.") + '\n';
  return {std::move(widths), std::move(text)};
}

std::string Table::Lines(const Layout& layout, bool with_heading) const {
  std::vector<std::string> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.push_back(column.title);
  std::string text = with_heading ? Line(titles, layout.widths, true) : "";
  for (const auto& row : rows_) text += Line(row, layout.widths, false);
  return with_heading ? text + layout.footer : text;
}

std::string Table::Render(std::optional<size_t> width) const { return Lines(Fit(width, {}), true); }

void Table::PrintMore(std::vector<size_t>& widths) const {
  const Layout layout = Fit(TerminalWidth(), widths);
  steptrace::Print(Lines(layout, std::exchange(widths, layout.widths) != layout.widths));
}

void Table::Print() const { steptrace::Print(Render(TerminalWidth())); }

}  // namespace steptrace
