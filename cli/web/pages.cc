#include "cli/web/pages.h"

#include "cli/units.h"
#include "cli/web/assets.h"
#include "cli/web/html.h"
#include "cli/web/moment.h"
#include "query/answers.h"
#include "trace/status.h"
#include "trace/text.h"

namespace steptrace {
namespace {

using Request = HttpServer::Request;

// A timeline is held in memory until it is sent.
constexpr size_t kLargestTimelineBytes = size_t{256} << 20;

absl::StatusOr<std::string> Text(const Request& request, const std::string& key) {
  const auto found = request.query.find(key);
  if (found != request.query.end()) return found->second;
  return Error(Code::kInvalidArgument, "the address lacks {}=", key);
}

absl::StatusOr<int64_t> Number(const Request& request, const std::string& key, int64_t least,
                               int64_t most) {
  ASSIGN_OR_RETURN(const std::string text, Text(request, key));
  const std::optional<int64_t> number = ParseInteger(text);
  if (number && least <= *number && *number <= most) return *number;
  return Error(Code::kInvalidArgument, "{}={} is not a whole number from {} to {}", key, text,
               least, most);
}

absl::StatusOr<std::string> JobsPage(const Snapshot& store, const Request& /*request*/) {
  constexpr size_t kListed = 200;
  ASSIGN_OR_RETURN(std::vector<pb::JobState> jobs, store.Jobs());
  std::ranges::sort(jobs, std::greater(), &pb::JobState::last_arrival_ns);
  Html list;
  for (const pb::JobState& job : std::span(jobs).first(std::min(jobs.size(), kListed))) {
    list += Tag("li",
                {Html::Element("a", {{"href", Url("steps", {{"job", job.name()}})}}, {job.name()}),
                 Tag("span", {" " + Ago(job.last_arrival_ns())}, "faint")});
  }
  Html body = Tag("h1", {"Jobs"});
  body += Tag("ul", {list});
  if (jobs.empty()) body += Tag("p", {"None is stored yet."});
  if (jobs.size() > kListed)
    body +=
        Tag("p", {fmt::format("These are the latest {} of {}.", kListed, HumanCount(jobs.size()))});
  return Document("Jobs", body);
}

absl::StatusOr<std::string> StepsPage(const WebOptions& options, const Snapshot& store,
                                      const Request& request) {
  // A point was scraped some time before the instant at which it is drawn.
  constexpr int64_t kScrapeNs = 30 * kSecond;
  constexpr int64_t kLimitMs = kTimeLimit / kMillisecond / 2;
  Moment moment = {.span_ns = options.window_ns + kScrapeNs, .perfetto = options.perfetto};
  ASSIGN_OR_RETURN(moment.job, Text(request, "job"));
  if (request.query.contains("at")) {
    ASSIGN_OR_RETURN(const int64_t ms, Number(request, "at", 0, kLimitMs));
    moment.end_ns = ms * kMillisecond;
  }
  if (request.query.contains("span")) {
    ASSIGN_OR_RETURN(const int64_t ms, Number(request, "span", 1, kLimitMs));
    moment.span_ns = ms * kMillisecond;
  }
  if (request.query.contains("step")) {
    ASSIGN_OR_RETURN(const int64_t attempt, Number(request, "attempt", 0, UINT32_MAX));
    ASSIGN_OR_RETURN(const int64_t step, Number(request, "step", -kTimeLimit, kTimeLimit));
    moment.chosen.emplace(attempt, step);
  }
  return ShowMoment(store, moment);
}

absl::StatusOr<std::string> Timeline(const Snapshot& store, const Request& request) {
  pb::ExportRequest wanted;
  ASSIGN_OR_RETURN(*wanted.mutable_job(), Text(request, "job"));
  ASSIGN_OR_RETURN(const int64_t attempt, Number(request, "attempt", 0, UINT32_MAX));
  ASSIGN_OR_RETURN(const int64_t rank, Number(request, "rank", 0, UINT32_MAX));
  ASSIGN_OR_RETURN(const int64_t step, Number(request, "step", -kTimeLimit, kTimeLimit));
  pb::Filter& filter = *wanted.mutable_filter();
  filter.add_attempts(static_cast<uint32_t>(attempt));
  filter.add_ranks(static_cast<uint32_t>(rank));
  filter.set_first_step(step);
  filter.set_last_step(step);
  std::string json;
  RETURN_IF_ERROR(AnswerExport(store, wanted, [&](const pb::ExportResponse& piece) {
    json += piece.text();
    if (json.size() <= kLargestTimelineBytes) return absl::OkStatus();
    return Error(Code::kInvalidArgument, "the timeline is over {}. Use `steptrace export`",
                 HumanBytes(kLargestTimelineBytes));
  }));
  return json;
}

}  // namespace

std::map<std::string, HttpServer::Page> WebPages(const Shards& shards, const WebOptions& options) {
  const auto reading = [&shards](auto make, const std::string& type) {
    const auto text = [&shards, make, type](const Request& request) -> absl::StatusOr<std::string> {
      Inquiry inquiry = {request.reader};
      std::string page;
      RETURN_IF_ERROR(
          shards.ReadHere(inquiry, Text(request, "job").value_or(""), [&](const Snapshot& store) {
            ASSIGN_OR_RETURN(page, make(store, request));
            return absl::OkStatus();
          }));
      if (inquiry.caveats.lacking.empty()) return page;
      const std::string warning = "This is incomplete: " + inquiry.caveats.Lacking();
      if (type != "text/html") return absl::UnavailableError(warning);
      return page.insert(page.find("<h1"), Tag("p", {Tag("strong", {warning + '.'})}).markup());
    };
    return HttpServer::Page{text, Role::kRead, type, true};
  };
  const auto fixed = [](std::string_view text, std::string type) {
    return HttpServer::Page{[text](const Request&) { return std::string(text); }, Role::kRead,
                            std::move(type)};
  };
  return {{"/", reading(JobsPage, "text/html")},
          {"/steps", reading(std::bind_front(StepsPage, options), "text/html")},
          {"/timeline", reading(Timeline, "application/json")},
          {"/page.css", fixed(kPageCss, "text/css")},
          {"/page.js", fixed(kPageJs, "text/javascript")}};
}

}  // namespace steptrace
