// A table that fits the terminal.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace steptrace {

class Table {
 public:
  struct Column {
    enum Kind {
      kNumber,
      kText,
      // Text that is cut when the table is too wide.
      kLongText,
      // The same, but it goes on in further lines. Only for the last column.
      kParagraph,
      kBar,
    };

    std::string title;
    Kind kind = kNumber;
    // When the table is too wide, columns go from the highest down. Those at 0 stay.
    int dispensable = 0;
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  // Control characters in the cells are replaced.
  void AddRow(std::vector<std::string> cells);

  // Leaves out the columns that are empty in every row. If it has to leave out more, it says so.
  std::string Render(std::optional<size_t> width) const;
  void Print() const;
  // For rows that follow others: prints them without a heading if they fit `widths`, and otherwise
  // under a new one, with `widths` widened.
  void PrintMore(std::vector<size_t>& widths) const;

 private:
  struct Layout {
    std::vector<size_t> widths;
    std::string footer;
  };

  Layout Fit(std::optional<size_t> width, const std::vector<size_t>& least) const;
  std::string Lines(const Layout& layout, bool with_heading) const;
  std::string Line(const std::vector<std::string>& cells, const std::vector<size_t>& widths,
                   bool heading) const;

  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace steptrace
