#include "cli/timeline_drawing.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/step_output.h"
#include "cli/terminal.h"
#include "cli/units.h"
#include "trace/intervals.h"
#include "trace/text.h"

namespace steptrace {
namespace {

struct Kind {
  std::string_view name;
  // Empty for a height that shows how busy the cell is.
  std::string_view glyph;
  Style style;
};

// Of kinds that fill a cell equally, the first shows: an operator holds the wait that is inside it.
constexpr auto kKinds = std::to_array<Kind>({{"communication", "=", Style::kMagenta},
                                             {"input", "i", Style::kRed},
                                             {"copy", "~", Style::kYellow},
                                             {"backward", "b", Style::kGreen},
                                             {"compute", "", Style::kGreen},
                                             {"host", "", Style::kCyan}});

using Shown = std::array<bool, kKinds.size()>;

std::string Label(const pb::StepRow& row, const pb::Timeline& timeline) {
  return Printable(
      fmt::format("rank {}{} {} {}", row.rank(),
                  row.attempt() > 1 ? fmt::format(" attempt {}", row.attempt()) : "",
                  timeline.has_gpu() ? DeviceName(timeline.gpu()) + " stream" : "thread",
                  Shorten(timeline.stream(), 24)));
}

// Ends with the share of the window in which the stream was busy.
std::string DrawStream(const pb::Timeline& timeline, int64_t duration_ns, int64_t scale_ns,
                       size_t cells, Shown& shown) {
  std::array<std::vector<Interval>, kKinds.size()> spans;
  for (const pb::Timeline::Span& span : timeline.spans()) {
    // On a CPU, that is where a rank waits for the others.
    const std::string_view name =
        span.role() == pb::ROLE_BACKWARD ? "backward" : KindName(span.role());
    const auto kind = std::ranges::find(kKinds, name, &Kind::name) - kKinds.begin();
    spans[kind].push_back(
        {span.offset_ns(), std::min(span.offset_ns() + span.duration_ns(), duration_ns)});
  }
  std::array<IntervalSet, kKinds.size()> sets;
  IntervalSet busy;
  for (size_t kind = 0; kind < kKinds.size(); ++kind)
    busy = busy.Union(sets[kind] = IntervalSet(std::move(spans[kind])));

  const auto edge = [&](size_t cell) {
    return static_cast<int64_t>(static_cast<__int128_t>(scale_ns) * cell / cells);
  };
  std::string line;
  for (size_t cell = 0; cell < cells; ++cell) {
    const Interval window = {edge(cell), edge(cell + 1)};
    const auto most = std::ranges::max_element(
        sets, {}, [&](const IntervalSet& set) { return set.LengthIn(window); });
    if (most->LengthIn(window) == 0) {
      line += window.start < duration_ns ? Styled(Style::kDim, "·") : " ";
      continue;
    }
    const Kind& kind = kKinds[most - sets.begin()];
    shown[most - sets.begin()] = true;
    line +=
        Styled(kind.style, kind.glyph.empty()
                               ? Level(Share(busy.LengthIn(window), window.Length()).value_or(0))
                               : kind.glyph);
  }
  return fmt::format("{} {:>6}", line,
                     Percent(Share(busy.LengthIn({0, duration_ns}), duration_ns)));
}

}  // namespace

std::string DrawTimelines(std::span<const pb::StepRow> rows, size_t width) {
  constexpr size_t kMargins = 8;
  constexpr size_t kFewestCells = 16;
  int64_t scale_ns = 0;
  size_t label_width = 0;
  bool has_gpu = false;
  for (const pb::StepRow& row : rows) {
    for (const pb::Timeline& timeline : row.timelines()) {
      scale_ns = std::max(scale_ns, row.step().duration_ns());
      has_gpu = has_gpu || timeline.has_gpu();
      label_width = std::max(label_width, TextWidth(Label(row, timeline)));
    }
  }
  if (scale_ns == 0) return "";
  const size_t cells =
      std::max(width, label_width + kMargins + kFewestCells) - label_width - kMargins;
  std::string text = Styled(Style::kBold, fmt::format("{:{}} 0{:>{}}   BUSY", "", label_width,
                                                      HumanDuration(scale_ns), cells - 1)) +
                     '\n';
  Shown shown{};
  for (const pb::StepRow& row : rows) {
    for (const pb::Timeline& timeline : row.timelines()) {
      text += fmt::format("{:{}} {}\n", Label(row, timeline), label_width,
                          DrawStream(timeline, row.step().duration_ns(), scale_ns, cells, shown));
    }
  }
  for (size_t at = 0; at < kKinds.size(); ++at) {
    const Kind& kind = kKinds[at];
    if (shown[at])
      text += fmt::format("{} {}  ", Styled(kind.style, kind.glyph.empty() ? "▂▅█" : kind.glyph),
                          kind.name);
  }
  return text + Styled(Style::kDim, "·") + (has_gpu ? " idle\n" : " not traced\n");
}

}  // namespace steptrace
